"""Parameter declaration and validation for policies, arm statistics and change detectors."""

import copy
import inspect
import math
import operator
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.fields import FieldInfo

from v2x_sim.core.jit_struct import JitStruct, cache_per_class, get_field_types

AUTO = math.nan
"""The default of a parameter that `start` derives from the task."""


def is_auto(value: Any) -> bool:
    """Return whether a parameter of any type has the value AUTO."""
    return isinstance(value, float) and math.isnan(value)


def resolve_auto(value: float, derived_value: float) -> float:
    """Return `derived_value` if `value` is AUTO, and otherwise `value`."""
    return derived_value if math.isnan(value) else value


def param(
    default: Any,
    description: str,
    *,
    title: str | None = None,
    tune: tuple[float, float] | None = None,
    choices_by: tuple[str, Mapping[str, Sequence[float]]] | None = None,
    **constraints: Any,
) -> Any:
    """Declare a parameter.

    Args:
        default: Its default value.
        description: Its description in `v2x-sim list`.
        title: Its label in the report, such as "window length τ (slots)". By default its name.
        tune: The (minimum, maximum) that the tuner searches.
        choices_by: Restricts the tuner to discrete values. It holds the name of another parameter,
            and the allowed values for each value of that parameter.
        **constraints: pydantic's constraints (`ge`, `lt`, ...).
    """
    extra: dict[str, Any] = {"tune": list(tune)} if tune else {}
    if choices_by:
        extra["choices_by"] = choices_by
    return Field(
        default,
        title=title,
        description=description,
        json_schema_extra=extra or None,
        validate_default=False,
        **constraints,
    )


class _ConstructorSignature:
    """Computes a class's `__signature__` from its parameters, for `inspect` and `help`."""

    def __get__(self, instance: object, owner: "type[Part]") -> inspect.Signature | None:
        if owner.__init__ is not Part.__init__:
            return None  # `inspect` then reads the subclass's own `__init__`
        parameters = [
            inspect.Parameter(
                name,
                inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=field.get_default(call_default_factory=True),
                annotation=field.annotation,
            )
            for name, field in get_parameter_fields(owner).items()
        ]
        return inspect.Signature(parameters, return_annotation=None)


class Part(JitStruct):
    """A `JitStruct` with validated parameters: its annotated attributes that have a default.

    The constructor takes them by keyword, or by position: first the class's own parameters, then
    the inherited ones. A default of NaN (`AUTO`) means that `start` derives it from the task.
    """

    __signature__ = _ConstructorSignature()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._explicit_parameter_names: list[str] = []
        if not (args or kwargs or get_parameter_names(type(self))):
            return
        _, model, fields = _get_schema(type(self))
        if len(args) > len(fields):
            raise TypeError(
                f"{type(self).__name__} takes {len(fields)} parameters, but got"
                f" {len(args)} positional arguments; pass them by keyword"
            )
        validated = model(**dict(zip(fields, args, strict=False)), **kwargs)
        vars(self).update(copy.deepcopy(vars(validated)))
        self._explicit_parameter_names = [
            name for name in fields if name in validated.model_fields_set
        ]

    @classmethod
    def get_host_only_names(cls) -> set[str]:
        """Also hide the parameters' defaults: compiled code reads only an instance's values."""
        return super().get_host_only_names() | set(get_parameter_fields(cls))

    def __repr__(self) -> str:
        """It identifies a policy in stored files, which can move, so it omits directories."""
        arguments = ", ".join(
            f"{name}={value.name if isinstance(value, Path) else value!r}"
            for name, value in get_explicit_parameters(self).items()
        )
        return f"{type(self).__name__}({arguments})"


def get_parameter_fields(cls: type[Part]) -> dict[str, FieldInfo]:
    """Return the parameters of `cls` by name: first its own, then the inherited ones."""
    return _get_schema(cls).fields


def get_explicit_parameters(part: Part) -> dict[str, Any]:
    """Return the parameters that were passed, or that now differ from their default."""
    fields = get_parameter_fields(type(part)).items()
    return {name: getattr(part, name) for name, field in fields if _is_explicit(part, name, field)}


def is_explicit_parameter(part: Part, name: str) -> bool:
    """Return whether `name` is a parameter that was passed, or now differs from its default."""
    field = get_parameter_fields(type(part)).get(name)
    return field is not None and _is_explicit(part, name, field)


def _is_explicit(part: Part, name: str, field: FieldInfo) -> bool:
    is_passed = name in part._explicit_parameter_names
    return is_passed or repr(getattr(part, name)) != repr(field.default)


@cache_per_class
def get_parameter_names(cls: type) -> list[str]:
    """Return the keys of `get_parameter_fields`, without building a pydantic model."""
    names = (name for base in cls.__mro__ for name in vars(base) if name in get_field_types(cls))
    # A subclass that gives link_adaptation another default must not shift positional arguments.
    return sorted(dict.fromkeys(names), key=lambda name: name == "link_adaptation")


class _Schema(NamedTuple):
    """The pydantic model of a class, its fields, and the defaults from which it was built."""

    defaults: list[Any]
    model: type[BaseModel]
    fields: dict[str, FieldInfo]


_schemas: dict[type, _Schema] = {}


def get_parameter_model(cls: Any) -> type[BaseModel]:
    """Return the pydantic model that validates the parameters of `cls`, a subclass of `Part`."""
    return _get_schema(cls).model


def _get_schema(cls: Any) -> _Schema:
    """Return the cached schema, unless a default was replaced, as happens in a notebook."""
    defaults = [getattr(cls, name) for name in get_parameter_names(cls)]
    schema = _schemas.get(cls)
    if schema is None or not all(map(operator.is_, defaults, schema.defaults)):
        model = _build_parameter_model(cls, defaults)
        schema = _schemas[cls] = _Schema(defaults, model, model.model_fields)
    return schema


def _build_parameter_model(cls: Any, defaults: list[Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (get_field_types(cls)[name], copy.copy(default))
        for name, default in zip(get_parameter_names(cls), defaults, strict=True)
    }
    config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        validate_default=True,
    )
    return create_model(cls.__name__, __config__=config, **fields)
