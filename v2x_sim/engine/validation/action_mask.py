"""Validation of the two ways in which a caller of `Learner.select` names the available arms."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from v2x_sim.array_types import BoolArray
from v2x_sim.errors import InputError

_HINT = "pass one boolean for each arm, or pass arm indices as available_arms"


def validate_action_mask(available: Any, arm_count: int) -> BoolArray:
    """Convert `available` to a boolean mask, and reject whatever could be a list of arm indices.

    Args:
        available: Shape (arm_count,). Booleans, or the numbers 0 and 1.
        arm_count: The number of arms.

    Returns:
        The mask, with shape (arm_count,).
    """
    values = np.asarray(available)
    if values.shape == (arm_count,) and values.dtype.kind == "b":
        return values
    if values.shape != (arm_count,) or not set(values.tolist()) <= {0, 1}:
        raise InputError(f"available={available!r} is not a mask of {arm_count} arms; {_HINT}")
    # Indices are distinct, so only [0], [0, 1] and [1, 0] are ambiguous. One-byte integers
    # are the type of a Gymnasium mask.
    is_index_type = values.dtype.kind in "iu" and values.itemsize > 1
    if is_index_type and sorted(values.tolist()) == list(range(arm_count)):
        raise InputError(f"available={available!r} could be a mask or arm indices; {_HINT}")
    return values.astype(np.bool_)


def build_action_mask(available_arms: Iterable[int], arm_count: int) -> BoolArray:
    """Convert arm indices, counted from 0, to a boolean mask with shape (arm_count,)."""
    mask = np.zeros(arm_count, np.bool_)
    for arm in available_arms:
        if isinstance(arm, bool) or not (
            isinstance(arm, int | np.integer) and 0 <= arm < arm_count
        ):
            raise InputError(
                f"available_arms contains {arm!r}; pass integers from 0 to {arm_count - 1},"
                " or pass a mask as available"
            )
        mask[arm] = True
    return mask
