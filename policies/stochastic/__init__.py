"""Policies for stationary stochastic bandits."""
