"""Derives the context features of a trace from its recorded positions."""

from itertools import pairwise

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.formats.beams import BeamTable


def compute_trace_features(table: BeamTable) -> dict[str, FloatArray]:
    """Return the context at each sample. Heading and speed are of the step to the next sample."""
    if table.positions_m is None:
        return {}
    x_m, y_m = table.positions_m.T
    step_x_m, step_y_m = np.diff(x_m, append=x_m[-1]), np.diff(y_m, append=y_m[-1])
    step_m = np.hypot(step_x_m, step_y_m)
    heading_deg = np.zeros(len(x_m))
    for start, stop in pairwise(table.pass_starts):
        moving_steps = start + np.flatnonzero(step_m[start : stop - 1])
        if len(moving_steps):
            # A stationary vehicle has the heading of its latest step, or else of its first.
            latest = moving_steps.searchsorted(np.arange(start, stop), "right") - 1
            steps = moving_steps[np.maximum(latest, 0)]
            heading_deg[start:stop] = np.degrees(np.arctan2(step_y_m[steps], step_x_m[steps]))
    features = {"x_m": x_m, "y_m": y_m, "heading_deg": heading_deg % 360}  # named as on roads
    if table.times_s is not None:
        step_s = np.diff(table.times_s, append=np.inf)
        features["speed_mps"] = step_m / np.where(step_s > 0, step_s, 1)
    return features
