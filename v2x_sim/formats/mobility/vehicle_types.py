"""Defines SUMO's vehicle classes, and reads the vehicle types in route files."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from v2x_sim.errors import InputError
from v2x_sim.formats.file_io import open_bytes, translate_read_errors
from v2x_sim.formats.limits import MAX_VEHICLE_SIZE_M
from v2x_sim.formats.tables.column_roles import format_names
from v2x_sim.formats.xml_stream import iter_elements


class Dimensions(NamedTuple):
    """A vehicle's bounding box."""

    length_m: float
    width_m: float
    height_m: float


class VehicleType(NamedTuple):
    """A SUMO `<vType>`. `vehicle_class` is a key of CLASS_DIMENSIONS."""

    vehicle_class: str
    dimensions: Dimensions


# The defaults of SUMO 1.29, as TraCI reports them. A train's length includes all its carriages.
CLASS_DIMENSIONS = {
    "passenger": Dimensions(5.0, 1.8, 1.5),
    "delivery": Dimensions(6.5, 2.16, 2.86),
    "emergency": Dimensions(6.5, 2.16, 2.86),
    "truck": Dimensions(7.1, 2.4, 2.4),
    "trailer": Dimensions(16.5, 2.55, 4.0),
    "bus": Dimensions(12.0, 2.5, 3.4),
    "coach": Dimensions(14.0, 2.6, 4.0),
    "tram": Dimensions(22.0, 2.4, 3.2),
    "rail": Dimensions(135.0, 2.84, 3.75),
    "rail_urban": Dimensions(109.5, 3.0, 3.6),
    "subway": Dimensions(109.5, 3.0, 3.6),
    "rail_electric": Dimensions(200.0, 2.95, 3.89),
    "rail_fast": Dimensions(200.0, 2.95, 3.89),
    "motorcycle": Dimensions(2.2, 0.9, 1.5),
    "moped": Dimensions(2.1, 0.78, 1.7),
    "scooter": Dimensions(1.2, 0.5, 1.7),
    "bicycle": Dimensions(1.6, 0.65, 1.7),
    "pedestrian": Dimensions(0.215, 0.478, 1.719),
    "wheelchair": Dimensions(1.2, 0.72, 1.2),
    "ship": Dimensions(17.0, 4.0, 4.0),
    "container": Dimensions(6.096, 2.438, 2.591),
    "cable_car": Dimensions(2.4, 1.5, 2.2),
    "drone": Dimensions(0.5, 0.5, 1.5),
    "aircraft": Dimensions(72.7, 79.8, 1.5),
}
_PASSENGER_SIZED_CLASSES = {
    *("private", "vip", "hov", "taxi", "evehicle", "army", "authority", "custom1", "custom2"),
    *("ignoring", "public_army", "public_authority"),
}
_DEPRECATED_CLASSES = {
    "transport": "truck",
    "public_transport": "bus",
    "public_emergency": "emergency",
    "lightrail": "tram",
    "cityrail": "rail_urban",
    "rail_slow": "rail",
}
_BUILTIN_TYPE_CLASSES = {
    "DEFAULT_VEHTYPE": "passenger",
    "DEFAULT_TAXITYPE": "passenger",
    "DEFAULT_PEDTYPE": "pedestrian",
    "DEFAULT_BIKETYPE": "bicycle",
    "DEFAULT_RAILTYPE": "rail",
    "DEFAULT_CONTAINERTYPE": "container",
}
_CLASSES_BY_KEYWORD = {
    **{name: name for name in CLASS_DIMENSIONS},
    **dict.fromkeys(["lorry", "lorries", "hgv"], "truck"),
    **dict.fromkeys(["bike", "cyclist"], "bicycle"),
    **dict.fromkeys(["person", "ped"], "pedestrian"),
    **{"van": "delivery", "semitrailer": "trailer", "train": "rail", "motorbike": "motorcycle"},
}
_KEYWORD = re.compile(
    rf"(?<![a-z])({'|'.join(sorted(_CLASSES_BY_KEYWORD, key=len, reverse=True))})"
    r"(?:e?s|type)?(?![a-z])"
)
_CAR_KEYWORD = re.compile(r"(?<![a-z])(car|auto|automobile|taxi|sedan)s?(?![a-z])")
_HEADER_LINE_COUNT = 500


def find_vehicle_class(type_name: str) -> str | None:
    """Return the key of CLASS_DIMENSIONS that a type's name contains, or None.

    The last keyword has priority, since SUMO's randomTrips.py names a type `<prefix>_<class>`.
    """
    if type_name in _BUILTIN_TYPE_CLASSES:
        return _BUILTIN_TYPE_CLASSES[type_name]
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", unicodedata.normalize("NFKC", type_name))
    normalized_name = "_".join(words).lower()
    if keywords := _KEYWORD.findall(normalized_name):
        return _CLASSES_BY_KEYWORD[keywords[-1]]
    return "passenger" if _CAR_KEYWORD.search(normalized_name) else None


def get_type_id(type_name: str) -> str:
    """Strip the `@<vehicle id>` that SUMO appends when one vehicle's parameters are changed."""
    return type_name.partition("@")[0]


def read_vehicle_types(paths: Iterable[Path]) -> dict[str, VehicleType]:
    """Read the `<vType>` elements of SUMO route files and additional files.

    Returns:
        The types by id, SUMO's built-in types included. A dimension that a type omits is the
        default of its `vClass`.
    """
    types = {
        type_id: VehicleType(name, CLASS_DIMENSIONS[name])
        for type_id, name in _BUILTIN_TYPE_CLASSES.items()
    }
    for path in paths:
        for line_number, tag, attributes in iter_elements(path):
            if tag == "vType":
                type_id = attributes.get("id", "")
                types[type_id] = _parse_type(attributes, types, f"{path}, line {line_number}")
    return types


def find_route_files(output_path: Path) -> list[Path]:
    """Return the existing route files and additional files named in a SUMO output's header."""
    with translate_read_errors(output_path, "XML"), open_bytes(output_path) as stream:
        header = b"".join(islice(iter(lambda: stream.readline(1 << 16), b""), _HEADER_LINE_COUNT))
    text = header.decode(errors="replace")
    values = re.findall(r'<(?:additional|route)-files value="([^"]*)"', text)
    paths = [output_path.parent / name.strip() for value in values for name in value.split(",")]
    return [path.resolve() for path in paths if path.is_file()]


def _parse_type(
    attributes: dict[str, str], known_types: dict[str, VehicleType], location: str
) -> VehicleType:
    if (reference_id := attributes.get("refId")) is not None:
        if reference_id not in known_types:
            raise InputError(
                f"{location}: refId {reference_id!r} is undefined; list its file first in routes"
            )
        vehicle_class, dimensions = known_types[reference_id]
    else:
        default_class = _BUILTIN_TYPE_CLASSES.get(attributes.get("id", ""), "passenger")
        vehicle_class = _parse_class(attributes.get("vClass", default_class), location)
        dimensions = CLASS_DIMENSIONS[vehicle_class]
    explicit_dimensions = {
        f"{key}_m": _parse_dimension_m(key, attributes[key], location)
        for key in ("length", "width", "height")
        if key in attributes
    }
    return VehicleType(vehicle_class, dimensions._replace(**explicit_dimensions))


def _parse_class(name: str, location: str) -> str:
    name = "passenger" if name in _PASSENGER_SIZED_CLASSES else _DEPRECATED_CLASSES.get(name, name)
    if name not in CLASS_DIMENSIONS:
        raise InputError(
            f"{location}: vClass {name!r} is unknown; "
            f"use one of {format_names(list(CLASS_DIMENSIONS))}"
        )
    return name


def _parse_dimension_m(key: str, text: str, location: str) -> float:
    try:
        if 0 < (value_m := float(text)) <= MAX_VEHICLE_SIZE_M:
            return value_m
    except ValueError:
        pass
    raise InputError(
        f"{location}: {key} is {text!r}; give metres above 0 and up to {MAX_VEHICLE_SIZE_M:,}"
    )
