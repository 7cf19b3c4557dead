"""Results stored in every released format can still be opened."""

import shutil
from pathlib import Path

import pytest

import v2x_sim
from v2x_sim.analysis.report import write_report
from v2x_sim.study.results import TABLE_NAMES


@pytest.mark.parametrize(
    "directory", sorted(Path(__file__).parent.glob("stored/format-*")), ids=lambda path: path.name
)
def test_results_in_each_stored_format_open_and_produce_a_report(directory, tmp_path):
    results = v2x_sim.load(directory)
    row_counts = {name: len(getattr(results, name)) for name in TABLE_NAMES}
    assert [row_counts[name] for name in ("runs", "curves", "passes", "choices")] == [9, 27, 6, 27]
    assert results.summary.label.tolist() == ["ucb", "ucb", "glr"]
    assert results.runs.groupby("cell").regret.mean().tolist() == pytest.approx(
        results.summary.regret
    )
    write_report(v2x_sim.load(copy := shutil.copytree(directory, tmp_path / "copy")))
    assert "<bdi>glr</bdi>" in (copy / "report.html").read_text(encoding="utf-8")
