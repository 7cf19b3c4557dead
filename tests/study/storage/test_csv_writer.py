import csv
import io

import numpy as np
import pandas as pd
import pytest

from v2x_sim.study.storage.csv_writer import write_csv, write_frame_csv

HEADER = ["=text", "number", "mixed"]
ROWS = [
    ["=1+1", -0.1, 1],
    [' -a,"b"', np.nan, True],
    ["é\r\n", 1e-300, [1, 2]],
    [None, np.inf, "@x"],
    ["=1+1", -0.1, None],
]
EXPECTED_ROWS = [
    ["'=text", "number", "mixed"],
    ["'=1+1", -0.1, 1],
    ['\' -a,"b"', None, True],
    ["é\r\n", 1e-300, [1, 2]],
    [None, np.inf, "'@x"],
    ["'=1+1", -0.1, None],
]


@pytest.mark.parametrize("column_count", [1, 3])
def test_rows_and_frames_match_the_csv_module(tmp_path, column_count):
    expected = io.StringIO()
    csv.writer(expected).writerows(row[:column_count] for row in EXPECTED_ROWS)
    header, rows = HEADER[:column_count], [row[:column_count] for row in ROWS]
    write_csv(tmp_path / "rows.csv", header, rows)
    write_frame_csv(tmp_path / "frame.csv", pd.DataFrame(rows, columns=header))
    for name in "rows.csv", "frame.csv":
        assert (tmp_path / name).read_bytes().decode() == expected.getvalue()
