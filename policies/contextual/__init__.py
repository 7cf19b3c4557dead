"""Policies that use context features."""
