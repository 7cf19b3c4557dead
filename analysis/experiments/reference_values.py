"""Compares simulated means with published ones, allowing for the sampling error of both."""

import math

import numpy as np
from numpy.typing import ArrayLike

MAX_STANDARD_ERRORS = 3
AGREEMENT_RULE = (
    f"Two means agree if they are within {MAX_STANDARD_ERRORS} standard errors of their difference,"
    " which counts the sampling error of both."
)


def describe_agreement(
    values: ArrayLike,
    published_mean: float,
    published_run_count: int,
    published_std: float | None = None,
) -> str:
    """Return "agrees" or "differs", followed by the z-score of the difference of the means.

    Args:
        values: The simulated values, with shape (run,).
        published_mean: The reference value.
        published_run_count: The sample size behind `published_mean`.
        published_std: Its sample's standard deviation. Defaults to that of `values`.
    """
    sample = np.asarray(values, float)
    sample_std = float(sample.std(ddof=1))
    standard_error = math.hypot(
        sample_std / math.sqrt(len(sample)),
        (published_std or sample_std) / math.sqrt(published_run_count),
    )
    z_score = (sample.mean() - published_mean) / standard_error
    return f"{'agrees' if abs(z_score) <= MAX_STANDARD_ERRORS else 'differs'} ({z_score:+.1f})"
