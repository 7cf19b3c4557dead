"""The static scene, and the propagation paths through it."""
