"""Reads a measured antenna pattern: each beam's gain against azimuth."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.imputation import fill_gaps
from v2x_sim.formats.beams.samples import validate_beam_names
from v2x_sim.formats.file_io import get_format_suffix, reject_lfs_pointer
from v2x_sim.formats.limits import check_shape
from v2x_sim.formats.options import PatternOptions, TableOptions
from v2x_sim.formats.pattern_table import ANGLE_HEADER, AzimuthCut, read_azimuth_cut
from v2x_sim.formats.tables.column_roles import format_names, split_header_words
from v2x_sim.formats.tables.reader import BINARY_READERS, read_chunks
from v2x_sim.formats.units import convert_levels

PatternSource = str | PathLike[str] | Sequence[str | PathLike[str]]
"""One table, or a directory or a list of tables with one beam in each."""

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", *BINARY_READERS}
_NON_DATA_FILE = re.compile(r"[.~]|readme|licen[cs]e", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Pattern:
    """The gains of one or more beams over azimuth. `notes` states what was imputed or skipped."""

    names: tuple[str, ...]
    angles_deg: FloatArray
    """Shape (angle,), from boresight in the file's direction, increasing within [-180, 180]."""
    gains_db: FloatArray
    """Shape (angle, beam), all finite."""
    notes: tuple[str, ...]


def read_pattern(path: PatternSource, **options: object) -> Pattern:
    """Read an antenna pattern with a row for each azimuth.

    Args:
        path: A table with a column for each beam, or a directory or list with a file for each.
        **options: The fields of `PatternOptions`. `unit` is required.
    """
    pattern_options = PatternOptions.from_keywords(options)
    return _load_pattern(path, pattern_options, pattern_options.unit)


def read_raw_pattern(path: PatternSource, **options: object) -> Pattern:
    """Like `read_pattern`, but `unit` is optional and `gains_db` keeps the file's unit."""
    pattern_options = PatternOptions.from_keywords({"unit": "db", **options})
    return _load_pattern(path, pattern_options, None)


def list_pattern_files(path: PatternSource, file_glob: str | None = None) -> list[Path]:
    """Return the files that `read_pattern` opens. A directory's are sorted by their numbers."""
    if not isinstance(path, str | PathLike):
        files = [Path(file) for file in path]
    elif not Path(path).is_dir():
        files = [Path(path)]
    else:
        files = [
            file
            for file in Path(path).glob(file_glob or "*")
            if file.is_file()
            and not _NON_DATA_FILE.match(file.name)
            and (file_glob or get_format_suffix(file) in _TABLE_SUFFIXES)
        ]
        return sorted(
            files, key=lambda file: re.sub(r"\d+", lambda match: match[0].zfill(20), file.name)
        )
    if file_glob:
        raise InputError(f"file_glob ({file_glob!r}) needs a directory, but got {path}; remove it")
    return files


def is_pattern_directory(path: Path, options: Mapping[str, object]) -> bool:
    """Return whether `path` is a directory of beam files, by `options` or its first header."""
    if not path.is_dir():
        return False
    if options.keys() & {"file_glob", "angle_column"}:
        return True
    table_options = TableOptions.from_keywords(
        {key: options[key] for key in options.keys() & TableOptions.model_fields}
    )
    for file in list_pattern_files(path)[:1]:
        reject_lfs_pointer(file)
        with suppress(InputError):  # the selected reader reports the error later
            headers = [
                name
                for table in islice(read_chunks(file, table_options), 1)
                for name in table.names
            ]
            return any(re.fullmatch(ANGLE_HEADER, split_header_words(name)) for name in headers)
    return False


def _load_pattern(path: PatternSource, options: PatternOptions, unit: str | None) -> Pattern:
    files = list_pattern_files(path, options.file_glob)
    if not files:
        raise InputError(f"{path} contains no table of a beam; check the path and file_glob")
    if isinstance(path, str | PathLike) and not Path(path).is_dir():
        cut = read_azimuth_cut(files[0], options)
    else:
        cut = _merge_cuts(files, [read_azimuth_cut(file, options) for file in files])
    source = format_names(list(map(str, files)), 1)
    validate_beam_names(source, cut.names)

    is_measured = ~np.isnan(cut.values)
    rows = np.flatnonzero(is_measured.any(axis=1))
    if len(rows) < 2:
        raise InputError(f"{source} has values at fewer than two angles; give a row for each angle")
    notes = list(cut.notes)
    if omitted_angles := [f"{angle:g}°" for angle in np.delete(cut.angles_deg, rows)]:
        notes.append(
            f"Angles with no value for any beam were left out: {format_names(omitted_angles, 6)}."
        )

    def locate_value(row: int, beam_index: int | None) -> str:
        return cut.locate(int(rows[row]), beam_index)

    angles_deg = cut.angles_deg[rows]
    values = cut.values[rows]
    is_measured = is_measured[rows]
    if not is_measured.all():
        pass_starts = np.array([0, len(rows)])
        notes.append(
            fill_gaps(values, angles_deg, pass_starts, options.gaps, locate_value, "over the angle")
        )
    if unit is not None:
        values = convert_levels(values, is_measured, unit, cut.headers, locate_value)
    coverage = f"{len(rows):,} angles from {angles_deg[0]:g}° to {angles_deg[-1]:g}°"
    return Pattern(cut.names, angles_deg, values, (*notes, f"The pattern has {coverage}."))


def _merge_cuts(files: list[Path], cuts: list[AzimuthCut]) -> AzimuthCut:
    """Resample one beam from each file onto the union of their angles."""
    for file, cut in zip(files, cuts, strict=True):
        if len(cut.names) > 1:
            raise InputError(
                f"{file} has {len(cut.names):,} beams ({format_names(list(cut.names), 4)}), but "
                "each of several files must have one; select its column with beam_columns, or the "
                "files with file_glob"
            )
    angles_deg = np.unique(np.concatenate([cut.angles_deg for cut in cuts]))
    check_shape(files[0].parent, len(angles_deg), len(cuts))
    beam_values = [
        np.interp(angles_deg, cut.angles_deg, cut.values[:, 0], np.nan, np.nan) for cut in cuts
    ]
    names = tuple(Path(file.name.removesuffix(".gz")).stem for file in files)
    notes = [f"One beam was read from each of {len(files):,} files."]
    notes += dict.fromkeys(note for cut in cuts for note in cut.notes)
    if any(len(cut.angles_deg) < len(angles_deg) for cut in cuts):
        notes.append("The files' angles differ, so each beam was interpolated at the others'.")

    def locate_value(row: int, beam_index: int | None) -> str:
        cut = cuts[beam_index or 0]
        nearest_row = int(abs(cut.angles_deg - angles_deg[row]).argmin())
        return cut.locate(nearest_row, None if beam_index is None else 0)

    headers = tuple(cut.headers[0] for cut in cuts)
    return AzimuthCut(
        names, headers, angles_deg, np.column_stack(beam_values), tuple(notes), locate_value
    )
