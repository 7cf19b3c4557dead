"""Corrupt Parquet metadata, which makes some of pyarrow's accessors abort the process."""

import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest

from v2x_sim.errors import InputError
from v2x_sim.formats.beams import read_beams
from v2x_sim.study.export import export

READ_SCRIPT = """
import sys
from v2x_sim.errors import InputError
from v2x_sim.formats.beams import read_beams
from v2x_sim.world.exported import ExportedScenario

try:
    if sys.argv[2] == "export":
        list(ExportedScenario(file=sys.argv[1]).build().iter_chunks(0, range(1)))
    else:
        read_beams(sys.argv[1])
except InputError as error:
    print(error)
"""


def write_parquet(path, layout):
    if layout == "export":
        scenario = {"kind": "arms", "slots": 3, "means": [0.1, 0.9]}
        export({"scenario": scenario, "policy": [{"name": "random"}]}, path)
    elif layout == "lists":
        pd.DataFrame({"power": [[0.1, 0.2], [0.3, 0.1]]}).to_parquet(path)
    else:
        pd.DataFrame({"b1": [-70.5, -71], "b2": [-80.5, -61]}).to_parquet(path)


@pytest.mark.parametrize("layout", ["flat", "lists", "export"])
def test_corrupt_column_metadata_raises_instead_of_aborting(tmp_path, layout):
    write_parquet(path := tmp_path / "a.parquet", layout)
    name = pq.read_metadata(path).schema.column(0).name.encode()
    # In the footer's schema, change a column from OPTIONAL to REQUIRED. Its level histogram then
    # has the wrong length.
    optional, required = (bytes([0x25, code, 0x18, len(name)]) + name for code in (2, 0))
    assert optional in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(optional, required))
    command = [sys.executable, "-c", READ_SCRIPT, path, layout]
    assert "cannot be read as" in subprocess.check_output(command, text=True)


def test_list_item_count_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("v2x_sim.formats.tables.parquet.MAX_TABLE_VALUES", 1)
    write_parquet(path := tmp_path / "a.parquet", "lists")
    with pytest.raises(InputError, match="list items in a row group"):
        read_beams(path)
