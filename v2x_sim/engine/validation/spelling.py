"""Detection of misspelled overrides: attributes of a user's class that nothing would ever read."""

import inspect
from collections.abc import Iterable
from typing import Any

from v2x_sim.engine.validation.reachability import (
    find_reachable_code,
    is_builtin_class,
    list_user_classes,
)
from v2x_sim.errors import InputError

_MIN_FUZZY_LENGTH = 4
_MIN_LENGTH_FOR_TWO_EDITS = 7
_COMMON_HELPER_NAMES = {
    "store",
    "scope",
    "pack",
    "head",
    "heat",
    "rest",
    "names",
    "started",
    "restart",
}
"""Ordinary words that are one edit away from an inherited name."""


def find_unused_attributes(classes: Iterable[type]) -> list[tuple[type, type, str]]:
    """Find the public attributes that override nothing, and to which no method refers.

    Returns:
        For each: the item of `classes`, its base class that defines the attribute, and the name.
    """
    definitions = [
        (cls, base, name)
        for cls in classes
        for base in list_user_classes(cls)
        for name in _get_members(base)
    ]
    owners, names = (base for _, base, _ in definitions), (name for *_, name in definitions)
    used_names = find_reachable_code(owners, names).names
    return [
        (cls, base, name)
        for cls, base, name in definitions
        if not name.startswith("_") and name not in used_names | _get_inherited_members(cls).keys()
    ]


def validate_spelling(unused_attributes: Iterable[tuple[type, type, str]]) -> None:
    """Raise InputError if an unused attribute resembles one that its class could override."""
    for cls, base, name in unused_attributes:
        members = _get_members(base)
        for expected, inherited in _get_inherited_members(cls).items():
            if expected not in members and _is_misspelling(
                name, members[name], expected, inherited
            ):
                raise InputError(
                    f"{base.__name__}.{name} is never used; did you mean {expected!r}?"
                    " If it is your own helper, begin its name with an underscore"
                )


def _get_members(cls: type) -> dict[str, Any]:
    """Pydantic removes its fields from the class, so their annotations stand for them."""
    return dict.fromkeys(inspect.get_annotations(cls)) | dict(vars(cls))


def _get_inherited_members(cls: type) -> dict[str, Any]:
    members: dict[str, Any] = {"start": lambda self, task: None}  # any Part may define it
    for base in filter(is_builtin_class, reversed(cls.__mro__)):
        members |= _get_members(base)
    return {name: value for name, value in members.items() if not name.startswith("_")}


def _is_misspelling(name: str, value: Any, expected: str, inherited: Any) -> bool:
    is_method = inspect.isfunction(value)
    if is_method != inspect.isfunction(inherited) or name in _COMMON_HELPER_NAMES:
        return False
    name, expected = (text.lower().replace("_", "") for text in (name, expected))
    if name == expected or len(expected) < _MIN_FUZZY_LENGTH:
        return name == expected
    distance = _compute_edit_distance(name, expected)
    is_substitution = len(name) == len(expected) and sorted(name) != sorted(expected)
    if distance == 1 and not is_substitution and not name.startswith(expected):
        return True
    # A substitution, a suffix or two edits can also give another word: `tick`, `scores`.
    max_distance = 2 if len(expected) >= _MIN_LENGTH_FOR_TWO_EDITS else 1
    has_same_arity = not is_method or _count_parameters(value) == _count_parameters(inherited)
    return distance <= max_distance and name[0] == expected[0] and has_same_arity


def _count_parameters(function: Any) -> int:
    return len(inspect.signature(function).parameters)


def _compute_edit_distance(first: str, second: str) -> int:
    """Count the insertions, deletions, substitutions and adjacent transpositions between them."""
    distances = [[i + j for j in range(len(second) + 1)] for i in range(len(first) + 1)]
    for i in range(1, len(first) + 1):
        for j in range(1, len(second) + 1):
            substitution = distances[i - 1][j - 1] + (first[i - 1] != second[j - 1])
            distances[i][j] = min(distances[i - 1][j] + 1, distances[i][j - 1] + 1, substitution)
            if i > 1 and j > 1 and first[i - 2 : i] == second[j - 2 : j][::-1]:
                distances[i][j] = min(distances[i][j], distances[i - 2][j - 2] + 1)
    return distances[-1][-1]
