"""Policies and change detectors for non-stationary bandits."""
