"""Property tests: for any input, each reader returns a valid result or raises InputError."""

import gzip
import io
import tomllib
import zipfile
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from v2x_sim.analysis.inspection import inspect_file
from v2x_sim.errors import InputError
from v2x_sim.formats.beams import read_beams
from v2x_sim.formats.buildings import read_buildings
from v2x_sim.formats.mobility import read_mobility
from v2x_sim.formats.pattern import read_pattern

seeded_settings = partial(
    settings,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

HEADERS = [
    "b1,b2,b3",
    "pass,time,b1,b2",
    "step,lat,lon,left",
    "time,beam,value",
    "time,id,x,y,heading",
    "timestep_time,vehicle_id,vehicle_x,vehicle_y,vehicle_lane",
    "angle,b1,b2",
    "index,unit1_pwr_60ghz,seq_index",
    ",0,1",
    "",
]
MALFORMED_FIELDS = [
    "",
    " ",
    "nan",
    "inf",
    "1e308",
    "1e-320",
    "1,5",
    '"',
    "#",
    "x",
    "é",
    "\0",
    "1:02:03",
    "Total",
]
FIELDS = st.one_of(
    *[st.integers(-3, 40).map(str)] * 4,
    st.floats(-99, 99).map(str),
    st.sampled_from(MALFORMED_FIELDS),
)
FRAME = pd.DataFrame({"time": [0, 1, 2], "b1": [-70.5, -71, -60], "b2": [-80.5, -61, -75]})


def check_all_readers(path):
    with suppress(InputError):
        table = read_beams(path)
        assert np.isfinite(table.values).all()
        assert table.values.shape == (table.pass_starts[-1], len(set(table.names)))
        assert str(path) in table.locate(len(table.values) - 1, len(table.names) - 1)
    with suppress(InputError):
        for track in read_mobility(path).tracks:
            assert np.isfinite(track.positions_m).all()
            assert (np.diff(track.times_s) > 0).all()
    with suppress(InputError):
        assert np.isfinite(read_pattern(path, unit="db").gains_db).all()
    with suppress(InputError):
        assert all(len(building.outline_m) > 2 for building in read_buildings(path).buildings)
    with suppress(InputError):
        assert "scenario" in tomllib.loads(inspect_file(path, {}, should_plot=False))


@cache
def make_valid_file(name):
    file = io.BytesIO()
    match name:
        case "a.csv":
            FRAME.to_csv(file)
        case "a.csv.gz":
            file.write(gzip.compress(make_valid_file("a.csv"), mtime=0))
        case "a.parquet":
            FRAME.to_parquet(file)
        case "a.xlsx":
            FRAME.to_excel(file)
        case "a.npy":
            np.save(file, FRAME[["b1", "b2"]])
        case "a.mat":
            savemat(file, {"power": FRAME[["b1", "b2"]].to_numpy(), "time": FRAME.time.to_numpy()})
        case "a.zip":
            with zipfile.ZipFile(file, "w") as archive:
                index = "index,unit1_pwr_60ghz,seq_index\n1,p.txt,1\n2,p.txt,1\n"
                archive.writestr(zipfile.ZipInfo("scenario1.csv"), index)
                archive.writestr(zipfile.ZipInfo("p.txt"), "0.1\n0.2\n")
    return file.getvalue()


@seeded_settings(max_examples=300)
@given(st.sampled_from(HEADERS), st.sampled_from(",;\t "), st.data())
def test_random_table_is_read_or_rejected(write_file, header, delimiter, data):
    names = header.split(",")
    row = st.lists(FIELDS, min_size=len(names), max_size=len(names))
    rows = data.draw(st.lists(st.one_of(*[row] * 9, st.lists(FIELDS, max_size=6)), max_size=5))
    check_all_readers(write_file("\n".join(map(delimiter.join, [names, *rows]))))


@seeded_settings(max_examples=100)
@given(
    st.sampled_from(["fcd-export", "additional"]), st.lists(st.tuples(*[FIELDS] * 4), max_size=4)
)
def test_random_xml_is_read_or_rejected(write_file, root, rows):
    step = (
        '<timestep time="{0}"><vehicle id="{1}" x="{2}" y="{3}" angle="{1}"/>'
        '<person id="p" x="{3}" y="{3}"/></timestep><poly shape="{0},{1} {2},{3} 5,5"/>'
    )
    check_all_readers(
        write_file(f"<{root}>{''.join(step.format(*row) for row in rows)}</{root}>", "a.xml")
    )


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx", "a.npy", "a.zip"])
@seeded_settings(max_examples=25)
@given(st.lists(st.tuples(st.floats(0, 0.999), st.binary(min_size=1, max_size=3)), max_size=3))
def test_corrupted_file_is_read_or_rejected(write_file, name, edits):
    content = bytearray(make_valid_file(name))
    for relative_offset, replacement in edits:
        start = int(relative_offset * len(content))
        content[start : start + len(replacement)] = replacement
    check_all_readers(write_file(content, name))


@pytest.mark.parametrize(
    ("start", "replacement", "message"),
    [(184, b"\xff\xff", "MATLAB data"), (124, b"\0\2", "save -v7")],
    ids=["a data type that crashes SciPy", "version 7.3"],
)
def test_unreadable_matlab_file_is_rejected(write_file, start, replacement, message):
    content = bytearray(make_valid_file("a.mat"))
    content[start : start + 2] = replacement
    with pytest.raises(InputError, match=message):
        read_beams(write_file(content, "a.mat"))


@seeded_settings(max_examples=100)
@given(
    st.lists(st.tuples(*[st.floats(-1e6, 1e6)] * 3), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), (" ", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_numbers_round_trip_exactly(write_file, rows, separators, encoding):
    delimiter, decimal = separators
    lines = [delimiter.join(f"{value:.17e}".replace(".", decimal) for value in row) for row in rows]
    text = "\r\n".join([delimiter.join(["b1", "b2", "b3"]), *lines])
    assert read_beams(write_file(text.encode(encoding))).values.tolist() == list(map(list, rows))
