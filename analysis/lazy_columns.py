"""Reads stored result tables in batches, so that memory use is bounded for any study size."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from v2x_sim.array_types import FloatArray
from v2x_sim.study.results import Results, report_unreadable_file

MAX_LOADED_VALUES = 1 << 24


def read_rows(results: Results, table_name: str, **filters: Sequence[int]) -> pd.DataFrame:
    """Read the rows of a stored table that match `filters`, the allowed values by column."""
    batches = list(_iter_batches(results, table_name, filters))
    if not batches:
        return pd.DataFrame({column_name: np.zeros(0, np.int64) for column_name in filters})
    frame: pd.DataFrame = pa.Table.from_batches(batches).to_pandas()
    return frame


class LazyColumn:
    """One column of a stored table, indexed by configuration and loaded in blocks.

    Args:
        results: The stored results.
        table_name: The table, such as "runs".
        column_name: The column to read.
        access_order: The configuration indices (`cell` values), in the order of their use.
        rows_per_configuration: Determines how many configurations fit in one block.
    """

    def __init__(
        self,
        results: Results,
        table_name: str,
        column_name: str,
        access_order: Sequence[int],
        rows_per_configuration: int,
    ) -> None:
        self._results = results
        self._table_name = table_name
        self._column_name = column_name
        self._access_order = list(access_order)
        self._block_size = max(1, MAX_LOADED_VALUES // rows_per_configuration)
        self._loaded_segments: dict[int, list[FloatArray]] = {}

    def __getitem__(self, configuration_index: int) -> FloatArray:
        if configuration_index not in self._loaded_segments:
            block_index = self._access_order.index(configuration_index) // self._block_size
            start = block_index * self._block_size
            self._load_block(self._access_order[start : start + self._block_size])
        return np.concatenate(self._loaded_segments[configuration_index])

    def _load_block(self, configuration_indices: list[int]) -> None:
        self._loaded_segments = defaultdict(list)
        filters, columns = {"cell": configuration_indices}, ["cell", self._column_name]
        for batch in _iter_batches(self._results, self._table_name, filters, columns):
            indices, values = (np.array(column) for column in batch.columns)
            starts = np.flatnonzero(np.diff(indices, prepend=-1))
            for index, segment in zip(indices[starts], np.split(values, starts[1:]), strict=True):
                self._loaded_segments[int(index)].append(segment)


class LazyColumnSubset(Mapping[int, FloatArray]):
    """A mapping view of `column`, restricted to `configuration_indices` and read on access."""

    def __init__(self, column: LazyColumn, configuration_indices: Sequence[int]) -> None:
        self._column = column
        self._configuration_indices = configuration_indices

    def __getitem__(self, configuration_index: int) -> FloatArray:
        return self._column[configuration_index]

    def __iter__(self) -> Iterator[int]:
        return iter(self._configuration_indices)

    def __len__(self) -> int:
        return len(self._configuration_indices)


def _iter_batches(
    results: Results,
    table_name: str,
    filters: Mapping[str, Sequence[int]],
    columns: list[str] | None = None,
) -> Iterator[pa.RecordBatch]:
    path = results.folder / f"{table_name}.parquet"
    with report_unreadable_file(path), pq.ParquetFile(path, pre_buffer=False) as file:
        row_groups = [
            index
            for index in range(file.num_row_groups)
            if _may_match(file.metadata.row_group(index), filters)
        ]
        for batch in file.iter_batches(row_groups=row_groups, columns=columns, use_threads=False):
            masks = [np.isin(batch[name].to_numpy(), filters[name]) for name in filters]
            if (is_selected := np.all(masks, axis=0)).any():
                yield batch.filter(is_selected)


def _may_match(row_group: pq.RowGroupMetaData, filters: Mapping[str, Sequence[int]]) -> bool:
    """Return False if the stored range of a filtered column excludes all its allowed values."""
    for column in map(row_group.column, range(row_group.num_columns)):
        allowed_values = filters.get(column.path_in_schema)
        if allowed_values is not None and column.is_stats_set and column.statistics.has_min_max:
            low, high = column.statistics.min, column.statistics.max
            if not any(low <= value <= high for value in allowed_values):
                return False
    return True
