"""Change detectors, which restart an index policy."""
