"""Exponential-weights policies for adversarial bandits."""
