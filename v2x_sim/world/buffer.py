"""Reuse of memory, because page faults on a new allocation cost more than filling a chunk."""

import math

import numpy as np
from numpy.typing import NDArray

from v2x_sim.array_types import FloatArray

_RETAINED_BLOCK_BYTES = 31 << 20  # glibc adapts to blocks of up to 32 MiB


def retain_freed_memory() -> None:
    """Make glibc keep freed temporary arrays for reuse. Other allocators are not affected.

    Once it has unmapped a block, it takes smaller ones from its heap, and lets the heap keep twice
    that size: see M_MMAP_THRESHOLD in mallopt(3).
    """
    np.empty(_RETAINED_BLOCK_BYTES, np.uint8)


class ReusableBuffer:
    """Memory that grows on demand and is shared by successive arrays."""

    def __init__(self) -> None:
        self._memory = np.empty(0)

    def get_array(self, *shape: int) -> FloatArray:
        """Return an uninitialised C-contiguous array, which invalidates those returned before."""
        size = math.prod(shape)
        if size > len(self._memory):
            self._memory = np.empty(size + size // 8)
        return self._memory[:size].reshape(shape)

    def get_float32_array(self, *shape: int) -> NDArray[np.float32]:
        """Do the same as `get_array`, in single precision."""
        size = math.prod(shape)
        return self.get_array((size + 1) // 2).view(np.float32)[:size].reshape(shape)
