"""Removes repeated work from numba's front end, without changing the code that it generates.

numba has no extension points for these functions, so they are replaced. The replacements are active
only while this package compiles, under numba's global compiler lock.
"""

import functools
import gc
import importlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import llvmlite.ir
from numba.core import base, caching, compiler_lock, postproc, targetconfig, transforms, types
from numba.core.cpu import CPUContext
from numba.core.runtime import rtsys

_GC_THRESHOLDS = 10_000, 100
"""With Python's own, scanning the compiler's long-lived objects takes 8 % of the time."""

_patches: list[tuple[Any, str, Any]] = []
_resolved_calls: dict[tuple[Any, ...], tuple[Any, Any]] = {}
_last_flags: list[Any] = [None, ""]
_abi_sizes: dict[str, int] = {}


@contextmanager
def apply_patches() -> Iterator[None]:
    """Hold numba's compiler lock, with the replacements active. Calls may be nested."""
    with compiler_lock.global_compiler_lock, ExitStack() as stack:
        for owner, name, replacement in _patches:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(*_GC_THRESHOLDS)
        yield


def _patch(owner: Any, name: str) -> Callable[[Any], None]:
    """Decorate the replacement of `owner.name`. Its first argument is the original function."""

    def register_patch(function: Any) -> None:
        original = getattr(owner, name)
        _patches.append((owner, name, lambda *args, **kwargs: function(original, *args, **kwargs)))

    return register_patch


@_patch(caching.Cache, "load_overload")
def _load_cached_code(_: Any, cache: Any, signature: Any, context: Any) -> Any:
    """Define only the symbols that machine code needs. numba imports its whole front end first."""
    rtsys.initialize(context)
    importlib.import_module("numba.cpython.hashing")  # defines the symbols of the hash secret
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


@_patch(types.BaseFunction, "get_call_type")
def _resolve_call(original: Any, function: Any, context: Any, args: Any, keywords: Any) -> Any:
    """Memoise overload resolution, which tries dozens of templates for each operator."""
    flags = _describe_flags(targetconfig.ConfigStack.top_or_none())
    key = function, context, flags, tuple(args), tuple(dict(keywords).items())
    if (resolved_call := _resolved_calls.get(key)) is None:
        signature = original(function, context, args, keywords)
        resolved_call = _resolved_calls[key] = signature, function.get_impl_key(signature)
    signature, function._impl_keys[signature.args] = resolved_call  # which depends on the flags
    return signature


def _describe_flags(flags: Any) -> str:
    """Return a key for the compiler flags, which are slow to hash and to compare."""
    if flags is not _last_flags[0]:
        _last_flags[:] = flags, flags.summary() if flags else ""
    return str(_last_flags[1])


@_patch(postproc.PostProcessor, "run")
def _post_process(original: Any, processor: Any, *args: Any, **kwargs: Any) -> None:
    """Skip the liveness analysis of a function whose IR has `needs_liveness` set to False."""
    if getattr(processor.func_ir, "needs_liveness", True):
        original(processor, *args, **kwargs)
    else:
        processor.func_ir.blocks = transforms.canonicalize_cfg(processor.func_ir.blocks)


@_patch(CPUContext, "get_abi_sizeof")
def _get_abi_size(original: Any, context: Any, llvm_type: llvmlite.ir.Type) -> int:
    """Memoise the size of a type, for which llvmlite parses a module."""
    if (name := str(llvm_type)) not in _abi_sizes:
        _abi_sizes[name] = original(context, llvm_type)
    return _abi_sizes[name]


_patches.append((base, "_has_loc", functools.lru_cache(1024)(base._has_loc)))
