"""Compiles structs and kernels. All use of numba's private API is in this package."""
