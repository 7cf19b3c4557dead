"""Calls a function on state stores: from Python, or from compiled code by address.

A call by address keeps the callee out of the caller's machine code and cache key, so each of them
compiles once, whatever it is combined with.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from v2x_sim.compiler import backends, jit
from v2x_sim.compiler.compact_code import CompactPipeline
from v2x_sim.compiler.incremental import TemplateCache
from v2x_sim.compiler.jit import CompileOptions
from v2x_sim.compiler.numba_types import WORD_BYTES, StoreLayout, StructArrayType
from v2x_sim.compiler.state_store import ObjectStateStore, PackedStateStore
from v2x_sim.compiler.struct_lowering import WORD_POINTER, StructPointer, add_offset, build_pointer
from v2x_sim.compiler.tuple_references import reference_named_tuples

KernelT = TypeVar("KernelT", bound=Callable[..., None])

_KERNEL_ARGUMENT_TYPES = (types.int64,) * 8
_CALL_TABLE_COLUMN_COUNT = 5

# The entry points below are compiled with these globals replaced.
_FUNCTION: Any = None
_OPEN_STORES: Any = None
_OPEN_FIRST_BLOCK: Any = None
_OPEN_SECOND_BLOCK: Any = None
_SPLITS_BLOCK = False


def bind_stores(
    function: Callable[..., Any], stores: Sequence[Any], example_arguments: tuple[Any, ...] = ()
) -> Callable[[tuple[Any, ...]], Any]:
    """Return the function from `arguments` to `function(*stores, *arguments)`.

    It runs compiled on packed stores and interpreted on object stores, and is valid until one of
    them is resized.

    Args:
        function: A plain Python function. It receives each store as a sequence of blocks. Of a
            named tuple in `arguments`, it may only read fields by name.
        stores: Either all `PackedStateStore` or all `ObjectStateStore`.
        example_arguments: If given, the function is compiled now, and accepts only these types.
            That skips numba's overload resolution, which is half the cost of a call.
    """
    if isinstance(stores[0], ObjectStateStore):
        interpreted = np.errstate(all="ignore")(function)
        return lambda arguments: interpreted(*(store.blocks for store in stores), *arguments)
    buffers = tuple(store.buffers for store in stores)
    layouts = tuple(store.layout for store in stores)
    compiled = _make_entry_point(_call_by_reference, function, stores[0].options, layouts)
    compiled._compiler.pipeline_class = CompactPipeline
    if example_arguments:
        compiled = compiled.compile((numba.typeof(buffers), numba.typeof(example_arguments)))
    return functools.partial(compiled, buffers)


def get_entry_point(function: Callable[..., Any], stores: Sequence[PackedStateStore]) -> Any:
    """Return the numba dispatcher that takes a tuple of `store.buffers` and one of arguments."""
    layouts = tuple(store.layout for store in stores)
    return _make_entry_point(_call_by_value, function, stores[0].options, layouts)


@jit.cache_until_refresh
def _make_entry_point(
    caller: Any, function: Any, options: CompileOptions, layouts: tuple[StoreLayout, ...]
) -> Any:
    backend = backends.get_backend("numba.cuda" if options is CompileOptions.CUDA else "numba.core")
    opener = jit.SourceSnapshot(
        jit.compute_digest(layouts), backends.make_store_opener(backend, layouts)
    )
    return jit.compile_entry_point(
        caller,
        options,
        _FUNCTION=jit.snapshot_callee(function, options),
        _OPEN_STORES=opener,
        reference_named_tuples=jit.SourceSnapshot("by reference", reference_named_tuples),
    )


def _call_by_reference(buffers: Any, arguments: Any) -> Any:
    return _FUNCTION(*(_OPEN_STORES(buffers) + reference_named_tuples(arguments)))


def _call_by_value(buffers: Any, arguments: Any) -> Any:
    return _FUNCTION(*(_OPEN_STORES(buffers) + arguments))


def called_by_address(kernel: KernelT) -> KernelT:
    """Decorate `kernel(first_block, second_block, count, int, int)` to be compiled on its own.

    Compiled callers on the CPU pass a row of `build_call_table` as `first_block`, and do not depend
    on that store's type. Interpreted callers and GPU kernels pass the block itself.
    """
    backends.get_backend("numba.core")
    jit.non_allocating_replacements[kernel] = jit.SourceSnapshot("by address", _call_by_address)
    return kernel


def build_call_table(kernel: Callable[..., None], first_store: Any, second_store: Any) -> Any:
    """Return what callers of a `called_by_address` kernel index in place of `first_store`.

    For packed stores, this compiles the kernel or loads it from the cache. The result is then an
    array with a row of addresses for each block, which is valid until `first_store` is resized.

    The rows correspond to the blocks of `second_store`. If only `first_store` has a block size of
    1, a call runs the kernel for each of `count` structs in turn.
    """
    if isinstance(first_store, ObjectStateStore):
        return first_store.blocks
    words, blocks_per_row = first_store.words, second_store.block_size // first_store.block_size
    block_indices = np.arange(0, len(words), blocks_per_row)
    table: NDArray[np.int64] = np.empty((len(block_indices), _CALL_TABLE_COLUMN_COUNT), np.int64)
    table[:, 0] = _compile_kernel(kernel, first_store.layout, second_store.layout)
    table[:, 1] = words.ctypes.data + words.strides[0] * block_indices
    table[:, 2] = words.strides[0]
    table[:, 3:] = first_store.geometry.ctypes.data, second_store.geometry.ctypes.data
    return table


@jit.cache_until_refresh
def get_kernel_dispatcher(kernel: Any, first: StoreLayout, second: StoreLayout) -> Any:
    """Return the numba dispatcher of a `called_by_address` kernel, without compiling it."""
    callee = jit.snapshot_callee(kernel)
    callee.value._cache = TemplateCache(callee.value.py_func)
    splits_block = first.struct.block_size < second.struct.block_size
    dispatcher = jit.compile_entry_point(
        _call_with_blocks,
        CompileOptions.NO_ALLOCATION,
        _FUNCTION=callee,
        _SPLITS_BLOCK=jit.SourceSnapshot(str(splits_block), splits_block),
        _OPEN_FIRST_BLOCK=_make_block_opener(first),
        _OPEN_SECOND_BLOCK=_make_block_opener(second),
    )
    dispatcher.targetoptions["no_cpython_wrapper"] = True
    return dispatcher


def compile_dispatcher(dispatcher: Any) -> int:
    """Compile the result of `get_kernel_dispatcher`, or load it, and return its address."""
    dispatcher.compile(_KERNEL_ARGUMENT_TYPES)
    result = dispatcher.overloads[_KERNEL_ARGUMENT_TYPES]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def is_compiled(dispatcher: Any) -> bool:
    """Whether the result of `get_kernel_dispatcher` is compiled, in memory or in the disk cache."""
    if dispatcher.overloads:
        return True
    cache = dispatcher._cache
    if not hasattr(cache, "_cache_file"):  # no cache directory is writable
        return False
    key = cache._index_key(_KERNEL_ARGUMENT_TYPES, dispatcher.targetctx.codegen())
    return cache._cache_file.load(key) is not None


@jit.cache_until_refresh
def _compile_kernel(kernel: Any, first: StoreLayout, second: StoreLayout) -> int:
    return compile_dispatcher(get_kernel_dispatcher(kernel, first, second))


def _call_with_blocks(
    first_words: int,
    first_block_bytes: int,
    first_geometry: int,
    second_geometry: int,
    second_words: int,
    count: int,
    first_integer: int,
    second_integer: int,
) -> None:
    call_count, struct_count = (count, 1) if _SPLITS_BLOCK else (1, count)
    for i in range(call_count):
        first_block = _OPEN_FIRST_BLOCK(first_words + i * first_block_bytes, first_geometry)
        second_block = _OPEN_SECOND_BLOCK(second_words + i * WORD_BYTES, second_geometry)
        _FUNCTION(first_block, second_block, struct_count, first_integer, second_integer)


def _make_block_opener(layout: StoreLayout) -> jit.SourceSnapshot:
    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, geometry = (builder.inttoptr(address, WORD_POINTER) for address in args)
        return build_pointer(builder, layout, words, geometry)

    def open_block(_: Any, words_address: Any, geometry_address: Any) -> Any:
        return StructArrayType(layout.struct)(types.int64, types.int64), generate_ir

    return jit.SourceSnapshot(jit.compute_digest(layout), intrinsic(open_block))


@intrinsic  # type: ignore[untyped-decorator]
def _call_by_address(_: Any, row: Any, block: Any, first: Any, second: Any, third: Any) -> Any:
    """Uses numba's calling convention, so that an exception in the kernel reaches Python."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row_data = context.make_array(row)(context, builder, args[0]).data
        kernel_address, *addresses = (
            builder.load(add_offset(builder, row_data, column))
            for column in range(_CALL_TABLE_COLUMN_COUNT)
        )
        second_words = StructPointer.unpack(builder, args[1]).words
        arguments = [*addresses, builder.ptrtoint(second_words, kernel_address.type), *args[2:]]
        convention = context.call_conv
        function_type = convention.get_function_type(types.none, _KERNEL_ARGUMENT_TYPES)
        function = builder.inttoptr(kernel_address, function_type.as_pointer())
        status, _ = convention.call_function(
            builder, function, types.none, _KERNEL_ARGUMENT_TYPES, arguments
        )
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(row, block, types.int64, types.int64, types.int64), generate_ir
