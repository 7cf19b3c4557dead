"""Replays one stored run, and writes its true means, choices, indices and alarms by slot."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from v2x_sim.analysis import style
from v2x_sim.analysis.plots.recording import recording_figure
from v2x_sim.errors import InputError
from v2x_sim.study.replay import Replayer, RunTrace
from v2x_sim.study.results import Results, load
from v2x_sim.study.spec.validation_errors import suggest_name
from v2x_sim.study.storage.atomic import check_writable
from v2x_sim.study.storage.output_directory import stage_outputs

MAX_CONFIGURATIONS = 6


@dataclass(frozen=True)
class Replay:
    """The traces of a replayed run, with its output files and warnings."""

    recordings: list[RunTrace]
    files: list[Path]
    """The PNG of each trace. Its PDF and CSV have the same stem."""
    notes: list[str]


def replay(
    results: Results | str | PathLike[str],
    run: int = 0,
    *,
    policies: Sequence[str] = (),
    seat: int = 0,
    out: str | PathLike[str] | None = None,
) -> Replay:
    """Simulate a stored run again, and write a figure and a table for each policy.

    Args:
        results: `Results`, or their directory.
        run: The run index, from 0.
        policies: Labels, or titles of swept policies. Defaults to all. The first six are replayed.
        seat: On a road, the index of the agent whose view is recorded.
        out: The output directory. Defaults to `replays` in the results directory.

    Raises:
        InputError: If the run's metrics differ from the stored ones.
    """
    results = results if isinstance(results, Results) else load(results)
    output_directory = results.folder / "replays" if out is None else Path(out)
    configuration_indices = _select_configurations(results.cells, policies)
    replayer = Replayer(results)
    check_writable(output_directory)
    traces = [
        replayer.record(configuration_index, run, seat)
        for configuration_index in configuration_indices[:MAX_CONFIGURATIONS]
    ]
    notes = [
        f"The run's metrics are as stored, although {change}." for change in replayer.list_changes()
    ]
    files = []
    with stage_outputs(output_directory, notes.append) as staging_directory, style.paper():
        for configuration_index, trace in zip(configuration_indices, traces, strict=False):
            slug = re.sub(r"[^\w.]+", "-", trace.title, flags=re.ASCII).strip("-.")[:60]
            prefix = f"run-{run}-seat-{seat}" if seat else f"run-{run}"
            stem = f"{prefix}-cell-{configuration_index}-{slug}".rstrip("-")
            style.save(recording_figure(trace), staging_directory / stem, make_trace_table(trace))
            files.append(output_directory / f"{stem}.png")

    if any(trace.slots[-1] > len(trace.slots) for trace in traces):
        notes.append("The run is long, so its slots are subsampled. Totals still count every slot.")
    if len(configuration_indices) > MAX_CONFIGURATIONS:
        notes.append(
            f"These are the first {MAX_CONFIGURATIONS} of {len(configuration_indices)};"
            " choose with --policy."
        )
    return Replay(traces, files, notes)


def make_trace_table(trace: RunTrace) -> pd.DataFrame:
    """Return a row for each recorded slot, with the columns that docs/tuning.md lists."""
    names, slots = trace.names, trace.slots
    columns: dict[str, object] = {"slot": slots}
    if passes := trace.passes:
        columns["pass"] = np.array(list(passes))[np.searchsorted(list(passes.values()), slots) - 1]
    for action_index, arms in enumerate(trace.arms.T):
        column_name = f"arm_{action_index + 1}" if action_index else "arm"
        columns[column_name] = np.where(arms < 0, "", np.array(names)[arms])
    columns |= {f"{name}_so_far": total for name, total in trace.totals.items()}
    for prefix, values in trace.quantities.items():
        columns |= {
            f"{prefix}_{name}": arm_values for name, arm_values in zip(names, values.T, strict=True)
        }
    return pd.DataFrame(columns)


def _select_configurations(configurations: pd.DataFrame, policies: Sequence[str]) -> list[int]:
    known_names = {*configurations["label"], *configurations["title"]}
    for name in policies:
        if name not in known_names:
            raise InputError(
                f"the results have no policy {name!r}; {suggest_name(name, known_names)}"
            )
    if configurations.empty:
        raise InputError("every policy of these results failed, so there is no run to replay")
    if not policies:
        return list(configurations["cell"])
    is_selected = configurations["label"].isin(policies) | configurations["title"].isin(policies)
    return list(configurations["cell"][is_selected])
