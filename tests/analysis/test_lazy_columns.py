from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from v2x_sim.analysis.lazy_columns import read_rows


@pytest.mark.parametrize("has_statistics", [True, False])
@pytest.mark.parametrize("indices", [[1], [0, 4], [2, 3], [9], []])
def test_matching_rows_are_read_from_every_row_group(tmp_path, has_statistics, indices):
    stored_indices = [0, 0, 1, 1, 2, 2, 4, 3, 0]
    pq.write_table(
        pa.table({"cell": stored_indices}),
        tmp_path / "runs.parquet",
        row_group_size=3,
        write_statistics=has_statistics,
    )
    rows = read_rows(SimpleNamespace(folder=tmp_path), "runs", cell=indices)
    assert rows["cell"].tolist() == [index for index in stored_indices if index in indices]
