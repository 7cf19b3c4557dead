"""Writes all metrics of a trace, with confidence intervals both over passes and over runs."""

from pathlib import Path

from v2x_sim.analysis.standings import Standings, get_interval_columns
from v2x_sim.core.scenario_metadata import PASS
from v2x_sim.metrics.intervals import INTERVAL_SUFFIXES
from v2x_sim.metrics.registry import list_pass_metrics
from v2x_sim.study.storage.csv_writer import write_frame_csv


def write_metrics_file(standings: Standings, figure_directory: Path) -> str:
    """Return the page's link to a file whose intervals include those of the results table.

    That is summary.csv, unless the table's intervals are over passes.
    """
    if standings.replication_unit != PASS:
        return "summary.csv"
    summary = standings.results.summary.set_index("cell", drop=False)
    metrics = [name for name in summary.columns if f"{name}_se" in summary]
    columns = [name + suffix for name in metrics for suffix in INTERVAL_SUFFIXES]
    table = summary.rename(columns={column: f"{column}_over_runs" for column in columns})
    for name in list_pass_metrics(standings.points[0]):
        estimates = standings.get_estimates(name, summary.index.tolist())
        for offset, column in enumerate(get_interval_columns(name)[1:], 1):
            position = list(table.columns).index(name) + offset
            table.insert(position, f"{column}_over_passes", estimates[column])
    write_frame_csv(figure_directory / "metrics.csv", table)
    return f"{figure_directory.name}/metrics.csv"
