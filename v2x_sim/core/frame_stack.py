"""Reserves memory for Python's call frames, which speeds up deeply recursive libraries.

CPython allocates frames in 16 KiB segments, and unmaps a segment as soon as it is empty. numba's
compiler crosses a segment boundary thousands of times, and spends a fifth of its time on that.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_RESERVED_WORDS = 1 << 16


def call_with_reserved_stack(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Return `function(*args, **kwargs)`, with the frames of all nested calls in one segment."""
    return function(*args, **kwargs)


# A frame of just over 512 KiB gets a segment of 1 MiB, whose second half serves the nested calls.
call_with_reserved_stack.__code__ = call_with_reserved_stack.__code__.replace(
    co_stacksize=_RESERVED_WORDS
)
