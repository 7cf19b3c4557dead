import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.lib.format import write_array_header_1_0

from v2x_sim.analysis.inspection import inspect_file
from v2x_sim.errors import InputError
from v2x_sim.formats import limits
from v2x_sim.formats.beams import read_beams
from v2x_sim.formats.mobility import read_mobility


def test_beam_count_is_limited(write_file):
    assert len(read_beams(write_file("-1.5," * 16_384)).names) == 16_384
    for beam_count in (16_385, 500_000):
        with pytest.raises(InputError, match="which is the limit"):
            read_beams(write_file("-1.5," * beam_count))


def test_row_and_point_counts_are_limited(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2)
    monkeypatch.setattr("v2x_sim.formats.mobility.reader.MAX_POINTS", 2)
    path = write_file("time,id,x,y\n0,a,0,0\n1,a,9,0\n2,a,18,0\n")
    with pytest.raises(InputError, match="more than 2 rows"):
        read_beams(path)
    with pytest.raises(InputError, match="more than 2 points"):
        read_mobility(path)
    assert read_mobility(path, (0, 1)).tracks


def test_decompressed_size_is_limited(write_file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RATIO_EXEMPT_BYTES", 1000)
    monkeypatch.setattr(limits, "RATIO_EXEMPT_XML_BYTES", 1000)
    content = b"-1.5,-2.5\n" * 300_000
    paths = [write_file(gzip.compress(content), "a.csv.gz")]
    paths.append(write_file(gzip.compress(b"<fcd-export>" + content), "a.xml.gz"))
    for name in ("a.zip", "a.npz", "a.xlsx"):
        paths.append(tmp_path / name)
        with zipfile.ZipFile(paths[-1], "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("scenario1.csv", content)
    paths.append(tmp_path / "a.parquet")
    pd.DataFrame({"b1": 0.5, "remark": ["x" * 1000] * 5000}).to_parquet(paths[-1])
    for path in paths:
        with pytest.raises(InputError, match="after decompression"):
            inspect_file(path, {}, should_plot=False)


@pytest.mark.parametrize(
    ("name", "make_text", "message"),
    [
        ("a.xml", lambda: '<!DOCTYPE a [<!ENTITY b "c">]><fcd-export>&b;</fcd-export>', "DOCTYPE"),
        ("a.xml", lambda: "<fcd-export>" + "<a>" * 1000, "nested"),
        ("a.xml", lambda: '<fcd-export><a b="' + "c" * 5_000_000, "in one tag"),
        ("a.csv", lambda: "1," * 3_000_000, "in a line"),
    ],
)
def test_unbounded_structure_is_rejected(write_file, name, make_text, message):
    with pytest.raises(InputError, match=message):
        inspect_file(write_file(make_text(), name), {}, should_plot=False)


def test_oversized_array_is_rejected_from_its_header(tmp_path):
    with (path := tmp_path / "huge.npy").open("wb") as file:
        write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 64)})
    with pytest.raises(InputError, match="values, which is the limit"):
        read_beams(path)


def test_pickled_array_is_rejected_without_unpickling(tmp_path):
    class PicklePayload:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.save(tmp_path / "a.npy", np.array([[PicklePayload()]]))
    np.savez(tmp_path / "a.npz", power=np.array([[PicklePayload()]]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(InputError, match="pickled"):
            read_beams(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()
