"""Declarations that let type checkers and editors check a policy's constructor arguments.

They are decorators, and not inherited, because PEP 681 would make every state annotation in a
user's subclass a required argument. They do not change a class at run time.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, dataclass_transform

T = TypeVar("T")


class _StateMarker:
    """Removes itself from the class, since a class attribute would make the name a parameter."""

    def __set_name__(self, owner: type, name: str) -> None:
        delattr(owner, name)


def declare_state(*, init: Literal[False] = False) -> Any:
    """Mark an annotated attribute as state that `start` sets, so that it is not an argument.

    Args:
        init: Read by type checkers, as PEP 681 specifies. Do not pass it.
    """
    return _StateMarker()


@dataclass_transform(eq_default=False, field_specifiers=(declare_state,))
def declare_parameters(*, init: bool = True, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """Return a class decorator that declares the class's parameters to type checkers.

    Args:
        init: False for a base class, whose undecorated subclasses then accept any argument.
        kw_only: Whether type checkers require keywords. They order inherited parameters first,
            and `Part` orders them last, so set it for a class that others inherit parameters
            from, and for one that redeclares an inherited parameter.
    """
    return lambda cls: cls
