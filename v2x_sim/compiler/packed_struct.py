"""The layout of one struct as a column of words, and its numba type."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from v2x_sim.array_types import IntArray
from v2x_sim.compiler import array_references, jit
from v2x_sim.compiler.array_usage import find_array_usage
from v2x_sim.compiler.jit import CompileOptions
from v2x_sim.compiler.numba_types import WORD_BYTES, FieldLayout, StructType
from v2x_sim.core.jit_struct import (
    JitStruct,
    get_constant_names,
    get_invariant_names,
)

_SCALAR_TYPES = bool | int | float | np.bool_ | np.integer | np.floating
_MAX_CACHED_LAYOUTS = 256

_CONSTANT, _INVARIANT, _STRUCT, _SCALAR, _ARRAY, _UNSUPPORTED = range(6)  # kinds of attribute
_Signature = tuple[type[JitStruct], tuple[tuple[str, int, Any], ...]]
"""All that a layout depends on: the class, and each attribute's name, kind and details."""


class PackedStruct:
    """One struct as a column of words: all its scalars first, and then all its arrays.

    Attributes that compiled code cannot use, such as strings and lists, are omitted.

    Attributes:
        fields: By dotted path, each field's first row, and an array with its shape and dtype.
        reference_rows: By dotted path, the first row of each of `array_references`.
        words: The initial values, with shape (row,).
        geometry: See `numba_types`.
        numba_type: The struct's type. Its name is a digest of the layout and the code.
    """

    def __init__(
        self,
        struct: JitStruct,
        block_size: int,
        options: CompileOptions = CompileOptions.NO_ALLOCATION,
    ) -> None:
        has_heap = block_size == 1 and options is not CompileOptions.CUDA
        reference_names = find_array_usage(struct).assigned_names if has_heap else frozenset()
        values: list[NDArray[Any]] = []
        signature = _get_signature(struct, values)
        layout = _get_layout_factory()(signature, block_size, options, reference_names)
        self.fields, self.reference_rows = layout.fields, layout.reference_rows
        self.geometry, self.numba_type = layout.geometry, layout.numba_type
        self.words = np.zeros(layout.row_count, np.int64)
        views = {dtype: view_words_as(self.words, dtype) for dtype in layout.dtypes}
        for (row, _), value in zip(self.fields.values(), values, strict=True):
            if value.ndim:
                views[value.dtype][row : row + value.size] = value.ravel()
            else:
                views[value.dtype][row] = value
        for path, row in self.reference_rows.items():
            data_row, value = self.fields[path]
            self.words[row:data_row] = array_references.make_stored_reference(data_row, value.shape)


def _get_signature(struct: JitStruct, values: list[NDArray[Any]]) -> _Signature:
    """Also append the value of each scalar and array field to `values`, in depth-first order."""
    cls = type(struct)
    constant_names, invariant_names = get_constant_names(cls), get_invariant_names(cls)
    fields: list[tuple[str, int, Any]] = []
    for name, value in vars(struct).items():
        if name in constant_names or _is_constant_tuple(value):
            fields.append((name, _CONSTANT, (value, repr(value))))  # 1 equals 1.0
        elif name in invariant_names:
            fields.append((name, _INVARIANT, (np.asarray(value).dtype, int(value))))
        elif isinstance(value, _SCALAR_TYPES):
            values.append(value := np.asarray(value))
            fields.append((name, _SCALAR, value.dtype))
        elif isinstance(value, JitStruct):
            fields.append((name, _STRUCT, _get_signature(value, values)))
        elif isinstance(value, np.ndarray) and _is_packable(value):
            values.append(value)
            fields.append((name, _ARRAY, (value.dtype, value.shape)))
        else:
            fields.append((name, _UNSUPPORTED, _describe_unsupported(value)))
    return cls, tuple(fields)


class _StructLayout:
    """The attributes of a `PackedStruct` that do not depend on its fields' values."""

    def __init__(
        self,
        signature: _Signature,
        block_size: int,
        options: CompileOptions,
        reference_names: frozenset[str],
    ) -> None:
        self._block_size, self._options = block_size, options
        self._reference_names = reference_names
        self.geometry: list[int] = []
        self.fields: dict[str, tuple[int, NDArray[Any]]] = {}
        self.reference_rows: dict[str, int] = {}
        self._next_scalar_row, self.row_count = 0, _count_scalars(signature)
        self.numba_type = self._add_struct(signature, "")
        self.dtypes = {template.dtype for _, template in self.fields.values()}

    def _add_struct(self, signature: _Signature, prefix: str) -> StructType:
        cls, fields = signature
        first_row, first_geometry_index = self._next_scalar_row, len(self.geometry)
        layouts, unsupported = {}, {}
        for name, kind, details in fields:
            row = self._next_scalar_row - first_row
            geometry_index = len(self.geometry) - first_geometry_index
            if kind == _CONSTANT:
                layouts[name] = _make_constant_layout(details[0])
            elif kind == _INVARIANT:
                dtype, value = details
                value_type = _get_numba_type(dtype)
                layouts[name] = FieldLayout(value_type, 0, geometry_index, is_invariant=True)
                self.geometry.append(value)
            elif kind == _STRUCT:
                nested_type = self._add_struct(details, f"{prefix}{name}.")
                layouts[name] = FieldLayout(nested_type, row, geometry_index)
            elif kind == _SCALAR:
                layouts[name] = FieldLayout(_get_numba_type(details), row)
                self.fields[prefix + name] = self._next_scalar_row, np.zeros((), details)
                self._next_scalar_row += 1
            elif kind == _ARRAY:
                dtype, shape = details
                order = "C" if self._block_size == 1 and dtype.itemsize == WORD_BYTES else "A"
                array_type = _get_numba_type(dtype, len(shape), order)
                is_reference = name in self._reference_names
                layouts[name] = FieldLayout(
                    array_type, 0, geometry_index, is_reference=is_reference
                )
                template = np.broadcast_to(np.zeros((), dtype), shape)
                self._add_array(prefix + name, template, is_reference)
            else:
                unsupported[name] = details
        state, problems = tuple(layouts.items()), tuple(unsupported.items())
        return _make_struct_type(cls, self._block_size, self._options, state, problems)

    def _add_array(self, path: str, template: NDArray[Any], is_reference: bool) -> None:
        self.geometry += [self.row_count, *template.shape]
        if is_reference:
            self.reference_rows[path] = self.row_count
            self.row_count += array_references.count_rows(template.ndim)
        self.fields[path] = self.row_count, template
        self.row_count += template.size


@jit.cache_until_refresh
def _get_layout_factory() -> Callable[..., _StructLayout]:
    """A study packs the same few layouts for every configuration and every group of runs."""
    return functools.lru_cache(_MAX_CACHED_LAYOUTS)(_StructLayout)


@functools.cache
def _get_numba_type(dtype: np.dtype[Any], ndim: int = 0, order: str = "") -> Any:
    return types.Array(numba.from_dtype(dtype), ndim, order) if order else numba.from_dtype(dtype)


def _make_constant_layout(value: Any) -> FieldLayout:
    value_type = types.boolean if isinstance(value, bool) else numba.typeof(value)
    return FieldLayout(value_type, constant=value)


def _count_scalars(signature: _Signature) -> int:
    return sum(
        _count_scalars(details) if kind == _STRUCT else kind == _SCALAR
        for _, kind, details in signature[1]
    )


def _is_packable(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf" and array.itemsize <= WORD_BYTES


def _describe_unsupported(value: Any) -> str:
    if isinstance(value, property):
        return "is a property; make it a method"
    kind = f"array of {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
    return (
        f"has the type {kind}, but compiled state consists of real numbers, tuples and NumPy arrays"
        " of them, and parts; convert it in start"
    )


def _is_constant_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, _SCALAR_TYPES) for item in value)


def view_words_as(words: IntArray, dtype: np.dtype[Any]) -> NDArray[Any]:
    """View words as values. A value narrower than a word is at the start of its word."""
    return words[..., None].view(dtype)[..., 0]


@jit.cache_until_refresh
def _make_struct_type(
    cls: type[JitStruct],
    block_size: int,
    options: CompileOptions,
    state: tuple[tuple[str, FieldLayout], ...],
    problems: tuple[tuple[str, str], ...],
) -> StructType:
    fields, methods, unsupported = dict(state), {}, dict(problems)
    excluded_names = {*fields, *unsupported, *cls.get_host_only_names()}
    for name in dir(cls):
        if name in excluded_names or name.startswith("__"):
            continue
        value = inspect.getattr_static(cls, name)
        if inspect.isfunction(value):
            methods[name] = jit.snapshot_callee(value, options)
        elif isinstance(value, _SCALAR_TYPES) or _is_constant_tuple(value):
            fields[name] = _make_constant_layout(value)
        elif isinstance(value, np.ndarray):
            unsupported[name] = "is an array of the class; create it in start"
        else:
            unsupported[name] = _describe_unsupported(value)
    method_digests = {name: method.digest for name, method in methods.items()}
    digest = jit.compute_digest(block_size, options, fields, method_digests, unsupported)
    dispatchers = {name: method.value for name, method in methods.items()}
    return StructType(digest, block_size, fields, dispatchers, unsupported)
