"""`read_mobility` on SUMO's output and on plain tables."""

import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from v2x_sim.errors import InputError
from v2x_sim.formats.mobility import read_mobility

# A bus drives east. A person with the same id waits for two steps and then rides in it.
BUS = [(t, 10.0 * t, 2.0) for t in range(1, 6)]
PERSON = [(0, 25.0, 5.0), (1, 25.0, 5.0), (2, 25.0, 5.0), *BUS[2:]]
ATTRIBUTES = "id", "x", "y", "angle", "type", "speed"
# Each row is (time, x, y, tag, type, lane, edge).
ROWS = sorted(
    [(*row, "vehicle", "coach", "a_0", "") for row in BUS]
    + [(*row, "person", "adult", "", "a") for row in PERSON]
)


def make_fcd_xml(format_time=str):
    steps = []
    for step in range(7):
        elements = [
            f'\n<{tag} id="7" x="{x}" y="{y}" angle="90" type="{type_name}" speed="10"/>'
            for time, x, y, tag, type_name, _, _ in ROWS
            if time == step
        ]
        steps.append(f'<timestep time="{format_time(step)}">{"".join(elements)}</timestep>\n')
    return f"<fcd-export>\n{''.join(steps)}</fcd-export>\n"


def make_native_csv(prefix="person_", time="timestep_time"):
    names = [prefix + name for name in (*ATTRIBUTES, "pos", "lane", "edge")]
    rows = [
        f"{t};7;{x};{y};90;{type_name};10;0;{lane};{edge}"
        for t, x, y, _, type_name, lane, edge in ROWS
    ]
    return "\n".join([";".join([time, *names]), *rows, "6;;;;;;;;;"])


def make_xml2csv_csv():
    names = [f"{tag}_{name}" for tag in ("person", "vehicle") for name in ATTRIBUTES]
    empty_fields = ";" * len(ATTRIBUTES)
    rows = []
    for time, x, y, tag, type_name, _, _ in ROWS:
        fields = f"7;{x};{y};90;{type_name};10"
        padded_fields = fields + empty_fields if tag == "person" else empty_fields + fields
        rows.append(f"{time};{padded_fields}")
    return "\n".join([";".join(["timestep_time", *names]), *rows])


SUMO_VARIANTS = {
    "fcd.xml": make_fcd_xml(),
    "fcd.xml.gz": gzip.compress(make_fcd_xml().encode()),
    "clock.xml": make_fcd_xml("00:00:0{}.00".format),
    "native.csv": make_native_csv(),
    "plain_header.csv": make_native_csv("", "time"),
    "xml2csv.csv": make_xml2csv_csv(),
    "native.parquet": make_native_csv(),
}


@pytest.mark.parametrize("name", SUMO_VARIANTS)
def test_sumo_output_variants_give_the_same_tracks(write_file, name):
    path = write_file(SUMO_VARIANTS[name], name)
    if name.endswith("parquet"):
        pd.read_csv(path, sep=";").to_parquet(path)
    mobility = read_mobility(path)
    person, bus = mobility.tracks
    assert (mobility.reference, mobility.origin) == ("front", None)
    assert (bus.id, bus.type, bus.is_person, person.is_person) == ("7", "coach", False, True)
    assert_allclose(np.column_stack([bus.times_s, bus.positions_m]), BUS)
    assert_allclose(np.column_stack([person.times_s, person.positions_m]), PERSON[:3])
    assert bus.headings_deg[0] == 90


def test_window_and_area_include_their_bounds(write_file):
    path = write_file(make_fcd_xml(), "fcd.xml")
    (bus,) = read_mobility(path, (2, 9), (0, 0, 40, 3)).tracks
    assert bus.times_s.tolist() == [2, 3, 4]
    with pytest.raises(InputError, match=r"nothing in the window.*first point is at 0 s"):
        read_mobility(path, (100, 200))


def test_window_applies_to_a_large_table_sorted_by_vehicle(write_file):
    rows = [f"{t};v{i};{t + 500};{i}" for i in range(3) for t in range(120_000)]
    path = write_file("\n".join(["timestep_time;vehicle_id;vehicle_x;vehicle_y", *rows]))
    assert [track.times_s.tolist() for track in read_mobility(path, (5, 6)).tracks] == [[5, 6]] * 3


def test_truncated_xml_is_read_only_to_the_end_of_the_window(write_file):
    step = '<timestep time="{0}"><vehicle id="a" x="{0}" y="500"/></timestep>\n'
    path = write_file("<fcd-export>\n" + "".join(map(step.format, range(15_000))), "fcd.xml")
    assert len(read_mobility(path, (0, 9)).tracks[0].times_s) == 10
    with pytest.raises(InputError, match=r"line 15002.*truncated"):
        read_mobility(path)


def test_unsorted_table_is_sorted_and_converted_to_si_units(write_file):
    path = write_file(
        "Vehicle ID;Time (ms);X (km);Y;Speed (km/h)\n007;500;0,305;1;36\n007;0;0,3;1;36\n"
    )
    mobility = read_mobility(path)
    (track,) = mobility.tracks
    assert (track.id, track.type, mobility.reference) == ("007", "", "centre")
    assert_allclose(
        np.column_stack([track.times_s, track.positions_m]), [[0, 300, 1], [0.5, 305, 1]]
    )
    assert np.isnan(track.headings_deg).all()
    assert read_mobility(path, reference="front").reference == "front"


@pytest.mark.parametrize("header", ["x,y", "lon,lat"])
def test_projection_origin_is_independent_of_the_window(write_file, header):
    path = write_file(f"time,id,{header}\n0,a,10,60\n5,a,10.001,60\n10,a,10.001,60.001\n")
    mobility = read_mobility(path, (5, 10))
    assert (mobility.origin.latitude_deg, mobility.origin.longitude_deg) == (60, 10)
    assert_allclose(mobility.tracks[0].positions_m, [[55.8, 0], [55.8, 111.412]], atol=0.01)


def test_unit_of_small_coordinates_is_inferred_from_speed(write_file):
    assert read_mobility(write_file("time,id,x,y\n0,a,10,60\n1,a,11,60\n")).origin is None
    parked_path = write_file("time,id,x,y\n0,a,10,60\n1,a,10,60\n")
    with pytest.raises(InputError, match=r"line 2.*could be metres or longitude"):
        read_mobility(parked_path)
    assert read_mobility(parked_path, coordinates="degrees").origin is not None


def test_ids_and_types_ignore_case_except_in_sumo_output(write_file):
    path = write_file("time,id,type,x,y\n0,Veh 1,CAR,200,0\n1,veh\u00a01,car,209,0\n")
    (track,) = read_mobility(path).tracks
    assert (track.id, track.type, len(track.times_s)) == ("Veh 1", "CAR", 2)
    path = write_file("timestep_time;vehicle_id;vehicle_x;vehicle_y\n0;a;200;0\n0;A;209;0\n")
    assert [track.id for track in read_mobility(path).tracks] == ["A", "a"]


def test_two_vehicles_whose_ids_differ_only_in_case_are_not_merged(write_file):
    path = write_file("time,id,x,y\n0,aB3x,200,0\n0.5,Ab3X,900,0\n1,aB3x,209,0\n1.5,Ab3X,909,0\n")
    with pytest.raises(InputError, match="line 3: 'aB3x' and 'Ab3X' are read as one id"):
        read_mobility(path)


@pytest.mark.parametrize(
    ("unit", "metres"), [("km", 1e3), ("cm", 0.01), ("mm", 1e-3), ("ft", 0.3048)]
)
def test_lengths_are_converted_to_metres(write_file, unit, metres):
    path = write_file(f"time,id,x_{unit},y_{unit}\n0,a,3,4\n")
    (track,) = read_mobility(path, coordinates="metres").tracks
    assert_allclose(track.positions_m, [[3 * metres, 4 * metres]])


def test_gap_limit_is_two_samples_at_each_vehicles_rate(write_file):
    step_numbers = 0, 1, 2, 5, 6, 10, 11
    rows = [
        f"{t * step_s},every {step_s},{200 + t},0\n" for step_s in (1, 10) for t in step_numbers
    ]
    tracks = read_mobility(write_file("time,id,x,y\n" + "".join(rows))).tracks
    assert [track.times_s[[0, -1]].tolist() for track in tracks] == [
        [0, 6],
        [0, 60],
        [10, 11],
        [100, 110],
    ]


def test_gaps_and_teleports_split_a_trajectory(write_file):
    rows = [(0, 0), (1, 10), (2, 20), (9, 90), (10, 100), (11, 900), (12, 910)]
    mobility = read_mobility(
        write_file("time_s,id,x,y\n" + "".join(f"{t},a,{x},0\n" for t, x in rows))
    )
    assert [track.times_s.tolist() for track in mobility.tracks] == [[0, 1, 2], [9, 10], [11, 12]]
    assert "split at 2 gaps" in mobility.notes[-1]


@pytest.mark.parametrize(
    ("heading", "expected_deg"), [(90, 90), (-270, 90), (0, np.nan), (1.57, np.nan)]
)
def test_headings_in_another_convention_are_dropped(write_file, heading, expected_deg):
    path = write_file(f"time,id,x,y,heading\n0,a,0,0,{heading}\n1,a,10,0,{heading}\n")
    assert_allclose(read_mobility(path).tracks[0].headings_deg, expected_deg)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "time,id,x,y\n0,a,0,0\n0,a,9,0\n", "lines 2 and 3: a has two positions"),
        ("a.csv", "time,id,type,x,y\n0,a,car,0,0\n1,a,bus,9,0\n", "a is both 'car' and 'bus'"),
        ("a.csv", "time,x,y\n0,0,0\n0,9,0\n", "id_column"),
        ("a.csv", "time,id,lat,lon\n0,a,120,30\n1,a,120,30\n", "line 2.*not a latitude"),
        ("a.xml", make_fcd_xml().replace('x="20.0"', 'x="far"'), "line 8, x: 'far'"),
        ("a.xml", "<routes/>", "<routes> and not floating-car data"),
        ("a.xml", "<fcd-export/>", "no vehicles"),
    ],
)
def test_invalid_file_is_rejected(write_file, name, text, message):
    with pytest.raises(InputError, match=message):
        read_mobility(write_file(text, name))


@pytest.mark.parametrize(("stem", "file_count"), [("small", 7), ("ride", 2)])
def test_real_sumo_output_variants_agree(data_directory, stem, file_count):
    paths = list((data_directory / "mobility").glob(f"{stem}*"))
    assert len(paths) == file_count
    expected = read_mobility(data_directory / "mobility" / f"{stem}.fcd.xml").tracks
    for path in paths:
        for track, expected_track in zip(read_mobility(path).tracks, expected, strict=True):
            assert (track.id, track.is_person) == (expected_track.id, expected_track.is_person)
            assert_allclose(track.times_s, expected_track.times_s)
            assert_allclose(
                track.positions_m, expected_track.positions_m, rtol=0, atol=0.00501
            )  # rounding


def test_real_metres_and_degrees_give_the_same_distances(data_directory):
    metres, degrees = (
        np.concatenate(
            [t.positions_m for t in read_mobility(data_directory / "mobility" / name).tracks]
        )
        for name in ("a10kw.fcd.xml.gz", "a10kw_geo.fcd.xml.gz")
    )
    first_indices, second_indices = np.random.default_rng(0).integers(len(metres), size=(2, 10_000))
    expected_m, actual_m = (
        np.hypot(*(positions_m[first_indices] - positions_m[second_indices]).T)
        for positions_m in (metres, degrees)
    )
    is_distant = expected_m > 30  # SUMO rounds degrees to about 0.1 m
    assert_allclose(actual_m[is_distant], expected_m[is_distant], rtol=0.005)


def test_real_file_of_an_older_sumo_version_is_read(data_directory):
    tracks = read_mobility(data_directory / "mobility" / "trento.fcd.xml").tracks
    assert len(tracks) == 7
    assert tracks[0].positions_m[0].tolist() == [3420.98, 16724.20]
