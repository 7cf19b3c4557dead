"""Detects a trajectory file's format, and opens it as a stream of tables."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

from v2x_sim.formats.file_io import get_format_suffix, iter_text_blocks
from v2x_sim.formats.mobility import fcd, gpx, ns2
from v2x_sim.formats.options import MobilityOptions
from v2x_sim.formats.tables.column_roles import split_header_words
from v2x_sim.formats.tables.reader import BINARY_READERS, UNSUPPORTED_SUFFIXES, read_chunks
from v2x_sim.formats.tables.table import SourceTable
from v2x_sim.formats.xml_stream import iter_elements

Syntax = Literal["xml", "ns-2", "table"]

_SIGNATURE_CHARACTER_COUNT = 1 << 16
_HIGHD_HEADERS = {"frame", "id", "x", "y", "width", "height", "xvelocity", "yvelocity"}


class Source(NamedTuple):
    """An open trajectory file."""

    format_name: Literal["SUMO", "GPX", "ns-2", "highD", "table"]
    tables: Iterator[SourceTable]
    options: MobilityOptions
    """The user's options, with the format's conventions as defaults."""
    notes: tuple[str, ...] = ()
    is_time_ordered: bool = False
    sample_period_s: float | None = None
    """The longest interval between a vehicle's samples, where the format has no missing samples."""


def detect_syntax(path: Path) -> Syntax:
    """Return the syntax, from the extension or else the content. ns-2 has no fixed extension."""
    extension = get_format_suffix(path)
    if extension in (".xml", ".gpx"):
        return "xml"
    if extension in {".csv", ".zip", *BINARY_READERS, *UNSUPPORTED_SUFFIXES} or not path.is_file():
        return "table"
    head = next(iter_text_blocks(path), "")[:_SIGNATURE_CHARACTER_COUNT]
    if head.startswith("<?xml"):
        return "xml"
    return "ns-2" if ns2.SIGNATURE.search(head) else "table"


def get_root_tag(path: Path) -> str:
    """Return the tag of an XML file's root element, without a namespace prefix."""
    return next(iter_elements(path))[1].rpartition(":")[2]


def open_source(path: Path, options: MobilityOptions) -> Source:
    """Detect the format of `path`, and open it with that format's default options."""
    match detect_syntax(path):
        case "xml" if get_root_tag(path) == "gpx":
            return _open_gpx(path, options)
        case "xml":
            options = _apply_defaults(options, reference="front")
            return Source("SUMO", fcd.iter_xml_tables(path), options, is_time_ordered=True)
        case "ns-2":
            return _open_ns2(path, options)
        case "table":
            return _open_table(path, options)


def _open_gpx(path: Path, options: MobilityOptions) -> Source:
    tables = gpx.iter_gpx_tables(path)
    first_table = next(tables)
    # Only SUMO's traceExporter.py writes times as seconds, and it may write metres as lon and lat.
    is_sumo_export = first_table.has_numbers(first_table.names.index("time"))
    defaults = {"reference": "front"} if is_sumo_export else {"coordinates": "degrees"}
    return Source("GPX", chain([first_table], tables), _apply_defaults(options, **defaults))


def _open_ns2(path: Path, options: MobilityOptions) -> Source:
    trace = ns2.Ns2Trace(path)
    if trace.is_sumo_export:
        options = _apply_defaults(options, reference="front")
        note = "As in SUMO's ns-2 export, each node exists from its first command to its last."
    else:
        note = "Every ns-2 node exists from time 0 until the last node stops."
    options = _apply_defaults(options, coordinates="metres", length_unit="m")
    tables = trace.iter_tables()
    return Source("ns-2", tables, options, (note,), sample_period_s=ns2.SAMPLE_PERIOD_S)


def _open_table(path: Path, options: MobilityOptions) -> Source:
    tables = read_chunks(path, options)
    if (first_table := next(tables, None)) is None:
        return Source("table", tables, options)
    tables = chain([first_table], tables)
    if fcd.is_sumo(first_table):
        return Source(
            "SUMO", fcd.normalize_tables(tables), _apply_defaults(options, reference="front")
        )
    headers = {split_header_words(name).replace(" ", "") for name in first_table.names}
    if headers >= _HIGHD_HEADERS and "length" not in headers:
        options = _apply_defaults(
            options,
            reference="corner",
            length_column="width",
            width_column="height",
            length_unit="m",
            coordinates="metres",
        )
        note = (
            "The columns are highD's: width and height are a vehicle's length and width, "
            f"and x and y mark its {options.reference}."
        )
        return Source("highD", tables, options, (note,))
    return Source("table", tables, options)


def _apply_defaults(options: MobilityOptions, **defaults: str) -> MobilityOptions:
    unset = {key: value for key, value in defaults.items() if getattr(options, key) is None}
    return options.model_copy(update=unset)
