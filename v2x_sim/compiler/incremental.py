"""Incremental compilation: after an edit to a policy, only the user's own methods are retranslated.

The rest of a kernel depends on those methods only through their signatures. Its LLVM IR is cached
as a *template*, in which they are declared but not defined. If the edited methods still have the
same return types, they are linked into that template.
"""

import copy
import inspect
import io
import pickle
from contextlib import suppress
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba import types
from numba.core.caching import NullCache
from numba.core.compiler import compile_result

from v2x_sim.compiler import compile_cache, inlining, jit
from v2x_sim.compiler.numba_types import StructArrayType, StructType


class _MethodCall(NamedTuple):
    """A user's method that a template declares. Its first argument is the struct that owns it."""

    name: str
    argument_types: tuple[Any, ...]
    return_type: Any
    symbol: str


class TemplateCache(NullCache):  # type: ignore[misc]
    """The cache of a callee's dispatcher, with the interface of numba's own.

    Args:
        function: The dispatcher's `py_func`. Its arguments are numbers and blocks of structs.
    """

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, argument_types: tuple[Any, ...], context: Any) -> Any:
        """Return the compiled function, or None if no template fits the user's methods."""
        # After any failure, a full compilation follows and reports the cause.
        with suppress(Exception):
            structs = _list_structs(argument_types)
            payload = self._open_cache_file(structs).load(context.codegen().magic_tuple())
            unpickler: Any = _TemplateUnpickler(io.BytesIO(payload))
            unpickler.persistent_load = structs.__getitem__
            descriptor, bitcode, calls = unpickler.load()
            descriptor.argtypes = argument_types
            library = inlining.InlineLibrary(context.codegen(), descriptor.qualname)
            library.modules.append(llvm.parse_bitcode(bitcode))
            if all(_link_method(library, call) for call in calls):
                return compile_result(
                    entry_point=inlining.create_placeholder_entry_point(),
                    signature=descriptor.restype(*argument_types),
                    fndesc=descriptor,
                    library=library,
                    objectmode=False,
                )
        return None

    def save_overload(self, argument_types: tuple[Any, ...], result: Any) -> None:
        """Store the template of `result`, if it calls methods of the user's and can be reused."""
        structs = _list_structs(argument_types)
        methods = _list_compiled_methods(structs)
        libraries = result.library.list_libraries([method.library for _, method in methods])
        callees = {callee for library in libraries for callee in library._linking_libraries}
        calls = [
            _MethodCall(name, method.signature.args, method.signature.return_type, symbol)
            for name, method in methods
            if method.library in callees and (symbol := method.fndesc.llvm_func_name)
        ]
        if not calls or not _is_reusable(libraries, calls):
            return
        descriptor = copy.copy(result.fndesc)
        descriptor.argtypes = descriptor.typemap = descriptor.calltypes = None
        descriptor.global_dict = None
        with suppress(Exception):  # such as a return type that cannot be pickled
            pickler: Any = _TemplatePickler(payload := io.BytesIO())
            pickler.persistent_id = lambda value: (
                structs.index(value) if isinstance(value, StructType) else None
            )
            pickler.dump((descriptor, inlining.link_libraries(libraries).as_bitcode(), calls))
            key = result.library.codegen.magic_tuple()
            self._open_cache_file(structs).save(key, payload.getvalue())

    def _open_cache_file(self, structs: list[StructType]) -> Any:
        descriptions = [_describe_struct(struct, structs) for struct in structs]
        digest = jit.compute_digest(jit.COMPILER_DIGEST, self._function.__qualname__, descriptions)
        return compile_cache.open_cache_file(self._function, f"template_{digest}")


class _TemplatePickler(pickle.Pickler):
    """Stores a struct type as an index, since an edit changes the type's name."""


class _TemplateUnpickler(pickle.Unpickler):
    """Resolves such an index to the current struct type."""


def _list_structs(numba_types: Any) -> list[StructType]:
    """Return the struct types among `numba_types` and in their fields, in depth-first order."""
    structs = []
    for numba_type in numba_types:
        if isinstance(numba_type, StructArrayType):
            structs += _list_structs([numba_type.item_type])
        elif isinstance(numba_type, StructType):
            field_types = [field.numba_type for field in numba_type.fields.values()]
            structs += [numba_type, *_list_structs(field_types)]
    return structs


def _describe_struct(struct: StructType, structs: list[StructType]) -> tuple[object, ...]:
    """Return all that a template assumes about `struct`. That excludes the user's method bodies."""
    fields = {
        name: field._replace(numba_type=structs.index(field.numba_type))
        if isinstance(field.numba_type, StructType)
        else field
        for name, field in struct.fields.items()
    }
    methods = {
        name: str(inspect.signature(dispatcher.py_func))
        if inlining.is_user_dispatcher(dispatcher)
        else dispatcher.py_func.__qualname__  # which contains a digest of its code
        for name, dispatcher in struct.methods.items()
    }
    return structs.index(struct), struct.block_size, fields, methods


def _list_compiled_methods(structs: list[StructType]) -> list[tuple[str, Any]]:
    """Return the name and numba's compile result for each compiled version of a user's method."""
    return [
        (name, result)
        for struct in dict.fromkeys(structs)
        for name, dispatcher in struct.methods.items()
        if inlining.is_user_dispatcher(dispatcher)
        for argument_types, result in dispatcher.overloads.items()
        if argument_types[:1] == (struct,)
    ]


def _is_reusable(libraries: list[Any], calls: list[_MethodCall]) -> bool:
    """Whether the template holds no code or default argument of the user's, and no aliases."""
    argument_types = [argument_type for call in calls for argument_type in call.argument_types]
    return not (
        any(isinstance(library, inlining.EnvironmentLibrary) for library in libraries)
        or any(isinstance(argument_type, types.Omitted) for argument_type in argument_types)
        or len({call.symbol for call in calls}) < len(calls)
    )


def _link_method(template: Any, call: _MethodCall) -> bool:
    """Compile the current version of a method, and return whether `template` now calls it."""
    dispatcher = call.argument_types[0].methods[call.name]
    dispatcher.compile(call.argument_types)
    result = dispatcher.overloads[call.argument_types]
    template.add_linking_library(result.library)
    declaration, symbol = (
        template.modules[0].get_function(call.symbol),
        result.fndesc.llvm_func_name,
    )
    declaration.name = symbol  # LLVM adds a suffix to a name that is already in use
    return bool(declaration.name == symbol and result.signature.return_type == call.return_type)
