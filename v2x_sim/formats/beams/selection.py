"""Reads the names and values of a wide table's beams, from explicit or detected columns."""

from typing import NamedTuple

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.column_detection import detect_beam_columns, find_numbered_columns
from v2x_sim.formats.beams.validation import reject_label_columns, reject_labels
from v2x_sim.formats.options import Column
from v2x_sim.formats.tables.column_roles import ColumnResolver, format_names
from v2x_sim.formats.tables.lists import parse_list_column
from v2x_sim.formats.tables.table import SourceTable


class BeamSelection(NamedTuple):
    """The beams of a table."""

    names: tuple[str, ...]
    column_indices: list[int]
    """For each beam, the column that holds it. The beams of a list column share one."""
    values: FloatArray
    """Shape (row, beam), with NaN for an empty field."""


def select_beams(
    resolver: ColumnResolver, beam_columns: list[Column] | str | None
) -> BeamSelection:
    """Read at least one beam from the columns that no role has claimed.

    Args:
        resolver: The table, with its other roles already claimed.
        beam_columns: The option of that name. If it is None, the beams are detected and validated.
    """
    table = resolver.table
    if isinstance(beam_columns, list):
        columns = [resolver.get_index(column) for column in beam_columns]
    else:
        columns = (
            list(resolver.unclaimed) if beam_columns == "rest" else detect_beam_columns(resolver)
        )
    if not columns:
        reject_label_columns(table, ", and list them in beam_columns")
        raise InputError(
            f"{table.source} has no columns of beams among {format_names(list(table.names))}; give "
            "each beam a column of numbers without units, or each row a list of numbers in one "
            "field, and name those columns in beam_columns"
        )
    if len(columns) == 1 and _is_list_column(table, columns[0]):
        values = parse_list_column(table, columns[0])
        names = tuple(str(number) for number in range(1, values.shape[1] + 1))
        columns *= len(names)
    else:
        values = table.read_matrix(columns)
        names = tuple(
            table.names[column] or str(number) for number, column in enumerate(columns, 1)
        )
    if beam_columns is None:
        reject_labels(table, columns, values)
    return BeamSelection(names, columns, values)


def describe_columns(
    table: SourceTable, columns: list[int], role_columns: set[int | None]
) -> list[str]:
    """Return the table's notes, and notes on the beam `columns` and the unused ones."""
    notes = list(table.notes)
    names = {column: table.names[column] for column in columns}
    if len(names) < len(columns):
        notes.append(
            f"The lists in {table.describe_column(columns[0])} were read as {len(columns):,} beams."
        )
    elif len(names) > 1 and any(names.values()) and len(find_numbered_columns(names)) < len(names):
        notes.append(f"These columns were read as beams: {format_names(list(names.values()))}.")
    if unused_columns := sorted(set(range(len(table.names))) - role_columns - set(columns)):
        headers = [
            table.names[column] or table.describe_column(column) for column in unused_columns
        ]
        notes.append(f"These columns were not used: {format_names(headers)}.")
    return notes


def _is_list_column(table: SourceTable, column: int) -> bool:
    return table.has_lists(column) or not (table.has_numbers(column) or table.is_blank(column))
