"""Selects the reader for a tabular file by its extension."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from v2x_sim.errors import InputError
from v2x_sim.formats.file_io import FilePath, get_format_suffix, reject_lfs_pointer
from v2x_sim.formats.limits import check_shape
from v2x_sim.formats.options import TableOptions
from v2x_sim.formats.tables.arrays import iter_array_tables
from v2x_sim.formats.tables.delimited import iter_text_tables
from v2x_sim.formats.tables.excel import iter_excel_tables
from v2x_sim.formats.tables.parquet import iter_parquet_tables
from v2x_sim.formats.tables.table import SourceTable

BINARY_READERS = {
    ".xlsx": iter_excel_tables,
    ".xlsm": iter_excel_tables,
    ".parquet": iter_parquet_tables,
    ".pq": iter_parquet_tables,
    ".npy": iter_array_tables,
    ".npz": iter_array_tables,
    ".mat": iter_array_tables,
}
UNSUPPORTED_SUFFIXES = {
    ".xls",
    ".xlsb",
    ".ods",
    ".json",
    ".h5",
    ".hdf5",
    ".pkl",
    ".pickle",
    ".p",
    ".pt",
}


def read_chunks(path: FilePath, options: TableOptions) -> Iterator[SourceTable]:
    """Stream the table in chunks of rows. An unknown extension is read as delimited text."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    suffix = get_format_suffix(path)
    if suffix in UNSUPPORTED_SUFFIXES:
        reject_lfs_pointer(path)
        raise InputError(f"{path}: {suffix} files are not supported; save it as CSV or .xlsx")
    if options.transpose and BINARY_READERS.get(suffix) is iter_parquet_tables:
        raise InputError(f"{path}: transpose is not supported for Parquet; remove it")
    if isinstance(path, Path) and suffix in BINARY_READERS:
        return BINARY_READERS[suffix](path, options)
    return iter_text_tables(path, options)


def read_table(path: FilePath, options: TableOptions) -> SourceTable:
    """Read the entire table into memory. It has at least one row and one column."""
    from pyarrow import chunked_array

    chunks = []
    row_count = 0
    for chunk in read_chunks(path, options):
        row_count += len(chunk)
        check_shape(path, row_count, len(chunk.names))
        chunks.append(chunk)
    if not row_count or not chunks[0].names:
        raise InputError(f"{path} contains no data; check that it was saved completely")
    arrays_by_column = zip(*(chunk.columns for chunk in chunks), strict=True)
    return replace(
        chunks[-1],
        columns=[chunked_array(arrays) for arrays in arrays_by_column],
        line_numbers=np.concatenate([chunk.line_numbers for chunk in chunks]),
    )
