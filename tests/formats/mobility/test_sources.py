"""GPS logs, GPX, ns-2 traces, emission output, frame counts, length units and size columns."""

import gzip
import tomllib

import numpy as np
import pytest
from numpy.testing import assert_allclose

from v2x_sim.analysis.inspection import inspect_file
from v2x_sim.errors import InputError
from v2x_sim.formats.format_detection import detect_file_kind
from v2x_sim.formats.mobility import read_mobility
from v2x_sim.world.road import RoadScenario

GPS_LOG = "time,latitude,longitude,altitude,speed\n" + "".join(
    f"2024-05-02 09:00:{second:02},48.1{second:03},11.5,{512 + second % 2},11.1\n"
    for second in range(6)
)
NS2_TRACE = """$node_(0) set X_ 10.0
$node_(0) set Y_ 20.0
$node_(0) set Z_ 0
$ns_ at 0.0 "$node_(0) setdest 20.0 20.0 10.00"
$ns_ at 1.0 "$node_(0) setdest 30.0 20.0 10.00"
$ns_ at 2.0 "$node_(0) setdest 40.0 20.0 10.00"
"""
NS2_ORIGIN = "$node_(0) set X_ 0\n$node_(0) set Y_ 0\n"
EMISSIONS = "<emission-export>{}</emission-export>".format(
    "".join(
        f'<timestep time="{t}"><vehicle id="a" x="{10 * t}" y="0" angle="90" type="car" CO2="9"/>'
        "</timestep>"
        for t in range(4)
    )
)
HIGHD = "frame,id,x,y,width,height,xVelocity,yVelocity\n" + "".join(
    f"{frame},{vehicle},{30 * vehicle + 1.2 * frame:.1f},21,4.5,1.9,30,0\n"
    for vehicle in (1, 2)
    for frame in range(1, 6)
)
NGSIM = "Vehicle_ID,Frame_ID,Global_Time,Local_X,Local_Y,v_Length,v_Width\n" + "".join(
    f"1,{frame},{1500000000000 + 100 * frame},6,{65 + 5 * frame},15,6\n" for frame in range(29)
)
NGSIM_OPTIONS = {
    "time_column": "Global_Time",
    "time_unit": "ms",
    "x_column": "Local_X",
    "y_column": "Local_Y",
}


def make_track_points(seconds, longitude_deg=11.5, extra=""):
    return "".join(
        f'<trkpt lat="{48.1 + second / 1e4:.4f}" lon="{longitude_deg}">\n <ele>{500 + second}</ele>'
        f"\n <time>2024-05-02T09:{second // 60:02}:{second % 60:02}Z</time>{extra}\n</trkpt>\n"
        for second in seconds
    )


def make_gpx(*tracks, header=""):
    body = "".join(f"<trk><name>drive</name><trkseg>{track}</trkseg></trk>" for track in tracks)
    namespaces = 'xmlns="http://www.topografix.com/GPX/1/1" xmlns:x="urn:example"'
    return f'<?xml version="1.0"?>\n<gpx version="1.1" {namespaces}>{header}{body}</gpx>'


def get_positions_m(track, times_s):
    return np.transpose([np.interp(times_s, track.times_s, axis) for axis in track.positions_m.T])


@pytest.mark.parametrize(
    ("name", "text", "options", "expected_findings", "duration_s"),
    [
        ("log.csv", GPS_LOG, {}, ["1 vehicle ", "6, at 1 Hz", "55.6 m north", "heading: 0°"], 5),
        ("a.gpx", make_gpx(make_track_points(range(4))), {}, ["4, at", "0 to 33.4 m north"], 3),
        ("a.tcl", NS2_TRACE, {}, ["1 vehicle ", "10 to 40 m east", "10 m/s", "heading: 90°"], 3),
        ("emissions.xml", EMISSIONS, {}, ["1 vehicle ", "Samples: 4,", "0 to 30 m east"], 3),
        ("a.csv", HIGHD, {"frame_rate_hz": 25}, ["2 vehicles", "10, at 25 Hz", "30 m/s"], 0.16),
        (
            "a.csv",
            NGSIM,
            NGSIM_OPTIONS | {"length_unit": "ft"},
            ["15.2 m/s", "19.8 to 62.5 m north", "4.572 × 1.8288"],
            2.8,
        ),
    ],
    ids=["gps-log", "gpx", "ns-2", "emissions", "frames", "feet"],
)
def test_inspect_describes_the_file_and_prints_a_valid_study(
    write_file, name, text, options, expected_findings, duration_s
):
    study_text = inspect_file(write_file(text, name), options, should_plot=False)
    assert [finding for finding in expected_findings if finding not in study_text] == []
    world = RoadScenario.model_validate(tomllib.loads(study_text)["scenario"]).build()
    assert world.get_metadata().duration_s == pytest.approx(duration_s)


def test_inspect_rejects_a_file_of_persons_only(write_file):
    path = write_file(
        "track_id,timestamp_ms,agent_type,x,y\nP1,0,pedestrian,3,1\nP1,500,pedestrian,4,1"
    )
    with pytest.raises(InputError, match="no vehicle to serve, only persons"):
        inspect_file(path, {}, should_plot=False)
    with pytest.raises(InputError, match=r"only persons.*give a file that also has vehicles"):
        RoadScenario.model_validate({"mobility": {"file": path}}).build()


@pytest.mark.parametrize(
    ("extra_headers", "expected_kind"),
    [("Speed (km/h),hdop", "mobility"), ("wifi,lte", "beams"), ("speed,rsrp", "beams")],
)
def test_table_without_ids_is_a_gps_log_only_if_no_column_could_be_a_beam(
    write_file, extra_headers, expected_kind
):
    path = write_file(
        f"time,lat,lon,{extra_headers},provider\n0,48,11,1,2,gps\n1,48.0001,11,3,4,gps\n"
    )
    assert detect_file_kind(path, {})[0] == expected_kind
    assert "1 vehicle " in inspect_file(path, {}, should_plot=False, kind="mobility")


def test_gps_altitude_is_used_only_on_request(write_file):
    path = write_file(GPS_LOG)
    mobility = read_mobility(path)
    assert not mobility.tracks[0].elevations_m.any()
    assert 'z_column = "altitude"' in " ".join(mobility.notes)
    assert read_mobility(path, z_column="altitude").tracks[0].elevations_m[:2].tolist() == [
        512,
        513,
    ]


def test_gps_rows_without_a_fix_are_dropped(write_file):
    header, rows = GPS_LOG.split("\n", 1)
    mobility = read_mobility(
        write_file(f"{header}\n2024-05-02 08:59:58,0,0,0,0\n2024-05-02 08:59:59,,,0,0\n{rows}")
    )
    assert (mobility.origin.latitude_deg, len(mobility.tracks[0].times_s)) == (48.1, 6)
    assert "2 rows with no GPS fix" in " ".join(mobility.notes)


@pytest.mark.parametrize("offset_s", [0, 0.5])
def test_two_vehicles_without_ids_are_not_read_as_one(write_file, offset_s):
    rows = [f"{t + n * offset_s},{n},{200 + 10 * t + 40 * n},0" for t in range(9) for n in (0, 1)]
    path = write_file("\n".join(["time,taxi,x,y", *rows]))
    with pytest.raises(InputError, match="id_column"):
        read_mobility(path)
    assert len(read_mobility(path, id_column="taxi").tracks) == 2


def test_gpx_tracks_are_vehicles_and_other_timestamps_are_ignored(write_file):
    time = "<time>2001-01-01T00:00:00Z</time>"
    extensions = "<extensions><x:time>7</x:time><x:speed>3</x:speed></extensions>"
    text = make_gpx(
        make_track_points(range(1200), extra=extensions),
        make_track_points(range(5, 9), longitude_deg=11.501),
        header=f'<metadata>{time}</metadata><wpt lat="1" lon="2">{time}</wpt>',
    )
    path = write_file(gzip.compress(text.encode()), "drive.GPX.gz")
    first, second = read_mobility(path, z_column="ele").tracks
    assert_allclose(first.times_s - 1714640400, np.arange(1200))
    assert_allclose(first.elevations_m, 500 + np.arange(1200))
    assert_allclose(second.positions_m[0], [74.5, 55.6], atol=0.05)


def test_gpx_tolerates_an_occasional_repeated_timestamp(write_file):
    repeated = make_track_points([19], longitude_deg=11.50001)
    mobility = read_mobility(write_file(make_gpx(make_track_points(range(20)) + repeated), "a.gpx"))
    assert len(mobility.tracks[0].times_s) == 20
    assert "1 rows that repeat a time" in " ".join(mobility.notes)


def test_gpx_export_of_sumo_may_be_in_metres(write_file):
    points = [f'<trkpt lon="{5 + 14 * t}" lat="-4.8"><time>{t}.0</time></trkpt>' for t in range(3)]
    mobility = read_mobility(write_file(make_gpx("".join(points)), "a.gpx"))
    assert (mobility.origin, mobility.reference) == (None, "front")
    assert_allclose(mobility.tracks[0].positions_m[-1], [33, -4.8])


def test_ns2_node_stops_on_arrival_and_is_redirected_from_its_current_position(write_file):
    commands = [(2, "30 0 10"), (10, "30 1000 5"), (12, "0 10 15")]
    text = "".join(f'$ns_ at {time} "$node_(0) setdest {move}"\n' for time, move in commands)
    header = "# nodes: 1\n$god_ set-dist 0 1 2\n"
    (track,) = read_mobility(write_file(header + text + NS2_ORIGIN, "scen-1")).tracks
    expected_m = [[0, 0], [0, 0], [15, 0], [30, 0], [30, 0], [30, 10], [0, 10]]
    assert_allclose(get_positions_m(track, [0, 2, 3.5, 5, 10, 12, 14]), expected_m, atol=1e-9)
    assert track.times_s[[0, -1]].tolist() == [0, 14]


def test_ns2_window_includes_static_nodes_and_parts_of_long_moves(write_file):
    static_node = "$node_(1) set X_ 5\n$node_(1) set Y_ 7\n$node_(1) set Z_ 3\n"
    text = NS2_ORIGIN + static_node + '$ns_ at 0 "$node_(0) setdest 1000 0 2"'
    moving, static = read_mobility(write_file(text, "a.ns_movements"), window=(100, 110)).tracks
    assert_allclose(moving.positions_m[[0, -1]], [[200, 0], [220, 0]])
    assert_allclose(static.positions_m, [[5, 7]] * 11)
    assert_allclose(static.elevations_m, 3)


def test_ns2_scheduled_set_is_a_jump(write_file):
    commands = ["0 setdest 100 0 10", "3 set X_ 500", "3 set Y_ 9", "4 setdest 510 9 10"]
    text = "".join('$ns_ at {} "$node_(0) {}"\n'.format(*line.split(" ", 1)) for line in commands)
    before, after = read_mobility(write_file(NS2_ORIGIN + text, "a.tcl")).tracks
    assert_allclose(before.positions_m[-1], [30, 0], atol=0.02)
    assert_allclose(get_positions_m(after, [3, 4, 5]), [[500, 9], [500, 9], [510, 9]])


def test_ns2_export_of_sumo_has_vehicles_only_during_their_trips(write_file):
    lines = []
    for node, depart_s in enumerate((0, 20)):
        lines += [f"$node_({node}) set X_ 5.1", f"$node_({node}) set Y_ 2"]
        lines += [
            f'$ns_ at {depart_s + t} "$node_({node}) setdest {5.1 + 10 * t} 2 10"' for t in range(4)
        ]
    mobility = read_mobility(write_file("\n".join(lines), "a.tcl"))
    assert [track.times_s[[0, -1]].tolist() for track in mobility.tracks] == [[0, 4], [20, 24]]
    assert mobility.reference == "front"


@pytest.mark.parametrize("options", [{}, {"time_column": "frame"}])
def test_frame_count_requires_a_frame_rate(write_file, options):
    with pytest.raises(InputError, match=r"counts frames.*frame_rate_hz = 25"):
        read_mobility(write_file(HIGHD), **options)
    track = read_mobility(write_file(HIGHD), frame_rate_hz=25, **options).tracks[0]
    assert_allclose(np.diff(track.times_s), 0.04)


def test_length_unit_applies_to_columns_whose_header_has_none(write_file):
    path = write_file("time,id,x,y (m),z,length,width_cm\n0,a,100,100,10,15,180\n")
    (track,) = read_mobility(path, length_unit="ft").tracks
    assert_allclose([*track.positions_m[0], *track.elevations_m], [30.48, 100, 3.048])
    assert track.size_m == (4.572, 1.8, None)


def test_size_is_the_median_of_positive_values(write_file):
    rows = [f"{t},a,{200 + t},0,{length},1.6\n" for t, length in enumerate([3.5, 0, 3.6, 9, ""])]
    (track,) = read_mobility(write_file("time,id,x,y,length,width\n" + "".join(rows))).tracks
    assert track.size_m == (3.6, 1.6, None)


def test_width_and_height_alone_are_not_taken_as_sizes(write_file):
    path = write_file("time,id,x,y,width,height\n0,a,200,0,4.5,1.9\n")
    mobility = read_mobility(path)
    assert mobility.tracks[0].size_m == (None, None, None)
    assert "(width) and column 6 (height) were not used" in " ".join(mobility.notes)
    (track,) = read_mobility(path, length_column="width", width_column="height").tracks
    assert track.size_m == (4.5, 1.9, None)


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.gpx", make_gpx('<trkpt lat="1" lon="2"/>'), {}, "line 2: <trkpt> has no <time>"),
        ("a.gpx", make_gpx(header='<rte><rtept lat="1" lon="2"/></rte>'), {}, "no <trkpt>"),
        ("a.tcl", NS2_TRACE.replace("30.0", "$x"), {}, "line 5.*literal numbers"),
        ("a.tcl", NS2_TRACE.replace("$node_(0) set Y_ 20.0", ""), {}, "no initial position.*Y_"),
        ("a.tcl", NS2_TRACE.replace("10.00", "-1"), {}, r"line 4.*speed \(-1\)"),
        ("a.tcl", NS2_TRACE.replace("10.00", "1e-9"), {}, "speeds of node 0"),
        ("a.csv", HIGHD, {"frame_rate_hz": 25, "time_unit": "s"}, "remove one"),
        ("a.csv", NGSIM, NGSIM_OPTIONS, r"v_Width\): '6' is too wide.*length_unit"),
        ("a.csv", "time,id,x_ft,y_ft,z\n0,a,900,0,3\n", {}, r"\(z\) has no unit.*length_unit"),
        ("a.csv", "time,id,x,y,length,width\n0,a,900,0,-1,2\n", {}, "'-1' is not a size"),
    ],
)
def test_invalid_trajectories_are_rejected_with_the_cause(write_file, name, text, options, message):
    with pytest.raises(InputError, match=message):
        read_mobility(write_file(text, name), **options)


def test_drone_table_with_centre_columns_is_detected(write_file):
    rows = [f"0,7,{frame},{frame},{200 + frame},-20,0,1.8,4.6\n" for frame in range(3)]
    header = "recordingId,trackId,frame,trackLifetime,xCenter,yCenter,heading,width,length\n"
    path = write_file(header + "".join(rows))
    assert detect_file_kind(path, {})[0] == "mobility"
    (track,) = read_mobility(path, frame_rate_hz=25).tracks
    assert (track.id, track.size_m) == ("7", (4.6, 1.8, None))
    assert_allclose(track.positions_m[-1], [202, -20])
