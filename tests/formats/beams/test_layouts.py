"""Tables that hold beams in an uncommon layout, and tables of other data that resemble them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from v2x_sim.errors import InputError
from v2x_sim.formats.beams import read_beams, validate_sample_count

POWERS = [[0.01, 0.5, 0.02], [0.01, 0.4, 0.1], [0.02, 0.1, 0.6]]


@pytest.mark.parametrize(
    "text",
    [
        "beam_index_1,Latitude,Longitude\n12,48.1,11.5\n13,48.2,11.5\n13,48.3,11.5\n",
        "x,y,best_beam\n0,0,12\n1,0,3\n2,0,7\n",
        "time,x,y,beam\n0,0,0,12\n1,1,0,3\n2,2,0,7\n",
        "time,Strahl\n0,12\n1,3\n2,7\n",
        "time,top1,top2,top3\n0,12,13,11\n1,3,4,2\n2,7,6,8\n",
        "time,tx_beam,rx_beam\n0,12,2\n1,3,4\n2,7,1\n",
        "time,best_beam,power\n0,12,-70.5\n1,3,-71\n2,7,-69\n",
        "time,beam,rsrp\n0,1,-70.5\n1,2,-71\n2,1,-69\n3,2,-72\n",
        'time,top_beams\n0,"[12, 13]"\n1,"[3, 4]"\n',
    ],
)
def test_label_table_is_rejected(write_file, text):
    with pytest.raises(InputError, match=r"beam labels.*power"):
        read_beams(write_file(text))


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("time,snr\n0,12\n1,3\n2,7\n", ("snr",)),
        ("beam_index_1,beam_index_2\n-70,-75\n-72,-71\n", ("beam_index_1", "beam_index_2")),
        ("low,mid,high\n-70,-75,-90\n-72,-71,-88\n", ("low", "mid", "high")),
        ("wifi,lte,mean\n-70,-80,-75\n-72,-78,-75\n", ("wifi", "lte")),
        ("snr1,snr2,snr_mean\n20,10,15\n22,8,15\n", ("snr1", "snr2")),
        ('power,unit1_beam\n"[0.1, 0.3]",2\n"[0.2, 0.1]",1\n', ("1", "2")),
        ("p1,p5,p10\n-70,-75,-90\n-72,-71,-88\n", ("p1", "p5", "p10")),
        ("left,right,gps\n-70,-75,[48.1 11.5]\n-72,-71,[48.2 11.5]\n", ("left", "right")),
    ],
)
def test_powers_with_similar_names_are_accepted(write_file, text, expected_names):
    assert read_beams(write_file(text)).names == expected_names


def test_mean_and_bounds_of_one_link_are_rejected(write_file):
    with pytest.raises(InputError, match=r'statistics.*beam_columns = \["rsrp_mean"\]'):
        read_beams(write_file("time,rsrp_mean,rsrp_low,rsrp_high\n0,-70,-72,-69\n1,-75,-76,-71\n"))


@pytest.mark.parametrize("row_format", ["{t} {i} {x} 2 14", "{i},{t},{x},2", "{t};car{i};{x};2"])
@pytest.mark.parametrize("is_sorted_by_time", [True, False])
def test_headerless_trajectories_are_rejected(write_file, row_format, is_sorted_by_time):
    points = [(step / 10, vehicle) for vehicle in (0, 1) for step in range(6)]
    points = sorted(points) if is_sorted_by_time else points
    rows = [row_format.format(t=t, i=i, x=round(14 * t + 30 * i, 1)) for t, i in points]
    with pytest.raises(InputError, match=r"a time and an id.*id_column|counts up like a time"):
        read_beams(write_file("\n".join(rows)))


def test_headerless_integers_among_decimals_are_rejected(write_file):
    with pytest.raises(InputError, match=r"column 1.*like an id or a label"):
        read_beams(write_file("12,48.1,11.5\n19,48.2,11.6\n60,48.3,11.5\n5,48.1,11.4\n"))


@pytest.mark.parametrize("prefix", ["", "rsrp,"])
def test_series_in_one_row_requires_transpose(write_file, prefix):
    series = [-81, -80, -80, -93, -95, -82, -81, -80]
    path = write_file(prefix + ",".join(map(str, series)))
    with pytest.raises(InputError, match=r"one row of 8 values.*transpose = true"):
        validate_sample_count(read_beams(path))
    assert read_beams(path, transpose=True).values.T.tolist() == [series]


def test_transposed_workbook_keeps_row_names_as_headers(tmp_path):
    frame = pd.DataFrame({"time_s": [0, 0.5, 1], "lte": [-70, -75, -71], "nr": [-80, -72, -79]})
    frame.T.to_excel(path := tmp_path / "a.xlsx", header=False)
    table = read_beams(path, transpose=True)
    assert (table.names, table.times_s.tolist()) == (("lte", "nr"), [0, 0.5, 1])


LIST_FORMATS = {
    "list": str,
    "tuple": lambda row: str(tuple(row)),
    "numpy str": lambda row: str(np.array(row)),
    "numpy repr": lambda row: repr(np.array(row, np.float32)),
    "numpy scalars": lambda row: str(list(np.array(row))),
    "wrapped": lambda row: np.array2string(np.array(row), max_line_width=8),
    "semicolons": lambda row: str(row).replace(",", ";"),
}


@pytest.mark.parametrize("list_format", LIST_FORMATS)
@pytest.mark.parametrize("columns", [["power"], ["seq_index", "power", "best_beam"]])
def test_list_in_each_field_gives_the_beams(write_file, list_format, columns):
    fields = {"seq_index": 1, "power": list(map(LIST_FORMATS[list_format], POWERS)), "best_beam": 2}
    table = read_beams(write_file(pd.DataFrame(fields)[columns].to_csv(index=False)))
    assert (table.names, table.values.tolist()) == (("1", "2", "3"), POWERS)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_list_column_is_read_from_binary_formats(tmp_path, suffix):
    frame = pd.DataFrame({"time_s": [0, 1, 2], "power": [POWERS[0], [None, 0.4, 0.1], POWERS[2]]})
    (frame.to_parquet if suffix == "parquet" else frame.to_excel)(path := tmp_path / f"a.{suffix}")
    assert_allclose(read_beams(path).values, [POWERS[0], [0.015, 0.4, 0.1], POWERS[2]])


def test_wrapped_lists_may_cross_block_boundaries(write_file, monkeypatch):
    values = np.random.default_rng(0).integers(-99, -40, (300, 64)) / 2
    path = write_file(pd.DataFrame({"power": list(values)}).to_csv())
    monkeypatch.setattr("v2x_sim.formats.file_io.BLOCK_BYTES", 3000)
    assert read_beams(path).values.tolist() == values.tolist()


def test_list_without_brackets_requires_beam_columns(write_file):
    path = write_file("time,power\n0,0.1 0.5\n1,0.4 0.2\n")
    with pytest.raises(InputError, match=r"list of numbers.*beam_columns"):
        read_beams(path)
    assert read_beams(path, beam_columns=["power"]).values.tolist() == [[0.1, 0.5], [0.4, 0.2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,p\n0,[0.1 0.2]\n1,[0.1 0.2 0.3]\n", r"line 3.*does not have 2 items"),
        ("t,p\n0,[0.1 0.2 ... 0.3]\n", r"line 2.*abbreviated"),
        ("t,p\n0,[0.1 0.2]\n1,[0.1 low]\n", r"line 3, column 2 \(p\): 'low' is not a number"),
        ("t,p,q\n0,[0.1 0.2],[3 4]\n", r'could both hold beams; set beam_columns = \["p"\]'),
        ("0,[0.1,0.2,0.3]\n1,[0.3,0.2,0.1]\n", "line 1: the delimiter splits a list"),
        ("t,p,load\n0,[0.1 0.2],3\n", r"\(load\) could both hold beams"),
    ],
)
def test_invalid_or_ambiguous_lists_are_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_beams(write_file(text))


@pytest.mark.parametrize("beams", [("left", "right"), ("b1", "b2")])
def test_numbered_text_columns_are_omitted(write_file, beams):
    rows = "0,a/0.jpg,b/0.jpg,c/0.jpg,-70,-75\n0.1,a/1.jpg,b/1.jpg,c/1.jpg,-71,-74\n"
    table = read_beams(write_file(f"time_s,camera1,camera2,camera3,{','.join(beams)}\n{rows}"))
    assert (table.names, table.values.tolist()) == (beams, [[-70, -75], [-71, -74]])
    assert "not used: camera1, camera2, camera3" in table.notes[-1]


@pytest.mark.parametrize(
    "times",
    [
        ("2024.05.02_23.59.59", "2024.05.03_00.00.00", "2024.05.03_00.00.01.5"),
        ("2024-05-02_09-00-59", "2024-05-02_09-01-00", "2024-05-02_09-01-01-500"),
        ("2024-05-02 09.00.59", "2024-05-02 09.01.00", "2024-05-02 09.01.01.500"),
        ("2024.05.02 09.00.59", "2024.05.02 09.01.00", "2024.05.02 09.01.01.5"),
        ("02.05.2024_09.00.59", "02.05.2024_09.01.00", "02.05.2024_09.01.01.5"),
        ("20240502_090059", "20240502_090100", "20240502_090101_500"),
        ("9.00.59", "9.01.00", "9.01.01.5"),
    ],
)
def test_dotted_times_are_parsed(write_file, times):
    table = read_beams(write_file("Timestamp,lte,nr\n" + "".join(f"{t},-90,-88\n" for t in times)))
    assert_allclose(np.diff(table.times_s), [1, 1.5])
    assert table.names == ("lte", "nr")


@pytest.mark.parametrize(
    ("fields", "expected_names"),
    [((1, 2, 3), ("lte", "wifi")), ((12, 15, 9), ("Nr.", "lte", "wifi"))],
)
def test_nr_is_a_link_unless_it_counts_rows(write_file, fields, expected_names):
    text = "Nr.,lte,wifi\n{},11,8\n{},7,14\n{},13,10\n".format(*fields)
    assert read_beams(write_file(text)).names == expected_names


@pytest.mark.parametrize("field", ["(71.5)", "71.5-", "-71.5 dBm"])
@pytest.mark.parametrize("options", [{}, {"beam_columns": ["b1"]}])
def test_malformed_numbers_are_reported_and_not_omitted_as_text(write_file, field, options):
    with pytest.raises(InputError, match=r"line 2, column 2 \(b1\).*is not a number"):
        read_beams(write_file(f"time,b1,b2\n0,{field},{field}\n1,{field},{field}\n"), **options)


@pytest.mark.parametrize("name", ["A\0", "\x1b[31mA\x1b[0m", "A\u200b"])
def test_invisible_characters_do_not_split_a_pass(write_file, name):
    assert read_beams(write_file(f"pass,b1,b2\nA,1,2\n{name},2,1\n")).pass_names == ("A",)
