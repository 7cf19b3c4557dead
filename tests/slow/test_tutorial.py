"""Follows docs/tutorial.md word for word, with a synthetic SUMO trace and beam trace."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")


def make_floating_car_data():
    def step(time_s):
        vehicles = (
            f'<vehicle id="v{n}" x="{30 * n + 20 * time_s}" y="{3.5 * (n % 2)}" angle="90"'
            f' type="{"truck" if n % 3 == 0 else "passenger"}" speed="20"/>'
            for n in range(8)
        )
        return f'<timestep time="{time_s}">{"".join(vehicles)}</timestep>'

    return f"<fcd-export>{''.join(map(step, range(4)))}</fcd-export>"


def make_beam_trace():
    lobe = np.tile(np.linspace(0, 15, 30), 5)[:, None]
    levels_db = np.maximum(-((np.arange(16) - lobe) ** 2), -15)
    header = ",".join(["pass", *(f"beam_{n}" for n in range(16))])
    rows = (",".join(map(str, [n // 30, *row.round(2)])) for n, row in enumerate(levels_db))
    return "\n".join([header, *rows])


def test_the_tutorial(tmp_path, capfd):
    files = dict(re.findall(r"<!-- file: (\S+) -->\n```\w+\n(.*?)```", TUTORIAL, re.DOTALL))
    for name, text in (
        files | {"fcd.xml": make_floating_car_data(), "drive.csv": make_beam_trace()}
    ).items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for commands in re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL):
        subprocess.run(
            ["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True
        )
    assert "interpreted" not in capfd.readouterr().err, "the starter's policies must compile"
    for output in "regret.pdf", "paper/table.tex", "paper/methods.txt", "results/sumo/report.html":
        assert (tmp_path / output).stat().st_size
    assert b"/Type3" not in (tmp_path / "regret.pdf").read_bytes()
