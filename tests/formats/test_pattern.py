import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from v2x_sim.errors import InputError
from v2x_sim.formats.pattern import (
    is_pattern_directory,
    list_pattern_files,
    read_pattern,
    read_raw_pattern,
)


def test_angles_from_0_to_360_are_centred_on_boresight(write_file):
    path = write_file("Azimuth (°);b2;b1\n0;1,5;9\n90;2;8\n270;3;7\n360;1,5;9\n")
    pattern = read_pattern(path, unit="db")
    assert pattern.names == ("b1", "b2")
    assert pattern.angles_deg.tolist() == [-90, 0, 90]
    assert pattern.gains_db.tolist() == [[7, 3], [9, 1.5], [8, 2]]


def test_radians_and_linear_power_are_converted(write_file):
    pattern = read_pattern(write_file("angle_rad,b1,b2\n-1,100,1\n1,0.1,10\n"), unit="linear")
    assert_allclose(pattern.angles_deg, [-57.29578, 57.29578])
    assert_allclose(pattern.gains_db, [[20, 0], [-10, 10]])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("angle,b1,b2\n-30,1,2\n30,2,1\n", {}, "option unit"),
        ("angle,b1,b2\n-1,1,2\n1,2,1\n", {"unit": "db"}, "radians or degrees"),
        ("angle,b1,b2\n30,1,2\n30,2,1\n", {"unit": "db"}, "line 3.*twice"),
        ("angle,b1,b2\n0,1,2\n30,-2,1\n", {"unit": "linear"}, "line 3.*not a linear power"),
        ("b1,b2\n1,2\n2,1\n", {"unit": "db"}, "angle_column"),
    ],
)
def test_invalid_or_ambiguous_pattern_is_rejected(write_file, text, options, message):
    with pytest.raises(InputError, match=message):
        read_pattern(write_file(text), **options)


def get_peaks_deg(pattern):
    return pattern.angles_deg[pattern.gains_db.argmax(axis=0)].round(1).tolist()


MEAN_AND_BOUNDS_ROWS = "-1.0,11,10,12.5\n-0.5,21,19.5,22\n0,15,14,16\n0.5,9,8,10.5\n1.0,4,2,5\n"


@pytest.mark.parametrize(
    "header",
    [
        "snr_mean,snr_low,snr_high",
        "gain,gain_lower,gain_upper",
        "Median,CI low,CI high",
        "snr_p50,snr_p5,snr_p95",
        "snr_avg,snr_min,readings",
        "gain,gain_minus,gain_plus",
        "rssi_mean,rssi_5th,rssi_95th",
        "gain,gain_sd,gain_max",
    ],
)
def test_statistics_of_one_beam_require_a_column_choice(write_file, header):
    path, first = write_file(f"pan_rad,{header}\n{MEAN_AND_BOUNDS_ROWS}"), header.split(",")[0]
    with pytest.raises(InputError, match=rf'statistics.*beam_columns = \["{first}"\]'):
        read_pattern(path, unit="db")
    pattern = read_pattern(path, unit="db", beam_columns=[first])
    assert (pattern.gains_db.max(), get_peaks_deg(pattern)) == (21, [-28.6])
    assert any("were not used" in note for note in pattern.notes)


def test_angle_without_values_is_omitted_with_a_note(write_file):
    path = write_file("pan_rad,sector_1,sector_2\n-1.0,,\n-0.5,12,3\n0,8,8\n0.5,3,12\n1.0,1,4\n")
    pattern = read_pattern(path, unit="db")
    assert (pattern.gains_db.shape, get_peaks_deg(pattern)) == ((4, 2), [-28.6, 28.6])
    assert "left out: -57.2958°" in pattern.notes[0]


def test_single_gap_is_interpolated_and_edge_gap_gets_the_lowest_gain(write_file):
    path = write_file("angle,b1,b2\n30,4,9\n-30,12,-999\n-20,,2\n0,6,5\n")
    pattern = read_pattern(path, unit="db", missing_value=-999)
    assert pattern.gains_db.T.tolist() == [[12, 10, 6, 4], [2, 2, 5, 9]]
    with pytest.raises(InputError, match=r"line 3, column 3 \(b2\): not measured"):
        read_pattern(path, unit="db", missing_value=-999, gaps="refuse")


AZIMUTHS_DEG = [-60.0, -30, 0, 30, 60]
GAINS_DB = np.array([[10.0, 1], [14, 2], [6, 7], [2, 15], [0, 9]])


@pytest.mark.parametrize("name", ["el", "elev_deg", "tilt_rad"])
def test_elevation_vector_is_not_a_beam(tmp_path, name):
    savemat(path := tmp_path / "a.mat", {"az": AZIMUTHS_DEG, name: np.zeros(5), "gain": GAINS_DB})
    assert get_peaks_deg(read_pattern(path, unit="db")) == [-30, 30]


def test_array_with_beams_in_rows_requires_transpose(tmp_path):
    np.savez(path := tmp_path / "a.npz", az=AZIMUTHS_DEG, gain=GAINS_DB.T)
    with pytest.raises(InputError, match=r"az has 5 values.*transpose = true"):
        read_pattern(path, unit="db")
    assert get_peaks_deg(read_pattern(path, unit="db", transpose=True)) == [-30, 30]


def test_vector_variable_is_one_beam(tmp_path):
    np.savez(path := tmp_path / "a.npz", az=AZIMUTHS_DEG, el=np.zeros(5), gain=GAINS_DB[:, 0])
    assert get_peaks_deg(read_pattern(path, unit="db", variable="gain")) == [-30]


def test_several_elevations_require_a_cut(write_file):
    path = write_file("az,el,b1,b2\n-30,0,9,1\n30,0,2,8\n-30,10,5,0\n30,10,1,4\n")
    with pytest.raises(InputError, match=r"line 4.*set elevation to one of: 0, 10"):
        read_pattern(path, unit="db")
    assert read_pattern(path, unit="db", elevation=10).gains_db.tolist() == [[5, 0], [1, 4]]
    with pytest.raises(InputError, match="no row at elevation = 5"):
        read_pattern(path, unit="db", elevation=5)


def test_directory_gives_one_beam_per_file(write_file, tmp_path):
    files = [
        write_file("angle,gain\n-30,12\n0,6\n30,2\n", "sector_2.csv"),
        write_file("angle,gain\n-30,\n-15,3\n15,9\n30,14\n", "sector_10.csv"),
    ]
    write_file("Measured in 2024", "README.txt")
    write_file(b"\x89PNG", "plot.png")
    assert list_pattern_files(tmp_path) == files
    assert is_pattern_directory(tmp_path, {})
    for source in tmp_path, files:
        pattern = read_pattern(source, unit="db")
        assert pattern.names == ("sector_2", "sector_10")
        assert pattern.angles_deg.tolist() == [-30, -15, 0, 15, 30]
        assert pattern.gains_db.T.tolist() == [[12, 9, 6, 4, 2], [2, 3, 6, 9, 14]]


def test_options_apply_to_each_file_that_matches_the_glob(write_file, tmp_path):
    for name in "tx_1.csv", "tx_2.csv", "rx.csv":
        write_file(f"pan_rad,snr_mean,snr_low,snr_high\n-1.5,,,\n{MEAN_AND_BOUNDS_ROWS}", name)
    pattern = read_pattern(tmp_path, unit="db", file_glob="tx_*", beam_columns=["snr_mean"])
    assert (pattern.names, pattern.gains_db.shape) == (("tx_1", "tx_2"), (5, 2))
    with pytest.raises(InputError, match=r"rx\.csv has 3 beams.*beam_columns"):
        read_pattern(tmp_path, unit="db", beam_columns="rest")
    with pytest.raises(InputError, match=r"no table.*file_glob"):
        read_pattern(tmp_path, unit="db", file_glob="sector*")


def test_linear_gains_declared_as_db_are_rejected(write_file):
    path = write_file("angle,b1,b2\n-30,1,0.01\n-10,0.6,0.1\n0,0.3,0.3\n10,0.2,0.4\n30,0.1,0.5\n")
    with pytest.raises(InputError, match=r'from 0 to 1.*unit = "linear"'):
        read_pattern(path, unit="db")
    assert read_raw_pattern(path).gains_db[[0, -1]].tolist() == [[1, 0.01], [0.1, 0.5]]
