"""Formats the validation errors of a study as messages that name the key, value and remedy."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from v2x_sim.errors import InputError

_MAX_VALUE_LENGTH = 60
_CONSTRAINTS_BY_ERROR_TYPE = {
    "finite_number": "must be a finite number",
    "int_type": "must be an integer, written without a decimal point or an exponent",
    "float_type": "must be a number",
    "bool_type": "must be true or false",
    "string_type": "must be a string in quotes",
    "list_type": "must be a list in [brackets]",
    "model_type": "must be a table",
    "dict_type": "must be a table",
}


@contextmanager
def error_context(location: str) -> Iterator[None]:
    """Prefix `location` to the message of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None


def suggest_name(unknown_name: str, valid_names: Iterable[str]) -> str:
    """Return a hint with the valid name closest to `unknown_name`, or else with all valid names."""
    valid_names = sorted(valid_names)
    names_by_lowercase = {name.lower(): name for name in valid_names}
    if matches := difflib.get_close_matches(unknown_name.lower(), names_by_lowercase, n=1):
        return f"did you mean {names_by_lowercase[matches[0]]!r}?"
    return f"choose from: {', '.join(valid_names)}" if valid_names else "remove it"


def format_validation_error(
    error: ValidationError, table: Mapping[str, Any], model: type[BaseModel], key_prefix: str = ""
) -> InputError:
    """Return an InputError for the most specific of pydantic's errors.

    An unknown key has priority, because a misspelt key also causes a missing one.

    Args:
        error: The exception that validation raised.
        table: The input that was validated.
        model: The model that rejected it.
        key_prefix: The dotted key of `table` within the study, if it is nested.
    """

    def get_priority(details: ErrorDetails) -> tuple[bool, int, bool]:
        is_unknown_key = details["type"] == "extra_forbidden"
        is_type_error = details["type"].endswith("_type")
        return is_unknown_key, len(_get_key_path(details, table)), not is_type_error

    details = max(error.errors(), key=get_priority)
    error_type = details["type"]
    key_path = _get_key_path(details, table)
    components = [str(item + 1 if isinstance(item, int) else item) for item in key_path]
    key = ".".join([key_prefix, *components] if key_prefix else components)
    if error_type == "extra_forbidden":
        valid_keys = _list_valid_keys(
            model, [item for item in key_path[:-1] if isinstance(item, str)]
        )
        return InputError(f"unknown key {key}; {suggest_name(str(key_path[-1]), valid_keys)}")
    if error_type == "union_tag_invalid":
        tag = details["ctx"]["tag"]
        valid_tags = re.findall(r"'(.+?)'", details["ctx"]["expected_tags"])
        return InputError(f"{key}.kind is {tag!r}; {suggest_name(tag, valid_tags)}")
    if error_type == "missing":
        return InputError(f"{key} is missing; add it")
    if error_type == "value_error":
        message = str(details["ctx"]["error"])
        return InputError(f"{key}: {message}" if key else message)
    default_constraint = details["msg"].replace("Input should", "must")
    constraint = _CONSTRAINTS_BY_ERROR_TYPE.get(error_type, default_constraint)
    value = _abbreviate_value(details["input"])
    return InputError(f"{key} is {value}, but {constraint[0].lower()}{constraint[1:]}")


def list_model_classes(annotation: Any) -> list[type[BaseModel]]:
    """Return the pydantic models in a type annotation, including those in unions and lists."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in list_model_classes(argument)]


def _abbreviate_value(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[: _MAX_VALUE_LENGTH - 3]}..."


def _get_key_path(details: ErrorDetails, container: Any) -> list[str | int]:
    """Return the error's location in `container`, without pydantic's labels for union members."""
    key_path: list[str | int] = []
    for component in details["loc"]:
        is_list_index = isinstance(container, list) and isinstance(component, int)
        if is_list_index or (isinstance(container, Mapping) and component in container):
            key_path.append(component)
            container = container[component]
    return [*key_path, details["loc"][-1]] if details["type"] == "missing" else key_path


def _list_valid_keys(model: type[BaseModel], key_path: list[str]) -> set[str]:
    """Return the keys that the table at `key_path` within `model` accepts."""
    if not key_path:
        return set(model.model_fields)
    field = model.model_fields.get(key_path[0])
    nested_models = list_model_classes(field.annotation) if field else []
    return {key for nested in nested_models for key in _list_valid_keys(nested, key_path[1:])}
