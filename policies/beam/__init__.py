"""Beam management policies, which use the structure of the codebook."""
