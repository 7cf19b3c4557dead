"""Compile plain Python functions, with a disk cache that cannot be stale.

numba embeds a function's callees and the globals that they read, but its cache checks only the
function's own file. So numba receives a snapshot instead: a copy whose globals are frozen, whose
callees are snapshots too, and whose name contains a digest of all that. Any change gives a new
name, and therefore a new cache entry. The original function stays ordinary Python.
"""

import enum
import functools
import hashlib
import importlib
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numba
import numpy as np

from v2x_sim.compiler import compile_cache, inlining, numba_patches
from v2x_sim.core.frame_stack import call_with_reserved_stack

P = ParamSpec("P")
R = TypeVar("R")

# numba has its own versions of these packages' functions, so their names identify them.
_LIBRARY_PACKAGES = {"numpy", "numba", *sys.stdlib_module_names} - {"__main__"}
_MAX_CUDA_REGISTERS = 128  # per thread; with more, too few threads run at once
_lock = threading.RLock()
_snapshots: dict[tuple[FunctionType, "CompileOptions"], "SourceSnapshot"] = {}
_dispatchers: dict[str, Any] = {}
_refreshed_caches: list[Any] = []
non_allocating_replacements: dict[Any, "SourceSnapshot"] = {}
"""For some functions, what `NO_ALLOCATION` code calls instead."""


class CompileOptions(enum.Enum):
    """How a function is compiled."""

    NO_ALLOCATION = enum.auto()
    """For the CPU, without array allocation. Reference counting would prevent vectorisation."""
    ALLOCATING = enum.auto()
    CUDA = enum.auto()


class SourceSnapshot(NamedTuple):
    """A frozen copy of a value that compiled code reads, with a digest of all that it reaches."""

    digest: str
    value: Any
    """What numba receives instead of the original."""


def is_enabled() -> bool:
    """False under NUMBA_DISABLE_JIT=1, when everything runs interpreted."""
    return not numba.config.DISABLE_JIT


def are_array_kernels_enabled() -> bool:
    """Whether functions with the `kernel` decorator run compiled."""
    return is_enabled()


def is_user_defined(value: Any) -> bool:
    """Whether a module, class or function is from neither v2x-sim, NumPy, numba nor Python."""
    return _get_package(value) not in {"v2x_sim", *_LIBRARY_PACKAGES}


def _get_package(value: Any) -> str:
    return _get_module_name(value).partition(".")[0]


def _get_module_name(value: Any) -> str:
    return value.__name__ if isinstance(value, ModuleType) else str(value.__module__)


def compute_digest(*values: object) -> str:
    """Return 32 hexadecimal digits that identify the `repr` of `values`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


COMPILER_DIGEST = compute_digest(
    [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))],
    np.__version__,
    numba.__version__,
)
"""Part of every cache key, since this package and these libraries determine the generated code."""


def refresh_snapshots() -> None:
    """Discard all snapshots, since code and globals may have changed since the last study."""
    with _lock:
        _snapshots.clear()
        for cached_function in _refreshed_caches:
            cached_function.cache_clear()


def cache_until_refresh(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function to memoise its results until the next `refresh_snapshots`."""
    _refreshed_caches.append(functools.cache(function))
    return _refreshed_caches[-1]  # type: ignore[no-any-return]


def non_allocating_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a `kernel` that allocates no arrays. Slicing in a loop then costs nothing."""
    return kernel(function, CompileOptions.NO_ALLOCATION)


def kernel(
    function: Callable[P, R], options: CompileOptions = CompileOptions.ALLOCATING
) -> Callable[P, R]:
    """Decorate a function to run compiled, cached and without the GIL.

    The plain functions that it calls are compiled with it, and need no decorator.
    """
    get_dispatcher = functools.cache(lambda: compile_entry_point(function, options))

    @functools.wraps(function)
    def call_kernel(*args: P.args, **kwargs: P.kwargs) -> R:
        if are_array_kernels_enabled():
            return get_dispatcher()(*args, **kwargs)  # type: ignore[no-any-return]
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return call_kernel


def compile_entry_point(
    function: Any, options: CompileOptions, **global_overrides: SourceSnapshot
) -> Any:
    """Return the numba dispatcher of a function that Python calls. It compiles on first use.

    Args:
        function: A plain Python function.
        options: For the function and all its callees.
        global_overrides: Values that replace the function's globals of these names.
    """
    with _lock:
        digest, frozen = _freeze_function(function, options, global_overrides)
        digest = compute_digest(digest, COMPILER_DIGEST)
        if digest not in _dispatchers:
            frozen.__qualname__ = f"{function.__name__}_{digest}"
            _dispatchers[digest] = _create_entry_dispatcher(frozen, options)
        return _dispatchers[digest]


def snapshot_callee(
    function: FunctionType, options: CompileOptions = CompileOptions.NO_ALLOCATION
) -> SourceSnapshot:
    """Return the digest and the numba dispatcher of a function that compiled code calls."""
    with _lock:
        if (function, options) not in _snapshots:
            # A recursive function finds this placeholder, which numba rejects.
            _snapshots[function, options] = SourceSnapshot("recursive", function)
            digest, frozen = _freeze_function(function, options, {})
            if digest not in _dispatchers:
                frozen.__qualname__ = f"{function.__name__}_{digest}"
                is_user_code = not str(function.__module__).startswith("v2x_sim.")
                _dispatchers[digest] = _create_callee_dispatcher(frozen, options, is_user_code)
            _snapshots[function, options] = SourceSnapshot(digest, _dispatchers[digest])
        return _snapshots[function, options]


def _create_entry_dispatcher(function: FunctionType, options: CompileOptions) -> Any:
    if options is CompileOptions.CUDA:
        cuda = importlib.import_module("numba.cuda")
        dispatcher = cuda.jit(function, max_registers=_MAX_CUDA_REGISTERS)
    else:
        dispatcher = numba.njit(
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            _nrt=options is CompileOptions.ALLOCATING,
        )(function)
        compile_patched = numba_patches.apply_patches()(dispatcher.compile)
        dispatcher.compile = functools.partial(call_with_reserved_stack, compile_patched)
    compile_cache.enable_disk_cache(dispatcher)
    return dispatcher


def _create_callee_dispatcher(
    function: FunctionType, options: CompileOptions, is_user_code: bool
) -> Any:
    if options is CompileOptions.CUDA:
        return importlib.import_module("numba.cuda").jit(function, device=True, forceinline=True)
    allocates = options is CompileOptions.ALLOCATING
    return inlining.create_inline_dispatcher(function, is_user_code, allocates)


def _freeze_function(
    function: FunctionType, options: CompileOptions, global_overrides: dict[str, SourceSnapshot]
) -> tuple[str, FunctionType]:
    """Return the digest of `function`, and a copy that reads only snapshots."""
    code_objects = list(iter_code_objects(function.__code__))
    names = sorted({name for code in code_objects for name in code.co_names})
    scope = function.__globals__

    def snapshot_value(value: Any) -> SourceSnapshot:
        return _snapshot_value(value, names, options)

    used_globals = {name: snapshot_value(scope[name]) for name in names if name in scope}
    used_globals |= global_overrides
    closure = [snapshot_value(variable.cell_contents) for variable in function.__closure__ or ()]
    defaults = [snapshot_value(value) for value in function.__defaults__ or ()]
    frozen_globals = {name: snapshot.value for name, snapshot in used_globals.items()}
    frozen = FunctionType(
        function.__code__,
        {"__name__": scope.get("__name__")} | frozen_globals,
        argdefs=tuple(snapshot.value for snapshot in defaults) or None,
        closure=tuple(CellType(snapshot.value) for snapshot in closure) or None,
    )
    digest = compute_digest(
        function.__module__,
        options,
        [_describe_bytecode(code) for code in code_objects],
        {name: snapshot.digest for name, snapshot in used_globals.items()},
        [snapshot.digest for snapshot in closure + defaults],
    )
    return digest, frozen


def iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of the functions and comprehensions that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_code_objects(constant)


def _describe_bytecode(code: CodeType) -> tuple[object, ...]:
    constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    return code.co_code, code.co_exceptiontable, code.co_names, code.co_varnames, constants


def _snapshot_value(value: Any, names: list[str], options: CompileOptions) -> SourceSnapshot:
    """Freeze a value that code reads. Of a module or class, only the attributes in `names`."""
    if isinstance(value, SourceSnapshot):
        return value
    if value is numba.objmode or (value is numba and "objmode" in names):
        return _make_uncacheable_snapshot(value)  # object mode runs any Python, such as file reads
    value = getattr(value, "py_func", value) if callable(value) else value  # a user's own @njit
    if isinstance(value, ModuleType | FunctionType | type):
        if _get_package(value) in _LIBRARY_PACKAGES:
            return SourceSnapshot(compute_digest(_get_module_name(value), value.__name__), value)
        if options is CompileOptions.NO_ALLOCATION and value in non_allocating_replacements:
            return non_allocating_replacements[value]
        if isinstance(value, FunctionType):
            return snapshot_callee(value, options)
        if isinstance(value, enum.EnumMeta):
            return SourceSnapshot(compute_digest(value.__members__), value)
        if isinstance(value, type) and issubclass(value, tuple):
            layout = [getattr(value, name, None) for name in ("_fields", "_field_defaults")]
            return SourceSnapshot(compute_digest(value.__name__, layout), value)
        return _snapshot_namespace(value, names, options)
    try:
        return SourceSnapshot(compute_digest(pickle.dumps(value), repr(value)), value)
    except Exception:  # pickling can raise any exception
        return _make_uncacheable_snapshot(value)


def _make_uncacheable_snapshot(value: Any) -> SourceSnapshot:
    """Give `value` a random digest, which matches no cache entry."""
    return SourceSnapshot(compute_digest(np.random.SeedSequence().entropy), value)


def _snapshot_namespace(
    namespace: Any, names: list[str], options: CompileOptions
) -> SourceSnapshot:
    """Convert a module or class to a module with snapshots of its attributes in `names`."""
    members = {}
    for name in names:
        if name in dir(namespace):
            other_names = [other_name for other_name in names if other_name != name]
            members[name] = _snapshot_value(getattr(namespace, name), other_names, options)
    module = ModuleType(namespace.__name__)
    vars(module).update({name: snapshot.value for name, snapshot in members.items()})
    digest = compute_digest({name: snapshot.digest for name, snapshot in members.items()})
    return SourceSnapshot(digest, module)
