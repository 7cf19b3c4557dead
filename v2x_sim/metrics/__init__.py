"""Metric definitions, their accumulators, and their confidence intervals."""
