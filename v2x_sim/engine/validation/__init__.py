"""Checks of users' policies and action masks, before they reach the engine."""
