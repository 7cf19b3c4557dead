"""Reads a DeepSense 6G scenario, as downloaded from its website or as Morais et al.'s arrays.

A download has an index CSV whose rows name one text file for each modality. The arrays have one
`.npy` file for each modality. A modality is a column of the index, such as `unit2_loc`.
"""

import posixpath
import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from v2x_sim.array_types import FloatArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.samples import RawSamples
from v2x_sim.formats.file_io import (
    FilePath,
    get_format_suffix,
    reject_lfs_pointer_content,
    translate_read_errors,
)
from v2x_sim.formats.limits import check_count, check_shape
from v2x_sim.formats.options import TableOptions
from v2x_sim.formats.projection import LocalTangentPlane
from v2x_sim.formats.tables.arrays import read_npy
from v2x_sim.formats.tables.column_roles import format_names
from v2x_sim.formats.tables.reader import read_chunks, read_table
from v2x_sim.formats.tables.table import CategoricalColumn, SourceTable

LICENCE = "DeepSense 6G is licensed CC BY-NC-SA 4.0: no commercial use, and share alike."
CITATION = "Cite Alkhateeb et al., IEEE Communications Magazine, 2023."
ARRAYS_CITATION = "For these arrays, also cite Morais et al., IEEE ICC, 2023."
_BEAM_ORDER_NOTE = "The authors' arrays list the beams in the reverse of the download's order."

_POWER_MODALITY = "unit1_pwr_60ghz"
POWER_ARRAY_NAME = re.compile(rf"scenario\d+_{_POWER_MODALITY}_\d+-\d+\.npy")
_INDEX_PATH = re.compile(r"(^|/)scenario\d+(_dev)?\.csv$", re.IGNORECASE)
_TIMESTAMP = re.compile(r"\W*(\d\d)-(\d\d)-(\d\d)-(\d{1,3})\W*")
_MAX_SAMPLE_FILE_BYTES = 1 << 19


def is_deepsense(path: Path, options: TableOptions) -> bool:
    """Return whether `path` is a directory, a zip file, a power array or an index CSV."""
    suffix = get_format_suffix(path)
    if path.is_dir() or suffix == ".zip" or POWER_ARRAY_NAME.fullmatch(path.name):
        return True
    table = next(read_chunks(path, options), None) if suffix == ".csv" else None
    return table is not None and any(
        name.lower().startswith("unit1_pwr")
        and table.get_filled_mask(column).any()
        and not (table.has_numbers(column) or table.has_lists(column))
        for column, name in enumerate(table.names)
    )


def read_deepsense(path: Path) -> RawSamples:
    """Read the linear powers, passes, positions and any timestamps of one scenario."""
    with translate_read_errors(path, "DeepSense 6G"):
        file = _find_main_file(path)
        if POWER_ARRAY_NAME.fullmatch(file.name):
            return _read_arrays(file)
        if get_format_suffix(file) != ".zip":
            return _read_download(read_table(file, TableOptions()), file.parent)
        with zipfile.ZipFile(path) as archive:
            prefix, slash, name = _select_main_file(path, archive.namelist()).rpartition("/")
            directory = zipfile.Path(archive, prefix + slash)
            return _read_download(read_table(directory / name, TableOptions()), directory)


def list_deepsense_files(path: Path) -> list[Path]:
    """Return the files that `read_deepsense` opens, which excludes images and point clouds."""
    file = _find_main_file(path)
    if get_format_suffix(file) == ".zip":
        return [file]
    if POWER_ARRAY_NAME.fullmatch(file.name):
        return list(_find_array_files(file).values())
    index = read_table(file, TableOptions())
    columns = _get_index_columns(index)
    modalities = _POWER_MODALITY, *_select_gps_modalities(columns)
    names = [name for modality in modalities for name in index.read_texts(columns[modality])]
    return [file, *(file.parent / _normalize_path(name) for name in dict.fromkeys(names))]


def _find_main_file(path: Path) -> Path:
    """Return the index CSV or the power array within a directory, or else `path` itself."""
    if not path.is_dir():
        return path
    files = [file for pattern in ("*", "*/*", "*/*/*.csv") for file in path.glob(pattern)]
    return path / _select_main_file(path, [file.relative_to(path).as_posix() for file in files])


def _select_main_file(path: Path, names: list[str]) -> str:
    """Select among the relative POSIX paths in the directory or zip file `path`."""
    names = [name for name in names if not posixpath.basename(name).startswith(".")]
    csv_names = [name for name in names if name.lower().endswith(".csv")]
    index_names = list(filter(_INDEX_PATH.search, csv_names))
    array_names = [name for name in names if POWER_ARRAY_NAME.fullmatch(posixpath.basename(name))]
    candidates = sorted(index_names or (array_names if path.is_dir() else []) or csv_names)
    if len(candidates) != 1:
        raise InputError(
            f"{path} does not contain exactly one DeepSense 6G scenario (found: "
            f"{format_names(candidates) or 'none'}); give the file's path, after extracting any zip"
        )
    return candidates[0]


def _select_gps_modalities(modalities: Collection[str]) -> tuple[str, ...]:
    """Return the vehicle's and the base station's position modalities, if both exist."""
    vehicle = "unit2_loc_cal" if "unit2_loc_cal" in modalities else "unit2_loc"
    return (vehicle, "unit1_loc") if vehicle in modalities and "unit1_loc" in modalities else ()


def _get_index_columns(index: SourceTable) -> dict[str, int]:
    """Return the column indices by lowercase header, after checking the required ones."""
    columns = {name.lower(): column for column, name in enumerate(index.names)}
    if not {"seq_index", _POWER_MODALITY} <= columns.keys():
        raise InputError(
            f"{index.source} lacks seq_index or {_POWER_MODALITY}, so it contains no DeepSense 6G "
            "drives. The website's task downloads are shuffled: download the scenario itself. "
            "For any other table, give the path of the file and not of its directory or zip"
        )
    return columns


def _read_download(index: SourceTable, directory: FilePath) -> RawSamples:
    """Read the samples that `index` lists. Its beam labels are unreliable, and are ignored."""
    columns = _get_index_columns(index)
    powers = _read_sample_files(index, columns[_POWER_MODALITY], directory)
    passes = index.read_categories(columns["seq_index"])
    file_names = index.read_texts(columns[_POWER_MODALITY])

    def locate_sample(row: int, beam_index: int | None) -> str:
        suffix = "" if beam_index is None else f", value {beam_index + 1} of {file_names[row]}"
        return index.locate_row(row) + suffix

    time_column = next((columns[name] for name in columns if name.startswith("time_stamp")), None)
    times_s = None if time_column is None else _parse_times_s(index.read_texts(time_column), passes)
    step_column = columns.get("index")
    samples = RawSamples(
        index.source,
        _make_beam_names(powers),
        powers,
        locate_sample,
        passes=passes,
        times_s=times_s,
        steps=None if step_column is None else index.read_numbers(step_column, is_required=True),
        notes=(LICENCE, CITATION),
        citations=("alkhateeb2023",),
    )
    if time_column is not None and times_s is None:
        samples = samples.with_note(
            "The timestamps were not used: they are invalid or do not increase."
        )
    gps_arrays = {
        modality: _read_sample_files(index, columns[modality], directory)
        for modality in _select_gps_modalities(columns)
    }
    return _add_positions(samples, gps_arrays)


def _read_sample_files(index: SourceTable, column: int, directory: FilePath) -> FloatArray:
    """Return shape (row, value): the numbers in the text file that each row of `column` names."""
    rows: list[FloatArray] = []
    for row, name in enumerate(index.read_texts(column)):
        location = f"{index.locate_row(row, column)}: {name!r}"
        with (
            translate_read_errors(location, "a list of numbers"),
            _resolve_sample_path(directory, name, location).open("rb") as stream,
        ):
            content = stream.read(_MAX_SAMPLE_FILE_BYTES + 1)
            reject_lfs_pointer_content(content, location)
            check_count(location, len(content), _MAX_SAMPLE_FILE_BYTES, "bytes", "check the path")
            rows.append(np.array(content.decode("utf-8-sig").split(), np.float64))
        if not 0 < len(rows[-1]) == len(rows[0]) or np.isinf(rows[-1]).any():
            raise InputError(
                f"{location} has {np.isfinite(rows[-1]).sum()} finite values, and the first file "
                f"has {len(rows[0])}; download it again, or delete this row"
            )
        check_shape(index.source, len(index), len(rows[0]))
    return np.array(rows)


def _normalize_path(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _resolve_sample_path(directory: FilePath, name: str, location: str) -> FilePath:
    """Return `directory / name`. Raises InputError if it is missing or outside `directory`."""
    relative_path = _normalize_path(name)
    is_outside = relative_path.startswith("/") or relative_path.split("/")[0] == ".."
    if not is_outside and isinstance(directory, Path):  # a symlink can also point outside
        is_outside = not (directory / relative_path).resolve().is_relative_to(directory.resolve())
    if is_outside:
        raise InputError(
            f"{location} is outside the index's directory; make the path relative to it"
        )
    if not (directory / relative_path).is_file():
        raise InputError(
            f"{location} is missing; download that modality into the index's directory"
        )
    return directory / relative_path


def _parse_times_s(timestamps: list[str], passes: CategoricalColumn) -> FloatArray | None:
    """Parse `['16-45-05-799']`. Returns None unless all are valid and increase within each pass."""
    matches = [match for timestamp in timestamps if (match := _TIMESTAMP.fullmatch(timestamp))]
    if len(matches) < len(timestamps):
        return None
    components = np.array([match.groups() for match in matches], np.float64)
    times_s = np.unwrap(components @ [3600, 60, 1, 1e-3], period=86_400)  # may cross midnight
    is_same_pass = np.diff(passes.codes) == 0
    return times_s if (np.diff(times_s)[is_same_pass] > 0).all() else None


def _find_array_files(power_path: Path) -> dict[str, Path]:
    """Return the paths of the arrays to read, by modality."""
    paths = {
        modality: power_path.with_name(power_path.name.replace(_POWER_MODALITY, modality))
        for modality in (_POWER_MODALITY, "seq_index", "unit1_loc", "unit2_loc", "unit2_loc_cal")
    }
    existing_modalities = [modality for modality, path in paths.items() if path.exists()]
    if "seq_index" not in existing_modalities:
        raise InputError(f"{paths['seq_index']} is missing; fetch it, since it marks the passes")
    modalities = _POWER_MODALITY, "seq_index", *_select_gps_modalities(existing_modalities)
    return {modality: paths[modality] for modality in modalities}


def _read_arrays(power_path: Path) -> RawSamples:
    """Read a scenario's power array, and the other arrays in its directory."""
    powers = _load_array(power_path)
    paths = _find_array_files(power_path)
    if powers.ndim != 2:
        raise InputError(
            f"{power_path} has shape {powers.shape}, not (sample, beam); fetch it again"
        )
    sample_count = len(powers)
    pass_numbers = _load_array(paths["seq_index"], sample_count).reshape(sample_count, -1)[:, 0]

    def locate_sample(row: int, beam_index: int | None) -> str:
        suffix = "" if beam_index is None else f", column {beam_index + 1}"
        return f"{power_path}, row {row + 1}{suffix}"

    samples = RawSamples(
        str(power_path),
        _make_beam_names(powers),
        powers,
        locate_sample,
        passes=CategoricalColumn.from_texts(f"{number:.15g}" for number in pass_numbers),
        notes=(LICENCE, CITATION, ARRAYS_CITATION, _BEAM_ORDER_NOTE),
        citations=("alkhateeb2023", "morais2023"),
    )
    gps_arrays = {
        modality: _load_array(paths[modality], sample_count)
        for modality in _select_gps_modalities(paths)
    }
    return _add_positions(samples, gps_arrays)


def _load_array(path: Path, expected_row_count: int | None = None) -> FloatArray:
    with translate_read_errors(path, "NumPy data"), path.open("rb") as stream:
        array = read_npy(stream, path).astype(np.float64, casting="same_kind")
    has_wrong_length = expected_row_count and array.shape[:1] != (expected_row_count,)
    if np.isinf(array).any() or not array.size or has_wrong_length:
        raise InputError(f"{path} does not have finite values for each sample; fetch it again")
    return array


def _make_beam_names(powers: FloatArray) -> tuple[str, ...]:
    return tuple(str(beam_index + 1) for beam_index in range(powers.shape[1]))


def _add_positions(samples: RawSamples, gps_arrays: dict[str, FloatArray]) -> RawSamples:
    """Add the vehicle's positions, relative to the base station.

    Args:
        samples: The samples.
        gps_arrays: For each of `_select_gps_modalities`, shape (sample, (latitude, longitude)).
    """
    if not gps_arrays:
        return samples
    for modality, array in gps_arrays.items():
        if array.shape[1:] != (2,) or (abs(array) > (90, 180)).any():
            raise InputError(
                f"{samples.source}: {modality} is not a latitude and a longitude; download it again"
            )
    vehicle_deg, base_station_deg = gps_arrays.values()
    calibration = "calibrated" if "unit2_loc_cal" in gps_arrays else "uncalibrated"
    note = f"Positions come from {calibration} GPS, with the base station as origin."
    origin = LocalTangentPlane(*base_station_deg[0])
    return samples.with_note(note).with_gps_positions(vehicle_deg[:, ::-1], origin)
