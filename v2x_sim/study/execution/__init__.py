"""Partitions a plan into work items, and runs them locally or on Dask."""
