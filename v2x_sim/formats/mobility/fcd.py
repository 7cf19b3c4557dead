"""Converts SUMO's floating-car data (FCD) and emission output to tables with standard headers.

Each table has the columns `time` and `kind` ("vehicle" or "person"), and SUMO's attributes.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from v2x_sim.array_types import BoolArray
from v2x_sim.errors import InputError
from v2x_sim.formats.tables.column_roles import split_header_words
from v2x_sim.formats.tables.table import SourceTable, make_text_columns
from v2x_sim.formats.xml_stream import iter_elements

ROOT_TAGS = ("fcd-export", "emission-export")
_ATTRIBUTES = ("id", "x", "y", "z", "type", "angle", "vehicle")
_ROAD_USER_TAGS = ("vehicle", "person")
_PLAIN_HEADERS = {"time", "id", "x", "y", "angle", "pos", "lane"}  # --output.column-header plain
_XML_CHUNK_FIELD_COUNT = 30_000


def iter_xml_tables(path: Path) -> Iterator[SourceTable]:
    """Yield chunks of SUMO's XML, with a row for each vehicle or person in each time step."""
    elements = iter_elements(path)
    if (root_tag := next(elements)[1]) not in ROOT_TAGS:
        raise InputError(
            f"{path} contains <{root_tag}> and not floating-car data; "
            "write it with sumo --fcd-output"
        )
    time = ""
    line_numbers: list[int] = []
    row_major_fields: list[str | None] = []  # much faster than a list of rows
    for line_number, tag, attributes in elements:
        if tag in _ROAD_USER_TAGS:
            line_numbers.append(line_number)
            row_major_fields += time, tag
            row_major_fields += map(attributes.get, _ATTRIBUTES)
            if len(row_major_fields) > _XML_CHUNK_FIELD_COUNT:
                yield _make_table(path, line_numbers, row_major_fields)
                line_numbers, row_major_fields = [], []
        elif tag == "timestep":
            time = attributes.get("time", "")
    yield _make_table(path, line_numbers, row_major_fields)


def _make_table(
    path: Path, line_numbers: list[int], row_major_fields: list[str | None]
) -> SourceTable:
    names = ("time", "kind", *_ATTRIBUTES)
    columns = make_text_columns(row_major_fields, len(names))
    return SourceTable(
        str(path), names, columns, np.array(line_numbers), "line", has_column_numbers=False
    )


def is_sumo(table: SourceTable) -> bool:
    """Return whether the table has the headers of SUMO's tabular output."""
    names = set(map(split_header_words, table.names))
    return "timestep time" in names or names >= _PLAIN_HEADERS


def normalize_tables(tables: Iterator[SourceTable]) -> Iterator[SourceTable]:
    """Convert chunks of SUMO's own CSV or Parquet, or of the CSV that its xml2csv.py writes."""
    import pyarrow as pa

    has_lanes = False
    for table in tables:
        columns = _get_prefixed_columns(table)
        tags = [tag for tag in (*_ROAD_USER_TAGS, "container") if f"{tag} id" in columns]
        for tag in tags:
            if tag == "container" and len(tags) > 1:
                continue
            # An empty time step is a row with no id.
            rows = table.select_rows(table.get_filled_mask(columns[f"{tag} id"]))
            if len(tags) > 1:
                is_person = np.full(len(rows), tag == "person")
            else:
                # SUMO names all columns after the first object that it writes. Vehicles have a
                # lane and persons an edge, except in the mesoscopic model, where all have an edge.
                is_in_lane = _is_in_lane(
                    rows, columns.get(f"{tag} lane"), columns.get(f"{tag} edge")
                )
                has_lanes |= bool(is_in_lane.any())
                is_person = ~is_in_lane & has_lanes
            headers = {name: f"{tag} {name}" for name in _ATTRIBUTES} | {"time": "timestep time"}
            arrays = {
                name: rows.columns[columns[header]]
                for name, header in headers.items()
                if header in columns
            }
            arrays["kind"] = pa.array(_ROAD_USER_TAGS).take(is_person.astype(int))
            yield replace(
                rows, names=tuple(arrays), columns=list(arrays.values()), has_column_numbers=False
            )


def _get_prefixed_columns(table: SourceTable) -> dict[str, int]:
    """Return the column indices by "<tag> <attribute>", adding the tag to plain headers."""
    columns = {split_header_words(name): column for column, name in enumerate(table.names)}
    if "timestep time" in columns:
        return columns
    vehicle_columns = {f"vehicle {name}": column for name, column in columns.items()}
    return vehicle_columns | {"timestep time": columns["time"]}


def _is_in_lane(rows: SourceTable, lane_column: int | None, edge_column: int | None) -> BoolArray:
    if lane_column is not None:
        return rows.get_filled_mask(lane_column)
    return np.ones(len(rows), bool) if edge_column is None else ~rows.get_filled_mask(edge_column)
