"""`read_beams` on text tables: layouts, column roles, times, passes and imputation."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from v2x_sim.errors import InputError
from v2x_sim.formats.beams import beams_from_array, read_beams

VALUES = [[-70.5, -81.25, -66.0], [-71.5, -79.0, -68.75], [-69.25, -80.5, -67.5]]
HEADERLESS_CSV = "-70.5,-81.25,-66\n-71.5,-79,-68.75\n-69.25,-80.5,-67.5\n"
CSV = "b1,b2,b3\n" + HEADERLESS_CSV


def prepend_column(*fields, text=CSV):
    """Return `text` with a new first column, given as one field for each line."""
    return "".join(
        f"{field},{line}\n" for field, line in zip(fields, text.splitlines(), strict=True)
    )


TEXT_VARIANTS = {
    "commas": CSV,
    "no header": HEADERLESS_CSV,
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "aligned": "  " + CSV.replace(",", "   "),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "decimal commas, no header": HEADERLESS_CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": '"'
    + CSV.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "BOM and CRLF": ("\ufeff" + CSV).replace("\n", "\r\n"),
    "BOM, no header": "\ufeff" + HEADERLESS_CSV,
    "utf-16": CSV.encode("utf-16"),
    "cp1252": ("Straße, 20 °C\n" + CSV).encode("cp1252"),
    "minus signs": CSV.replace("-", "−"),
    "titles": "Drive test,,\nCarrier (GHz),60,\n,,\n" + CSV,
    "comments": "# rig 2\n" + CSV.replace("\n-71", "\n# a bump, 3\n-71"),
    "header in a comment": "# " + prepend_column("step", 1, 2, 3),
    "empty rows": CSV.replace("\n", "\n\n,,\n"),
    "trailing delimiter": CSV.replace("\n", ",\n"),
    "units": "b1,b2,b3\ndBm,dBm,dBm\n" + HEADERLESS_CSV,
    "dashes as units": "b1,b2,b3\n-,-,-\n" + HEADERLESS_CSV,
    "underlined": "b1 b2 b3\n----------\n" + HEADERLESS_CSV.replace(",", " "),
    "markdown": "".join(
        f"|{line.replace(',', '|')}|\n"
        for line in ["b1,b2,b3", ":-,---,--:", *HEADERLESS_CSV.split()]
    ),
    "spacer column": "wifi,,lte,dsrc\n" + re.sub("(?m)^(.*?),", r"\1,,", HEADERLESS_CSV),
    "total": CSV + "Mean,-80,-67\nMeasured by the lab\n",
    "mixed names": "Beam 1,BEAM_2,beam-3\n" + HEADERLESS_CSV,
    "unnumbered names": "left,centre,right\n" + HEADERLESS_CSV,
    "numbers as names": "0,1,2\n" + HEADERLESS_CSV,
    "angles as names": prepend_column("time", 0, 1, 2, text="-30,0,30\n" + HEADERLESS_CSV),
    "pandas index": prepend_column("", 0, 1, 2, text="0,1,2\n" + HEADERLESS_CSV),
    "row labels": prepend_column("", "a", "b", "c"),
    "row labels, no header": prepend_column("a", "b", "c", text=HEADERLESS_CSV),
    "text order": "b1,b10,b2\n-70.5,-66,-81.25\n-71.5,-68.75,-79\n-69.25,-67.5,-80.5\n",
    "numbers in text order": "0,2,1\n-70.5,-66,-81.25\n-71.5,-68.75,-79\n-69.25,-67.5,-80.5\n",
    "long": "time,beam,rsrp\n"
    + "".join(f"{t},{b + 9},{VALUES[t][b]}\n" for b in (1, 2, 0) for t in (2, 0, 1)),
}


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
def test_text_variants_give_the_same_values(write_file, variant):
    assert read_beams(write_file(TEXT_VARIANTS[variant])).values.tolist() == VALUES


@pytest.mark.parametrize("header", ["step", "Index", "Time (s)", "speed_kmh", "best beam", "pass"])
@pytest.mark.parametrize("beams", ["b1,b2,b3", "left,centre,right"])
def test_non_beam_columns_are_excluded(write_file, header, beams):
    table = read_beams(
        write_file(prepend_column(header, 3, 5, 11, text=f"{beams}\n{HEADERLESS_CSV}"))
    )
    assert table.names == tuple(beams.split(","))
    assert table.values.tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            prepend_column("rssi", 3, 9, 4),
            r'line 2, column 1 \(rssi\).*ignore_columns = \["rssi"\]',
        ),
        (
            prepend_column(0, 0.1, 0.2, text=HEADERLESS_CSV),
            r"line 1, column 1.*counts up.*ignore_columns = \[1\]",
        ),
        (prepend_column("Zeit", 1, 2, 3, text="a,b,c\n" + HEADERLESS_CSV), r"\(Zeit\).*counts up"),
        (
            prepend_column("battery", 3.9, 3.7, 3.8, text="a,b,c\n" + HEADERLESS_CSV),
            r"\(battery\).*outside",
        ),
        (prepend_column(48.2, 48.1, 48.3, text=HEADERLESS_CSV), "column 1.*outside the range"),
        ("north,humidity,south\n0.1,40,0.9\n0.9,38,0.8\n", r"\(humidity\).*outside"),
        ("left,right,RSSI (dBm)\n" + HEADERLESS_CSV, r"line 2, column 3.*named after a quantity"),
        (
            prepend_column("load", -70, -75, -72, text="a,b,c\n" + HEADERLESS_CSV),
            r"\(load\).*not named like",
        ),
        (
            "left,right,load\n" + HEADERLESS_CSV,
            r"line 2, column 3 \(load\).*not named like column 1",
        ),
        ("load,wifi (dBm),lte (dBm)\n" + HEADERLESS_CSV, r"column 1 \(load\).*not named like"),
        (
            "wifi,lte,peak\n-70,-80,-70\n-75,-72,-72\n-71,-79,-71\n",
            r"\(peak\).*repeats the maximum",
        ),
        ("wifi,lte,satellite\n0.9,0.1,0.4\n0.8,0.2,0.5\n", r"\(satellite\).*values of a beam"),
        ("wifi link,lte link,sat link\n9,1,4\n2,8,5\n", r"\(sat link\).*values of a beam"),
        ("wifi,lte,dsrc\n0.9,0.1,\n0.8,0.2,NaN\n", r"\(dsrc\).*has no values"),
        (CSV + "-70,-80\n", "line 5: 2 fields where the table has 3"),
        (CSV + "-70,-80,-75,-60\n", "line 5: 4 fields"),
        (CSV.replace("-79", "weak"), r"line 3, column 2 \(b2\): 'weak' is not a number"),
        (CSV.replace("-79", "-inf"), "line 3.*not finite"),
        ("b1,b2,b3\nlost,lost,lost\n" + HEADERLESS_CSV, "line 2.*'lost'"),
        (CSV + "Second drive\n" + HEADERLESS_CSV, "line 5.*interrupts"),
        (CSV + '"-70,-80,-60\n' + HEADERLESS_CSV, "line 5.*quotation"),
        ("b1;b2\n1,234;2,345\n3,456;1,111\n", "line 2.*'1,234'.*decimal"),
        ("b1;b2\n1.234;2,5\n3,4;1,1\n", "line 2.*'1.234'"),
        ("1,2,3\n7,3,9\n4,8,2\n", "line 1.*header = true"),
        ("-7.5,0,7.5\n" + HEADERLESS_CSV, "line 1.*header = true"),
        ("10,20,30\n" + HEADERLESS_CSV, "line 1.*header = true"),
        (prepend_column("time", 0, 2, 1), "line 4: time 1 follows 2"),
        (prepend_column("step", 0, 1, 0), "line 4: step 0 follows 1"),
        (prepend_column("pass", 1, 2, 1), "line 4: pass 1 resumes"),
        (prepend_column("pass", 1, "", 1), "line 3.*no value"),
        (prepend_column("time (ticks)", 0, 1, 2), "time_unit"),
        (prepend_column("time", 17e11, 17e11 + 1, 17e11 + 2), "time_unit"),
        (prepend_column("time", 45352.41667, 45352.41668, 45352.41669), "time_unit"),
        (prepend_column("time", "10:01", "10:02", "10:03"), "'10:01' is not a time"),
        (prepend_column("time", "1/2/24 23:59:59", "2/2/24 0:00:00", "2/2/24 0:00:01"), "line 3"),
        ("b1,b1,b2\n" + HEADERLESS_CSV, "two beams named 'b1'"),
        ("time,beam,rsrp\n0,1,-70\n0,2,-71\n0,1,-72\n", "line 4.*already has a value"),
        ("time,beam,rsrp,sinr\n0,1,-70,3\n0,2,-71,4\n", "value_column"),
        ("b1,b2,b3\n", "no rows of numbers|no data"),
    ],
)
def test_invalid_or_ambiguous_table_is_rejected(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_beams(write_file(text))


def test_options_resolve_ambiguous_columns(write_file):
    path = write_file(prepend_column("rssi", 3, 9, 14))
    assert read_beams(path, ignore_columns=["RSSI"]).values.tolist() == VALUES
    assert read_beams(path, beam_columns="rest").names == ("rssi", "b1", "b2", "b3")
    assert read_beams(path, beam_columns=["b3", 2]).names == ("b3", "b1")
    assert_allclose(read_beams(path, time_column=1, time_unit="ms").times_s, [0.003, 0.009, 0.014])
    assert read_beams(write_file("b1;b2\n1,234;2,345\n"), decimal=",").values.tolist() == [
        [1.234, 2.345]
    ]
    assert read_beams(write_file("1,2,3\n7,3,9\n"), header=False).values.shape == (2, 3)
    assert read_beams(write_file("1,2,3\n7,3,9\n"), header=True).values.shape == (1, 3)
    with pytest.raises(InputError, match="option sheat"):
        read_beams(path, sheat="a")


@pytest.mark.parametrize(
    "fields",
    [
        ("time_ms", 59_500, 60_000, 61_000),
        ("Time", "00:00:59.5", "00:01:00", "00:01:01"),
        ("timestamp", "2024-12-31 23:59:59.5", "2025-01-01 00:00:00", "2025-01-01T01:00:01+01:00"),
        ("timestamp", "1/2/2024 9:59:59.5", "1/2/2024 10:00:00", "1/2/2024 10:00:01"),
    ],
)
def test_times_are_converted_to_seconds(write_file, fields):
    assert_allclose(np.diff(read_beams(write_file(prepend_column(*fields))).times_s), [0.5, 1])


@pytest.mark.parametrize(
    ("unit", "seconds"),
    [("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3), ("min", 60), ("h", 3600), ("days", 86_400)],
)
def test_time_unit_is_read_from_the_header(write_file, unit, seconds):
    table = read_beams(write_file(prepend_column(f"Time ({unit})", 0, 1, 3)))
    assert_allclose(table.times_s, [0, seconds, 3 * seconds])


@pytest.mark.parametrize("fields", [("speed", 12, 14, 13), ("weather", "rain", "", 12)])
def test_known_non_beam_header_is_excluded_regardless_of_values(write_file, fields):
    table = read_beams(write_file(prepend_column(*fields, text="wifi,lte\n3,20\n18,9\n7,11\n")))
    assert table.names == ("wifi", "lte")


def test_multibyte_character_at_block_boundary_is_decoded(write_file, monkeypatch):
    path = write_file(TEXT_VARIANTS["minus signs"])
    for size in 34, 35, 36, 37:
        monkeypatch.setattr("v2x_sim.formats.file_io.BLOCK_BYTES", size)
        assert read_beams(path).values.tolist() == VALUES


def test_pass_and_beam_names_ignore_case_and_spacing(write_file):
    rows = "Day 1,0,Left,1\nday\u00a01,0,right,2\nDAY 1,1,left.,3\nday  1,1,RIGHT,4\n"
    table = read_beams(write_file("pass,time,beam,rsrp\n" + rows))
    assert (table.pass_names, table.names) == (("Day 1",), ("Left", "right"))
    assert table.values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("name", ["drive.npy", "drive.csv"])
def test_unmeasured_headerless_beam_keeps_its_index(tmp_path, name):
    values = np.random.default_rng(0).normal(-70, 5, (1200, 5))
    values[:, 0] = values[:1100, 2] = np.nan
    (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, values)
    table = read_beams(tmp_path / name)
    assert_array_equal(np.where(table.measured, table.values, np.nan), values)


def test_pause_within_a_pass_is_reported(write_file):
    table = read_beams(write_file("time_s,b1,b2\n0,1,2\n1,1,2\n2,1,2\n40,1,2\n"))
    assert "pause of 38 s" in table.notes[0]


def test_interleaved_passes_are_grouped_and_keep_their_locations(write_file):
    table = read_beams(write_file("pass,time,b2,b1\nB,0,1,2\nA,0,3,4\nB,1,5,6\nA,1,7,8\n"))
    assert table.pass_names == ("B", "A")
    assert table.pass_starts.tolist() == [0, 2, 4]
    assert table.values[:, 0].tolist() == [2, 6, 4, 8]
    assert table.locate(1, 0).endswith("table.csv, line 4, column 4 (b1)")


def test_degrees_are_projected_to_metres(write_file):
    table = read_beams(write_file("lon,lat,b1,b2\n10,60,1,2\n0,0,1,2\n10.001,60.001,1,2\n"))
    # At 60° on WGS 84, a degree is 55,800 m east and 111,412 m north. (0, 0) means no fix.
    assert_allclose(table.positions_m, [[0, 0], [27.9, 55.706], [55.8, 111.412]], atol=0.01)


def test_gaps_are_filled_within_their_pass_and_reported(write_file):
    path = write_file(
        "pass,time,b1,b2\n1,0,10,5\n1,1,,6\n1,4,18,NaN\n2,0,-999,7\n2,1,n/a,8\n2,2,,9\n"
    )
    table = read_beams(path, missing_value=-999, gaps="interpolate")
    assert table.values.T.tolist() == [[10, 12, 18, 5, 5, 5], [5, 6, 6, 7, 8, 9]]
    assert table.measured.sum() == 7
    assert "5 of 12 values were not measured" in table.notes[-1]
    assert read_beams(path, missing_value=-999, gaps="lowest").values[1, 0] == 5
    with pytest.raises(InputError, match=r"line 3, column 3 \(b1\): not measured"):
        read_beams(path, gaps="refuse")


def test_default_imputation_interpolates_only_isolated_gaps(write_file):
    strong_beam = [-60, "", -62, "", "", -60, "", -61, "", -63]
    rows = [f"{1 + (i > 6)},{value},-90\n" for i, value in enumerate(strong_beam)]
    table = read_beams(write_file("pass,b1,b2\n" + "".join(rows)))
    assert table.values[:, 0].tolist() == [-60, -61, -62, -90, -90, -60, -90, -61, -62, -63]
    assert "2 were interpolated" in table.notes[-1]
    assert "3 were set to the lowest" in table.notes[-1]


def test_links_with_plausible_ranges_are_accepted(write_file):
    for rows in ("0.9,0.1\n0.8,0.2\n", "-60,-95\n-61,-99\n", "25,-3\n9,12\n"):
        assert read_beams(write_file("north,south\n" + rows)).names == ("north", "south")


def test_fast_and_slow_parsers_agree_within_a_large_file(write_file):
    values = np.random.default_rng(0).normal(-70, 5, (9000, 20))
    lines = [",".join(map(repr, row)) for row in values.tolist()]
    lines.insert(4000, "#" + lines[0])
    lines.insert(4100, "," * 19)
    table = read_beams(write_file("\n".join(lines)))
    assert_array_equal(table.values, values)
    assert table.locate(8999, 19).endswith("line 9002, column 20")
    lines[8000] = "1,2"
    with pytest.raises(InputError, match="line 8001: 2 fields"):
        read_beams(write_file("\n".join(lines)))


def test_array_is_copied_and_validated():
    values = np.array([[1.0, 2], [np.nan, 4], [5, 6], [7, 8]])
    table = beams_from_array(values, passes=[3, 3, 3, 4], names=["a", "b"])
    assert (table.values[1, 0], table.pass_names, table.names) == (3, ("3", "4"), ("a", "b"))
    assert np.isnan(values[1, 0])
    assert table.locate(2, 1) == "values[2, 1]"
    frame = pd.DataFrame(VALUES)
    for invalid_values in ([1, 2], [[1], [1, 2]], [["a"]], [[1j]], [[np.inf]], [[np.nan]], frame):
        with pytest.raises(InputError):
            beams_from_array(invalid_values)
    with pytest.raises(InputError, match="times_s has 1 items; give 4"):
        beams_from_array(values, times_s=[0])


def test_import_does_not_load_large_dependencies():
    modules = "v2x_sim.formats.format_detection, v2x_sim.formats.beams.fetch"
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pandas", "pyarrow", "scipy", "openpyxl", "pooch", "numba"} & set(loaded_modules)


@pytest.mark.parametrize("scenario", [1, 3, 6, 8])
def test_real_drives_match_pandas(data_directory, scenario):
    path = data_directory / "drives" / f"deepsense_{scenario}.csv.gz"
    frame, table = pd.read_csv(path), read_beams(path)
    assert_allclose(table.values, frame.filter(like="beam_"), rtol=1e-15)
    assert_array_equal(table.pass_starts[:-1], np.flatnonzero(frame.step == 0))
