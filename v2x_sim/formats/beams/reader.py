"""Reads per-beam measurements from a wide table, a long table or DeepSense 6G."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from v2x_sim.errors import InputError
from v2x_sim.formats.beams import deepsense
from v2x_sim.formats.beams.column_detection import (
    find_list_columns,
    find_numbered_beams,
    find_value_column,
)
from v2x_sim.formats.beams.pivot import pivot_long_table
from v2x_sim.formats.beams.samples import BeamTable, RawSamples, make_beam_table
from v2x_sim.formats.beams.selection import describe_columns, select_beams
from v2x_sim.formats.options import BeamOptions
from v2x_sim.formats.tables.column_roles import (
    TIME_HEADER,
    ColumnResolver,
    describe_time_column,
    read_coordinates,
    read_times_s,
)
from v2x_sim.formats.tables.reader import read_table
from v2x_sim.formats.tables.table import SourceTable

# Regular expressions over the output of `split_header_words`.
_ID_SUFFIX = r"( (id|index|idx|no|nr|num|number|name))?"
_PASS_HEADER = (
    rf"(pass(es)?|drive|run|trip|lap|episode|trial|track){_ID_SUFFIX}|seq(uence)? (index|id)"
)
_STEP_HEADER = rf"(time ?step|time ?slot|step|slot|sample|frame|sweep|round){_ID_SUFFIX}"
_ROW_HEADER = rf"(row|index|idx|no){_ID_SUFFIX}"
_BEAM_HEADER = rf"(beam|arm|link|ssb){_ID_SUFFIX}"


def read_beams(path: str | PathLike[str], **options: object) -> BeamTable:
    """Read per-beam measurements, in the file's unit.

    Args:
        path: A table, or a DeepSense 6G scenario as a directory, zip, index CSV or power array.
        **options: The fields of `BeamOptions`. DeepSense 6G accepts only `gaps`.

    Raises:
        InputError: The file is invalid or ambiguous.
    """
    beam_options = BeamOptions.from_keywords(options)
    path = Path(path)
    if not deepsense.is_deepsense(path, beam_options):
        samples = _extract_samples(read_table(path, beam_options), beam_options)
    elif unused_options := beam_options.model_dump(exclude_defaults=True, exclude={"gaps"}):
        raise InputError(
            f"{path} is DeepSense 6G, whose layout is fixed; remove {min(unused_options)}"
        )
    else:
        samples = deepsense.read_deepsense(path)
    return make_beam_table(samples, beam_options.gaps)


def validate_sample_count(table: BeamTable) -> None:
    """Raise InputError unless some pass has two samples, between which slots are interpolated."""
    if np.diff(table.pass_starts).max() > 1:
        return
    if len(table.values) == 1:
        cause = f"the table is one row of {len(table.names):,} values"
        hint = "give each sample a row, or set transpose = true if this row is one link's series"
    else:
        cause = f"each of the {len(table.values):,} passes has one"
        hint = "check pass_column, or list the pass in ignore_columns"
    raise InputError(f"{table.locate(0, None)}: no pass has two samples, since {cause}; {hint}")


def list_input_files(path: Path, options: BeamOptions) -> list[Path]:
    """Return every file that `read_beams` opens for `path`."""
    return deepsense.list_deepsense_files(path) if deepsense.is_deepsense(path, options) else [path]


def _extract_samples(table: SourceTable, options: BeamOptions) -> RawSamples:
    resolver = ColumnResolver(table, options)
    step_column = _claim_step_column(resolver)
    time_column = resolver.claim_column("time", TIME_HEADER)
    pass_column = resolver.claim_column("pass", _PASS_HEADER)
    position_columns, in_degrees = resolver.claim_position()
    is_long = _is_long_table(resolver, options)
    beam_column = resolver.claim_column("beam", _BEAM_HEADER) if is_long else None
    if beam_column is None:
        names, value_columns, values = select_beams(resolver, options.beam_columns)
    else:
        value_columns = [find_value_column(resolver, options.value_column)]
        names, values = (table.names[value_columns[0]],), table.read_matrix(value_columns)
    if options.missing_value is not None:
        values[values == options.missing_value] = np.nan
    role_columns = {time_column, step_column, pass_column, beam_column, *(position_columns or ())}
    locate_row = replace(table, columns=[]).locate_row  # does not keep the columns in memory
    rows = RawSamples(
        table.source,
        names,
        values,
        lambda row, beam: locate_row(row, None if beam is None else value_columns[beam]),
        passes=None if pass_column is None else table.read_categories(pass_column),
        times_s=None if time_column is None else read_times_s(table, time_column, options),
        steps=None if step_column is None else table.read_numbers(step_column, is_required=True),
        notes=(
            *describe_columns(table, value_columns, role_columns),
            *describe_time_column(table, time_column, options),
        ),
    )
    if position_columns is not None:
        positions = read_coordinates(table, position_columns, in_degrees, is_required=False)
        rows = (
            rows.with_gps_positions(positions)
            if in_degrees
            else replace(rows, positions_m=positions)
        )
    if beam_column is None:
        return rows
    samples = pivot_long_table(rows, table.read_categories(beam_column))
    if len(samples.values) == len(table) and options.gaps is None and len(samples.names) > 1:
        raise InputError(
            f"{table.locate_row(0, beam_column)}: every sample has a value for only one beam, as "
            "in a log of best-beam labels; give the power of each beam in every sample, or impute "
            'the others with gaps = "lowest" or gaps = "interpolate"'
        )
    return samples


def _claim_step_column(resolver: ColumnResolver) -> int | None:
    """Claim every column that counts steps or rows, and return the first numeric one."""
    candidates = resolver.claim_all(_STEP_HEADER) + resolver.claim_all(_ROW_HEADER)
    candidates += _claim_unnamed_index(resolver) + _claim_nr_counter(resolver)
    return next(filter(resolver.table.has_numbers, candidates), None)


def _claim_unnamed_index(resolver: ColumnResolver) -> list[int]:
    """Claim the unnamed index column that pandas and R write before the named columns."""
    table = resolver.table
    first_named_column = next((column for column, name in enumerate(table.names) if name), 0)
    leading_columns = [
        column
        for column in range(first_named_column)
        if column in resolver.unclaimed and table.get_filled_mask(column).any()
    ]
    index_columns = resolver.claim_all(r"unnamed \d+")
    has_later_columns = len(table.names) > first_named_column + 1
    if len(leading_columns) == 1 and (has_later_columns or find_list_columns(resolver)):
        del resolver.unclaimed[leading_columns[0]]
        index_columns += leading_columns
    return index_columns


def _claim_nr_counter(resolver: ColumnResolver) -> list[int]:
    """Claim a column named `nr` if it counts rows. Otherwise it may be a 5G NR link."""
    table = resolver.table
    for column, name in resolver.unclaimed.items():
        if name == "nr" and table.has_numbers(column):
            values = table.read_numbers(column)
            is_successor = np.isin(np.diff(values), [0, 1]) | (values[1:] == values[0])
            if values[0] >= 0 and values[0] % 1 == 0 and is_successor.all() and np.ptp(values):
                return resolver.claim_all("nr")
    return []


def _is_long_table(resolver: ColumnResolver, options: BeamOptions) -> bool:
    if options.beam_column is not None or options.value_column is not None:
        return True
    is_wide = find_numbered_beams(resolver.table, resolver.unclaimed) or find_list_columns(resolver)
    if options.beam_columns or is_wide:
        return False
    return any(re.fullmatch(_BEAM_HEADER, name) for name in resolver.unclaimed.values())
