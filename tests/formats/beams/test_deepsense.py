"""Reading and fetching DeepSense 6G scenarios."""

import hashlib
import shutil
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import v2x_sim
from tests import support
from v2x_sim.cli import app
from v2x_sim.errors import InputError
from v2x_sim.formats.beams import read_beams
from v2x_sim.formats.beams.fetch import CHECKSUMS, fetch_deepsense
from v2x_sim.world.trace import TraceScenario

POWERS = np.array([[0.1, 0.5, 0.2], [0.2, np.nan, 0.3], [0.4, 0.3, 0.1], [0.6, 0.2, 0.1]])
TIMESTAMPS = ["23-59-59-900", "00-00-00-0", "00-00-00-83", "00-01-00-0"]


@pytest.fixture
def index_path(write_file):
    """The index CSV of a minimal download, with incorrect uncalibrated GPS and beam labels."""
    lines = [
        "index,unit1_pwr_60ghz,unit1_loc,unit2_loc,unit2_loc_cal,,unit1_beam,seq_index,time_stamp[UTC]"
    ]
    write_file("60\r\n10\r\n\r\n", "download/scenario5/station.txt")
    write_file("60.001\n10\n", "download/scenario5/car.txt")
    for sample_index, row in enumerate(POWERS):
        write_file(
            "".join(f"{value}\r\n" for value in row),
            f"download/scenario5/unit1/power_{sample_index}.txt",
        )
        files = f"./unit1/power_{sample_index}.txt,./station.txt,./station.txt,./car.txt"
        lines.append(
            f"{sample_index + 1},{files},,2,{1 + sample_index // 3},['{TIMESTAMPS[sample_index]}']"
        )
    return write_file("\r\n".join(lines), "download/scenario5/scenario5.csv")


@pytest.fixture
def array_directory(tmp_path):
    directory = tmp_path / "arrays"
    directory.mkdir()
    arrays = {"unit1_pwr_60ghz": POWERS, "seq_index": [1, 1, 1, 2], "unit1_loc": [[60, 10]] * 4}
    arrays |= {"unit2_loc": [[60, 10]] * 4, "unit2_loc_cal": [[60.001, 10]] * 4}
    for modality, array in arrays.items():
        np.save(directory / f"scenario5_{modality}_1-4.npy", array)
    return directory


def make_zip(index_path):
    return shutil.make_archive(index_path.parents[2] / "archive", "zip", index_path.parents[1])


def assert_expected_table(table):
    assert_allclose(table.values[table.measured], POWERS[~np.isnan(POWERS)])
    assert table.pass_starts.tolist() == [0, 3, 4]
    assert_allclose(table.positions_m, [[0, 111.412]] * 4, atol=0.01)
    assert "CC BY-NC-SA" in table.notes[0]


def test_download_is_read_from_index_directory_or_zip(index_path):
    for path in (index_path, index_path.parent, index_path.parents[1], make_zip(index_path)):
        assert_expected_table(table := read_beams(path))
        assert table.citations == ("alkhateeb2023",)
        assert_allclose(np.diff(table.times_s)[:2], [0.1, 0.083])
        assert table.locate(2, 0).endswith("line 4, value 1 of ./unit1/power_2.txt")


def test_arrays_are_read_from_file_or_directory(array_directory):
    assert_expected_table(read_beams(array_directory))
    assert_expected_table(read_beams(array_directory / "scenario5_unit1_pwr_60ghz_1-4.npy"))
    assert read_beams(array_directory).citations == ("alkhateeb2023", "morais2023")
    with pytest.raises(InputError, match="remove pass_column"):
        read_beams(array_directory, pass_column=1)
    (array_directory / "scenario5_seq_index_1-4.npy").unlink()
    with pytest.raises(InputError, match="marks the passes"):
        read_beams(array_directory)


@pytest.mark.parametrize(
    "name", ["../outside.txt", "unit1/../../outside.txt", "..\\outside.txt", "{}"]
)
def test_path_outside_the_index_directory_is_rejected(write_file, index_path, name):
    outside_path = write_file("1 2 3", "download/outside.txt")
    index_path.write_text(
        index_path.read_text().replace("./unit1/power_2.txt", name.format(outside_path))
    )
    for path in (index_path, make_zip(index_path)):
        with pytest.raises(InputError, match=r"line 4.*outside"):
            read_beams(path)


def test_symlink_outside_the_index_directory_is_rejected(write_file, index_path):
    (link := index_path.parent / "unit1" / "power_2.txt").unlink()
    link.symlink_to(write_file("1 2 3", "outside.txt"))
    with pytest.raises(InputError, match="outside"):
        read_beams(index_path)


def test_invalid_download_is_rejected(write_file, index_path):
    write_file("1 2", "download/scenario5/unit1/power_2.txt")
    with pytest.raises(InputError, match=r"line 4.*has 2 finite values"):
        read_beams(index_path)
    with pytest.raises(InputError, match="task downloads are shuffled"):
        read_beams(write_file("index,unit2_loc_1,unit1_pwr_1,beam_index_1\n9,./a.txt,./b.txt,3\n"))


def run_random_policy(file, output_directory=None):
    """Return the regret, and the number of runs that were not in the cache."""
    scenario = {"kind": "trace", "file": str(file), "unit": "linear"}
    results = support.run_study(scenario, {"name": "random"}, runs=1, out=output_directory)
    return results.summary["regret"].item(), results.manifest["computed_runs"]


@pytest.mark.parametrize("use_directory", [False, True])
def test_input_paths_suffice_to_read_the_scenario(
    index_path, array_directory, write_file, tmp_path, use_directory
):
    write_file("", "download/scenario5/unit1/photo.jpg")
    for file, count in (index_path, 7), (array_directory / "scenario5_unit1_pwr_60ghz_1-4.npy", 4):
        source = file.parent if use_directory else file
        inputs = TraceScenario(file=source, unit="linear").get_input_paths()
        assert len(inputs) == count
        for input_path in inputs:
            write_file(input_path.read_bytes(), "copy" / input_path.relative_to(tmp_path))
        assert_expected_table(read_beams(tmp_path / "copy" / source.relative_to(tmp_path)))


@pytest.mark.parametrize("use_directory", [False, True])
def test_cached_result_is_invalidated_only_by_input_files(
    index_path, array_directory, write_file, tmp_path, use_directory, interpreted
):
    edits = {
        index_path: lambda: write_file("0.9 0.1 0.1", "download/scenario5/unit1/power_0.txt"),
        array_directory / "scenario5_unit1_pwr_60ghz_1-4.npy": lambda: np.save(
            array_directory / "scenario5_seq_index_1-4.npy", [1, 1, 1, 1]
        ),
    }
    for file, apply_edit in edits.items():
        source, output_directory = (
            file.parent if use_directory else file,
            tmp_path / f"out{file.suffix}",
        )
        original_regret, _ = run_random_policy(source, output_directory)
        write_file("not an input", file.with_name("notes.txt"))
        assert run_random_policy(source, output_directory) == (original_regret, 0)
        apply_edit()
        assert (
            run_random_policy(source, output_directory)[0]
            == run_random_policy(source)[0]
            != original_regret
        )


@pytest.fixture
def mirror_server(array_directory, write_file, tmp_path, monkeypatch):
    """A loopback HTTP server that serves `array_directory` as the DeepSense mirror."""
    checksums = [
        f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}"
        for path in array_directory.iterdir()
    ]
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=array_directory)
    )
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("V2X_SIM_DEEPSENSE_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("V2X_SIM_DATA", str(tmp_path / "cache"))
    monkeypatch.setattr(
        "v2x_sim.formats.beams.fetch.CHECKSUMS", write_file("\n".join(checksums), "sums.txt")
    )
    yield
    server.shutdown()
    server.server_close()


def test_fetch_prints_the_licence_and_caches_the_download(mirror_server, array_directory):
    output = CliRunner().invoke(app, ["fetch", "deepsense", "5"], catch_exceptions=False).stdout
    shutil.rmtree(array_directory)
    assert_expected_table(read_beams(path := fetch_deepsense(5)))
    assert all(text in output for text in ("CC BY-NC-SA 4.0", "Alkhateeb", "Morais", str(path)))


def test_builtin_study_fetches_its_scenario(mirror_server, interpreted):
    manifest = v2x_sim.run("deepsense-5", runs=1, workers=1).manifest
    assert (manifest["study"], len(manifest["inputs"]), manifest["failures"]) == (
        "deepsense-5",
        4,
        {},
    )
    files = [
        v2x_sim.Study.from_source(f"deepsense-{number}").document["scenario"]["file"]
        for number in range(1, 10)
    ]
    assert files == [f"deepsense:{number}" for number in range(1, 10)]


def test_fetch_rejects_modified_missing_and_unknown_files(mirror_server, array_directory, tmp_path):
    (served_path := array_directory / "scenario5_seq_index_1-4.npy").write_bytes(b"other")
    with pytest.raises(InputError, match="SHA256"):
        fetch_deepsense(5)
    assert not (tmp_path / "cache" / served_path.name).exists()
    served_path.unlink()
    with pytest.raises(InputError, match="404"):
        fetch_deepsense(5)
    with pytest.raises(InputError, match="from 1 to 9"):
        fetch_deepsense(10)


def test_real_arrays_match_the_checksums_and_the_drives(data_directory):
    checksums = dict(line.split() for line in CHECKSUMS.read_text().splitlines())
    for path in (data_directory / "deepsense_npy").glob("*.npy"):
        assert hashlib.sha256(path.read_bytes()).hexdigest() == checksums[path.name]
    for scenario in (3, 6):
        table = read_beams(
            next((data_directory / "deepsense_npy").glob(f"scenario{scenario}_unit1_pwr*"))
        )
        drive = read_beams(data_directory / "drives" / f"deepsense_{scenario}.csv.gz")
        assert_allclose(table.values, drive.values, rtol=5e-5)  # the drives keep five digits
        assert table.pass_starts.tolist() == drive.pass_starts.tolist()
        assert_allclose(table.positions_m - table.positions_m[0], drive.positions_m, atol=0.01)


def test_best_beams_of_a_real_download_match_its_labels(data_directory):
    path = data_directory / "deepsense_download.zip"
    rows = zipfile.Path(path, "scenario9/scenario9.csv").read_text().splitlines()[1:]
    table = read_beams(path)
    assert [table.names[beam_index] for beam_index in table.values.argmax(axis=1)] == [
        row.split(",")[10] for row in rows
    ]
    assert table.pass_names == ("1", "2")
