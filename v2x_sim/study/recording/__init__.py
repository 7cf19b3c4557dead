"""Snapshots of a road's traffic and links, for figures and link budgets."""
