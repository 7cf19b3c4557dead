"""The largest difference between two means that a synthetic scenario can produce."""

from collections.abc import Iterator, Mapping
from typing import Any


def compute_max_gap(parameters: Mapping[str, Any]) -> float | None:
    """Return the maximum gap, or None if the means drift.

    Args:
        parameters: The keys of a `SyntheticConfig`, as plain values.
    """
    if parameters["periodic"] or parameters["walk"]:
        return None
    shift_means = [shift["means"] for shift in parameters["shift"]]
    bad_means = parameters["markov"] and parameters["markov"]["bad_means"]
    means = list(_flatten_means([parameters["means"], shift_means, bad_means]))
    return max(means) - min(means)


def _flatten_means(means: Any) -> Iterator[float]:
    """Yield every number in nested lists, including both ends of each `uniform` range."""
    if isinstance(means, list | dict):
        for item in means["uniform"] if isinstance(means, dict) else means:
            yield from _flatten_means(item)
    elif means is not None:
        yield means
