"""Tables in gzip, Excel, Parquet, NumPy and MATLAB files."""

import gzip

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from v2x_sim.errors import InputError
from v2x_sim.formats.beams import read_beams

VALUES = [[-70.5, -81.25, -66.0], [-71.5, -79.0, -68.75], [-69.25, -80.5, -67.5]]
FRAME = pd.DataFrame(VALUES, columns=["b1", "b2", "b3"]).assign(time_s=[0, 0.5, 2])
VARIABLES = {"power": np.array(VALUES), "time_s": FRAME.time_s.to_numpy(), "carrier": 60.0}
WRITERS = {
    "csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.to_csv().encode())),
    "xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "parquet": lambda path: FRAME.set_axis([7, 8, 20]).to_parquet(path),
    "long.parquet": lambda path: FRAME.melt("time_s", var_name="beam").to_parquet(path),
    "timedelta.parquet": lambda path: FRAME.assign(
        time_s=pd.to_timedelta(FRAME.time_s, "s")
    ).to_parquet(path),
    "npy": lambda path: np.save(path, FRAME.to_records(index=False)),
    "npz": lambda path: np.savez_compressed(path, **VARIABLES),
    "mat": lambda path: savemat(path, VARIABLES | {"remark": "text"}),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_binary_formats_give_the_same_table(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"drive.{suffix}")
    table = read_beams(path)
    assert table.values.tolist() == VALUES
    assert table.times_s.tolist() == [0, 0.5, 2]


def test_multiple_sheets_or_variables_require_a_selection(tmp_path):
    with pd.ExcelWriter(workbook_path := tmp_path / "book.xlsx") as writer:
        FRAME.to_excel(writer, sheet_name="one")
        (FRAME * 2).to_excel(writer, sheet_name="two")
    savemat(matlab_path := tmp_path / "both.mat", {"a": np.eye(2), "b": np.transpose(VALUES)})
    with pytest.raises(InputError, match="sheets one, two"):
        read_beams(workbook_path)
    with pytest.raises(InputError, match=r"a \(2, 2\), b \(3, 3\)"):
        read_beams(matlab_path)
    assert read_beams(workbook_path, sheet="two").values[0, 0] == -141
    assert read_beams(matlab_path, variable="b", transpose=True).values.tolist() == VALUES
