import pytest

from v2x_sim.analysis.inspection import inspect_file

FILES = {
    "beams.csv": (
        "pass,time,x,y,b1,b2\nA,0,0,5,1,2\nA,0.25,3,4,,2\nA,0.5,6,3,3,8\nB,9,1,1,3,2\n",
        ["(beams)", "Passes: 2, of 1 to 3 samples", "at 4 Hz", "Gaps: 1 ", "Values: 1 to 8"],
    ),
    "cars.csv": (
        "time,id,type,x,y\n0,a,bus,0,5\n0.5,a,bus,9,5\n0,b,ped,2,7\n",
        [
            "(mobility)",
            "types: bus (1)\n",
            "1 vehicle and 1 person\n",
            "0 to 9 m east, 5 to 7 m north",
        ],
    ),
    "fcd.xml": (
        '<fcd-export><timestep time="3"><vehicle id="a" x="500" y="2"/></timestep></fcd-export>',
        ["(mobility)", "Times: 3 to 3 s", "Samples: 1\n", "Coordinates: metres"],
    ),
    "poly.xml": (
        '<additional><poly type="building" shape="0,0 4,0 4,3"/></additional>',
        ["(buildings)", "types: building (1)", "0 to 4 m east, 0 to 3 m north"],
    ),
    "array.csv": (
        "angle,b1,b2\n-30,9,1\n30,2,8\n",
        ["(pattern)", "Columns: angle, b1, b2", "Values: 1 to 9"],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_file_kind_is_detected_and_described(write_file, name):
    text, expected_findings = FILES[name]
    output = inspect_file(write_file(text, name), {}, should_plot=False)
    assert [finding for finding in expected_findings if finding not in output] == []


def test_real_sumo_output_is_described(data_directory):
    output = inspect_file(
        data_directory / "mobility" / "a10kw_geo.fcd.xml.gz", {}, should_plot=False
    )
    assert all(text in output for text in ("153 vehicles", "at 10 Hz", "Coordinates: degrees"))
