"""Many copies of a struct: packed into SIMD lanes for compiled code, or kept as objects."""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from v2x_sim.array_types import IntArray
from v2x_sim.compiler import array_references
from v2x_sim.compiler.jit import CompileOptions
from v2x_sim.compiler.numba_types import WORD_BYTES, StoreLayout
from v2x_sim.compiler.packed_struct import PackedStruct, view_words_as
from v2x_sim.core.jit_struct import (
    JitStruct,
    iter_attributes,
    iter_structs,
)

_CACHE_LINE_BYTES = 64


class _FieldPath:
    """Records a chain of attribute reads. `str` gives the dotted path."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> "_FieldPath":
        if name.startswith("_"):
            raise AttributeError(name)
        vars(self)[name] = child = _FieldPath(f"{self._path}.{name}" if self._path else name)
        return child

    def __str__(self) -> str:
        return self._path


def get_field_paths() -> Any:
    """Return an object whose attributes name a struct's fields, for the methods of a store.

    Annotate it with the struct's class, so that type checkers reject a field that does not exist.

    >>> from v2x_sim.policies import UCB
    >>> UCB_FIELDS: UCB = get_field_paths()
    >>> str(UCB_FIELDS.memory.count)
    'memory.count'
    """
    return _FieldPath("")


def estimate_bytes(struct: JitStruct) -> int:
    """Return the approximate size of one packed copy of `struct`."""
    return sum(
        estimate_bytes(value)
        if isinstance(value, JitStruct)
        else getattr(value, "nbytes", WORD_BYTES)
        for value in vars(struct).values()
    )


def _allocate_aligned_words(shape: tuple[int, ...]) -> IntArray:
    """Return an uninitialised array that starts at a cache line."""
    size = math.prod(shape)
    unaligned = np.empty(size + _CACHE_LINE_BYTES // WORD_BYTES, np.int64)
    first = -unaligned.ctypes.data % _CACHE_LINE_BYTES // WORD_BYTES
    return unaligned[first:][:size].reshape(shape)


class PackedStateStore:
    """Copies of `prototype` for compiled code, `block_size` of them side by side in each block.

    A `field` argument is an attribute of the object that `get_field_paths` returns.

    Attributes:
        count: The number of structs.
        words: The state, with shape (block, row, simd_lane). `resize` may replace this array.
        struct_bytes: The size of one struct.
    """

    options = CompileOptions.NO_ALLOCATION

    def __init__(self, prototype: JitStruct, count: int, block_size: int) -> None:
        self.block_size, self.count = block_size, 0
        self.prototype = PackedStruct(prototype, block_size, self.options)
        self.geometry = np.array(self.prototype.geometry, np.int64)
        self.layout = StoreLayout(self.prototype.numba_type, len(self.geometry))
        self.words = np.zeros((0, len(self.prototype.words), block_size), np.int64)
        self._reserved_words = self.words
        self.struct_bytes = self.prototype.words.nbytes
        self.resize(count)

    def __del__(self) -> None:
        if hasattr(self, "words"):  # the constructor may have failed
            self._release_arrays(self.prototype.reference_rows.values(), slice(None))

    @property
    def buffers(self) -> tuple[Any, Any]:
        """The words and the geometry, as compiled code receives them."""
        return self.words, self.geometry

    def copy(self) -> Self:
        """Return an independent store with the same state, which must refer to no heap array."""
        store = copy.copy(self)
        store.words = store._reserved_words = _allocate_aligned_words(self.words.shape)
        store.words[:] = self.words
        return store

    def resize(self, count: int) -> None:
        """Append copies of the prototype until there are `count` structs."""
        self.count, block_count = count, -(-count // self.block_size)
        if block_count > len(self.words):
            self._reallocate_words((block_count, *self.words.shape[1:]))

    def reset(self, indices: IntArray) -> None:
        """Return the structs at `indices` to the prototype's state."""
        self._release_arrays(self.prototype.reference_rows.values(), np.unique(indices))
        initial_words = self.prototype.words
        self._write_rows(slice(0, len(initial_words)), indices, initial_words[None])

    def read(self, field: object) -> NDArray[Any]:
        """Return a copy of one field of every struct, with shape (count, *field shape)."""
        row, initial = self.prototype.fields[str(field)]
        words = self._read_rows(slice(row, row + initial.size))
        return view_words_as(words, initial.dtype).reshape(self.count, *initial.shape)

    def write(self, field: object, indices: IntArray, values: Any) -> None:
        """Set one field at `indices`. `values` broadcasts to (len(indices), *field shape)."""
        row, initial = self.prototype.fields[str(field)]
        words = np.zeros((len(indices), *initial.shape), np.int64)
        view_words_as(words, initial.dtype)[:] = values
        rows = slice(row, row + initial.size)
        self._write_rows(rows, indices, words.reshape(len(indices), initial.size))

    def read_struct(self, index: int) -> dict[str, Any]:
        """Return a copy of each field of one struct, by dotted path."""
        words, values = self._get_column(index), {}
        for path, (row, initial) in self.prototype.fields.items():
            if path in self.prototype.reference_rows:
                row = self.prototype.reference_rows[path]
                values[path] = array_references.copy_referenced_array(words, row, initial)
            else:
                items = view_words_as(words[row : row + initial.size], initial.dtype)
                values[path] = items.reshape(initial.shape).copy()[()]
        return values

    def write_struct(self, index: int, values: Mapping[str, Any]) -> None:
        """Set the fields of one struct to `values`, as `read_struct` returns them."""
        words = self._get_column(index)
        for path, (row, initial) in self.prototype.fields.items():
            value = np.asarray(values[path], initial.dtype)
            if path in self.prototype.reference_rows:
                row = self.prototype.reference_rows[path]
                self._release_arrays([row], [index])
                reference = array_references.make_heap_reference(value)
                words[row : row + len(reference)] = reference
            else:
                view_words_as(words[row : row + initial.size], initial.dtype)[:] = value.ravel()

    def make_setter(self, field: object, index: int) -> Callable[[Any], None]:
        """Return a fast function that writes one scalar. It is valid until `resize`."""
        return self._view_scalar(field, index).fill

    def _get_column(self, index: int) -> IntArray:
        return self.words[index // self.block_size, :, index % self.block_size]

    def _release_arrays(self, reference_rows: Iterable[int], indices: Any) -> None:
        """Release the heap arrays to which these rows of the structs at `indices` refer."""
        for row in reference_rows:
            for meminfo in filter(None, self.words[indices, row, 0].tolist()):
                array_references.release_meminfo(meminfo)

    def _view_scalar(self, field: object, index: int) -> NDArray[Any]:
        row, initial = self.prototype.fields[str(field)]
        block_index, simd_lane = divmod(index, self.block_size)
        return view_words_as(self.words[block_index, row : row + 1, simd_lane], initial.dtype)

    def _reallocate_words(self, shape: tuple[int, ...]) -> None:
        """Spare blocks amortise the copy, and cost no memory until they are written."""
        previous = self.words
        if shape[0] > len(self._reserved_words):
            self._reserved_words = _allocate_aligned_words((shape[0] + shape[0] // 4, *shape[1:]))
            self._reserved_words[: len(previous)] = previous
        self.words = self._reserved_words[: shape[0]]
        self.words[len(previous) :] = self.prototype.words[:, None]

    def _read_rows(self, rows: slice) -> IntArray:
        """Return a copy with shape (count, row)."""
        words = self.words[:, rows].swapaxes(1, 2).copy()
        return words.reshape(len(words) * self.block_size, words.shape[2])[: self.count]

    def _write_rows(self, rows: slice, indices: IntArray, words: IntArray) -> None:
        """`words` has shape (len(indices), row), or (1, row) to write the same to all."""
        self.words[indices // self.block_size, rows, indices % self.block_size] = words


class ObjectStateStore:
    """The interface of `PackedStateStore` for interpreted code. A block is a list of one object."""

    block_size = 1

    def __init__(self, prototype: JitStruct, count: int) -> None:
        self.prototype, self.struct_bytes = prototype, estimate_bytes(prototype)
        for struct in iter_structs(prototype):  # the order affects the rounding of `@`
            for name, value in vars(struct).items():
                if isinstance(value, np.ndarray) and not value.flags.c_contiguous:
                    setattr(struct, name, value.copy(order="C"))
        self.blocks: list[list[Any]] = []
        self.resize(count)

    @property
    def count(self) -> int:
        """The number of structs."""
        return len(self.blocks)

    def copy(self) -> Self:
        """Return an independent store with the same state."""
        return copy.deepcopy(self)

    def resize(self, count: int) -> None:
        """Append copies of the prototype until there are `count` structs."""
        self.blocks += [[copy.deepcopy(self.prototype)] for _ in range(self.count, count)]

    def reset(self, indices: IntArray) -> None:
        """Replace the structs at `indices` with copies of the prototype."""
        for index in indices:
            self.blocks[index] = [copy.deepcopy(self.prototype)]

    def read(self, field: object) -> NDArray[Any]:
        """Return a copy of one field of every struct, with shape (count, *field shape)."""
        return np.array([attrgetter(str(field))(struct) for (struct,) in self.blocks])

    def write(self, field: object, indices: IntArray, values: Any) -> None:
        """Set one field at `indices`. `values` broadcasts to (len(indices), *field shape)."""
        initial = np.asarray(attrgetter(str(field))(self.prototype))
        values = np.broadcast_to(values, (len(indices), *initial.shape)).astype(initial.dtype)
        for index, value in zip(indices, values, strict=True):
            self.make_setter(field, index)(value)

    def read_struct(self, index: int) -> dict[str, Any]:
        """Return each attribute of one struct and of its nested structs, by dotted path."""
        return dict(iter_attributes(self.blocks[index][0]))

    def write_struct(self, index: int, values: Mapping[str, Any]) -> None:
        """Set some attributes of one struct to `values`, by dotted path."""
        for path, value in values.items():
            self.make_setter(path, index)(value)

    def make_setter(self, field: object, index: int) -> Callable[[Any], None]:
        """Return a function that writes one field of the struct at `index`, until `reset`."""
        parent_path, _, name = str(field).rpartition(".")
        (struct,) = self.blocks[index]
        owner = attrgetter(parent_path)(struct) if parent_path else struct
        return functools.partial(setattr, owner, name)


StateStore = PackedStateStore | ObjectStateStore
