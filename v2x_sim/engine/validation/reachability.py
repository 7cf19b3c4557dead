"""Static analysis of users' classes: the attribute names and values that their methods reach."""

import dis
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from v2x_sim.compiler.jit import iter_code_objects

_LIBRARY_DIRECTORIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_CALL_PREFIXES = "PUSH_NULL", "PRECALL", "EXTENDED_ARG"


class Reference(NamedTuple):
    """A use of a global, an imported name or a class attribute."""

    value: Any
    location: str
    is_called_without_arguments: bool = False


class ReachableCode(NamedTuple):
    """The result of `find_reachable_code`."""

    names: set[str]
    """The attribute names, global names and string constants in the reached functions."""
    references: list[Reference]


def is_builtin_class(cls: type) -> bool:
    """Whether v2x-sim defines `cls`."""
    return cls.__module__.startswith("v2x_sim.")


def list_user_classes(cls: type) -> list[type]:
    """Return `cls` and its base classes, without those of v2x-sim and of its dependencies."""
    dependencies = {"v2x_sim", "pydantic", "builtins", "abc", "typing"}
    return [base for base in cls.__mro__ if _get_package(base) not in dependencies]


def find_reachable_code(classes: Iterable[type], method_names: Iterable[str]) -> ReachableCode:
    """Follow calls from some methods through the user's code, but not into installed libraries.

    Args:
        classes: User-defined classes. An attribute name is looked up in all of them.
        method_names: The methods at which to begin.
    """
    owners, reached = dict.fromkeys(classes), ReachableCode(set(), [])
    packages, root_names = {_get_package(cls) for cls in owners}, set(method_names)
    visited_members: set[tuple[type, str]] = set()
    visited_functions: set[FunctionType] = set()

    def is_user_code(value: Any) -> bool:
        package = _get_package(value)
        file = getattr(sys.modules.get(value.__module__), "__file__", None) or ""
        is_library = file.startswith(_LIBRARY_DIRECTORIES) or package in sys.stdlib_module_names
        return package in packages or not (is_library or package == "v2x_sim")

    def visit_reference(reference: Reference) -> None:
        reached.references.append(reference)
        value = _unwrap_callable(reference.value)
        if not isinstance(value, FunctionType):
            cls = value if isinstance(value, type) else type(value)
            owners.update(dict.fromkeys(filter(is_user_code, list_user_classes(cls))))
        elif value not in visited_functions and is_user_code(value):
            visited_functions.add(value)
            scope = _get_scope(value)
            for code in iter_code_objects(value.__code__):
                reached.names.update(code.co_names, (c for c in code.co_consts if type(c) is str))
                for inner_reference in _iterate_references(code, scope):
                    visit_reference(inner_reference)

    while members := [
        (cls, name)
        for cls in owners
        for name in vars(cls)
        if (cls, name) not in visited_members
        and (name in root_names or name in reached.names or name in ("__init__", "__call__"))
    ]:
        visited_members.update(members)
        for cls, name in members:
            visit_reference(Reference(vars(cls)[name], f"{cls.__name__}.{name}"))
    return reached


def _get_package(value: Any) -> str:
    return str(value.__module__).partition(".")[0]


def _unwrap_callable(value: Any) -> Any:
    """Return the function behind a method, a property, a partial or a numba dispatcher."""
    for attribute in "__func__", "fget", "func", "py_func", "__wrapped__":
        if isinstance(value, FunctionType | ModuleType | type):
            break
        if inspect.getattr_static(value, attribute, None) is not None:
            value = getattr(value, attribute)
    return value


def _get_scope(function: FunctionType) -> dict[str, Any]:
    """Return the globals, closure variables and default arguments of `function`."""
    code, scope = function.__code__, dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            scope[name] = cell.cell_contents
    scope |= dict.fromkeys(code.co_varnames)
    parameters, defaults = code.co_varnames[: code.co_argcount], function.__defaults__ or ()
    return scope | dict(zip(parameters[::-1], defaults[::-1], strict=False))


def _iterate_references(code: CodeType, scope: dict[str, Any]) -> Iterator[Reference]:
    """Resolve each dotted name, such as `np.random.beta`. Local imports are added to `scope`."""
    value = imported_module = None
    location = ""
    for instruction in dis.get_instructions(code):
        operation, operand = instruction.opname, instruction.argval
        if operation in _CALL_PREFIXES:
            continue
        if operation in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = getattr(value, operand, None)
            continue
        if operation == "IMPORT_FROM":
            value = getattr(imported_module, operand, None)
            continue
        if value is not None and operation in ("STORE_FAST", "STORE_DEREF"):
            scope[operand] = value
        elif value is not None:
            yield Reference(value, location, operation == "CALL" and operand == 0)
        value = None
        if operation == "IMPORT_NAME":
            imported_module = sys.modules.get(operand)
            value = sys.modules.get(operand.partition(".")[0])
        elif operation.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
            value = scope.get(operand[-1] if isinstance(operand, tuple) else operand)
        line = instruction.positions and instruction.positions.lineno
        location = f"{code.co_qualname} ({Path(code.co_filename).name}, line {line})"
