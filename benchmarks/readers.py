"""Measure each reader's CPU time and memory on a generated file, and on one ten times as large.

python benchmarks/readers.py [--megabytes 3] [TEXT]

TEXT selects the cases whose name contains it. Memory is the increase of the peak RSS, on Linux.
"""

import argparse
import os
import resource
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.io import savemat

from v2x_sim.formats.beams import read_beams
from v2x_sim.formats.buildings import read_buildings
from v2x_sim.formats.mobility import read_mobility
from v2x_sim.formats.pattern import read_pattern
from v2x_sim.study.export import export
from v2x_sim.world.exported import ExportedWorld


def make_power_table(row_count: float, beam_count: float = 64) -> pd.DataFrame:
    """Return random powers in dB, with one column for each beam. The counts are rounded down."""
    values = np.random.default_rng(0).normal(-70, 5, (int(row_count), int(beam_count))).round(4)
    return pd.DataFrame(values).add_prefix("beam_").rename_axis("time_s")


def write_long_table(path: Path, megabytes: float) -> None:
    """Write a CSV file of about `megabytes`, with a row for each sample and beam."""
    make_power_table(700 * megabytes).melt(var_name="beam", ignore_index=False).to_csv(path)


def write_pattern(path: Path, megabytes: float) -> None:
    """Write an antenna pattern of about `megabytes`, with a row for each angle."""
    table = make_power_table(1750 * megabytes)
    table.set_index(pd.Index(np.linspace(-90, 90, len(table)), name="angle")).to_csv(path)


def write_deepsense_zip(path: Path, megabytes: float) -> None:
    """Write a DeepSense archive: an index table, and a file of linear powers for each sample."""
    powers = 10 ** (make_power_table(700 * megabytes).to_numpy() / 10)
    with zipfile.ZipFile(path, "w") as archive:
        rows = (f"{i},./{i}.txt,{i // 50}\n" for i in range(len(powers)))
        archive.writestr("scenario1.csv", "index,unit1_pwr_60ghz,seq_index\n" + "".join(rows))
        for i, row in enumerate(powers):
            archive.writestr(f"{i}.txt", "\n".join(map(str, row)))


def write_traffic_xml(path: Path, step_count: float, vehicle_count: float) -> None:
    """Write SUMO floating car data as XML, with time steps of 0.1 s."""
    with path.open("w") as file:
        file.write("<fcd-export>\n")
        for step in range(int(step_count)):
            file.write(f'    <timestep time="{step / 10:.2f}">\n')
            file.writelines(
                f'        <vehicle id="veh{i}" x="{step:.2f}" y="{3 * i:.2f}" angle="90.00" '
                f'type="passenger" speed="10.00" pos="{step:.2f}" lane="290296351_1"/>\n'
                for i in range(int(vehicle_count))
            )
            file.write("    </timestep>\n")
        file.write("</fcd-export>\n")


def write_traffic_csv(path: Path, step_count: float, vehicle_count: float) -> None:
    """Write SUMO floating car data as CSV, with time steps of 0.1 s."""
    keys = "id", "x", "y", "angle", "type", "speed", "pos", "lane"
    with path.open("w") as file:
        file.write(";".join(["timestep_time", *(f"vehicle_{key}" for key in keys)]) + "\n")
        file.writelines(
            f"{step / 10:.2f};veh{i};{step:.2f};{3 * i:.2f};90.00;passenger;10.00;{step:.2f};2_1\n"
            for step in range(int(step_count))
            for i in range(int(vehicle_count))
        )


def write_buildings(path: Path, megabytes: float) -> None:
    """Write a SUMO polygon file of about `megabytes`, with buildings on a grid."""
    with path.open("w") as file:
        file.write("<additional>\n")
        for i in range(int(6000 * megabytes)):
            corners = 30 * np.array(divmod(i, 300)) + [(0, 0), (20, 0), (20, 9), (9, 20), (0, 20)]
            shape = " ".join(f"{x:.2f},{y:.2f}" for x, y in corners)
            file.write(f'    <poly id="{i}" type="building.yes" color="255,230,230" fill="1" ')
            file.write(f'shape="{shape}"/>\n')
        file.write("</additional>\n")


def write_exported_links(path: Path, megabytes: float) -> None:
    """Export the links of a trace to a file of about `megabytes`."""
    trace = {
        "kind": "trace",
        "values": make_power_table(2 + 95 * megabytes).to_numpy(),
        "unit": "db",
    }
    export({"scenario": trace}, path)


def read_exported_links(path: Path) -> None:
    """Read and discard every chunk of run 0 of an exported file."""
    for _ in ExportedWorld(path).iter_chunks(0, range(1)):
        pass


class ReaderCase(NamedTuple):
    """A file format, with its generator and its reader."""

    suffix: str
    write: Callable[[Path, float], Any]
    """Takes the path, and the approximate file size in megabytes."""
    read: Callable[[Path], Any] = read_beams


CASES = {
    "Beams, CSV: rows": ReaderCase(
        ".csv", lambda path, mb: make_power_table(1750 * mb).to_csv(path)
    ),
    "Beams, CSV: columns": ReaderCase(
        ".csv", lambda path, mb: make_power_table(280, 400 * mb).to_csv(path)
    ),
    "Beams, CSV with decimal commas": ReaderCase(
        ".csv", lambda path, mb: make_power_table(1750 * mb).to_csv(path, sep=";", decimal=",")
    ),
    "Beams, long CSV": ReaderCase(".csv", write_long_table),
    "Beams, Excel": ReaderCase(".xlsx", lambda path, mb: make_power_table(200 * mb).to_excel(path)),
    "Beams, Parquet": ReaderCase(
        ".parquet", lambda path, mb: make_power_table(1600 * mb).to_parquet(path)
    ),
    "Beams, NumPy": ReaderCase(".npy", lambda path, mb: np.save(path, make_power_table(1950 * mb))),
    "Beams, MATLAB": ReaderCase(
        ".mat", lambda path, mb: savemat(path, {"a": make_power_table(1950 * mb).values})
    ),
    "DeepSense zip": ReaderCase(".zip", write_deepsense_zip),
    "Pattern, CSV": ReaderCase(".csv", write_pattern, partial(read_pattern, unit="db")),
    "Traffic, XML: time": ReaderCase(
        ".xml", lambda path, mb: write_traffic_xml(path, 80 * mb, 100), read_mobility
    ),
    "Traffic, XML: vehicles": ReaderCase(
        ".xml", lambda path, mb: write_traffic_xml(path, 10, 800 * mb), read_mobility
    ),
    "Traffic, CSV: time": ReaderCase(
        ".csv", lambda path, mb: write_traffic_csv(path, 170 * mb, 100), read_mobility
    ),
    "Traffic, CSV: vehicles": ReaderCase(
        ".csv", lambda path, mb: write_traffic_csv(path, 10, 1800 * mb), read_mobility
    ),
    "Traffic, CSV: a window of 10 s": ReaderCase(
        ".csv",
        lambda path, mb: write_traffic_csv(path, 170 * mb, 100),
        partial(read_mobility, window=(0, 10)),
    ),
    "Buildings": ReaderCase(".xml", write_buildings, read_buildings),
    "Exported links": ReaderCase(".parquet", write_exported_links, read_exported_links),
}


def write_case(name: str, path: Path, megabytes: float) -> None:
    """Write the input file of `CASES[name]`."""
    CASES[name].write(path, megabytes)


def measure_case(name: str, path: Path, warmup_path: Path) -> tuple[float, float]:
    """Return the minimum CPU seconds of three reads, and the first one's memory increase in MB.

    `warmup_path` is read first, so that imports are not measured.
    """

    def get_usage() -> np.ndarray:
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        children_s = sum(os.times()[2:4])  # MATLAB files are read in a subprocess
        return np.array([time.process_time() + children_s, peak_mb])

    def measure_read(path: Path) -> np.ndarray:
        start_usage = get_usage()
        CASES[name].read(path)
        return get_usage() - start_usage

    _, *usages = map(measure_read, [warmup_path, path, path, path])
    return min(seconds for seconds, _ in usages), usages[0][1]


def call_in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a forked process, since a process's peak memory cannot be reset."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    """Print each reader's time and memory use for two file sizes, a factor of 10 apart."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", metavar="TEXT", nargs="?", default="")
    parser.add_argument("--megabytes", type=float, default=3)
    arguments = parser.parse_args()
    print("| File | Size, MB | Time, s | Ratio of times | Memory, MB |\n|---|---|---|---|---|")
    for name in (name for name in CASES if arguments.pattern in name):
        with tempfile.TemporaryDirectory() as directory:
            sizes_mb = 0.02, arguments.megabytes, 10 * arguments.megabytes
            files = [Path(directory, f"{mb}{CASES[name].suffix}") for mb in sizes_mb]
            warmup_path, *paths = files
            for path, megabytes in zip(files, sizes_mb, strict=True):
                call_in_new_process(write_case, name, path, megabytes)
            small_mb, large_mb = (path.stat().st_size / 1e6 for path in paths)
            (small_s, small_memory_mb), (large_s, large_memory_mb) = (
                call_in_new_process(measure_case, name, path, warmup_path) for path in paths
            )
        print(
            f"| {name} | {small_mb:.2g} → {large_mb:.2g} | {small_s:.3f} → {large_s:.3f} "
            f"| {large_s / small_s:.1f} | {small_memory_mb:.0f} → {large_memory_mb:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
