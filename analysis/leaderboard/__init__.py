"""Tunes all policies with equal budgets on each benchmark, and ranks them on held-out data.

A benchmark is a [[contest]] table of the leaderboard's study file.
"""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import pandas as pd

from v2x_sim.analysis.leaderboard.config import LeaderboardConfig
from v2x_sim.analysis.leaderboard.instances import BenchmarkInstance, make_instances
from v2x_sim.analysis.leaderboard.page import render_page
from v2x_sim.analysis.leaderboard.ranking import InstanceResult, rank_policies
from v2x_sim.analysis.leaderboard.sites import trace_sites
from v2x_sim.analysis.leaderboard.tuned_policies import PolicyTuner, TunedParameters
from v2x_sim.study.execution.progress import ProgressCallback
from v2x_sim.study.runner import run
from v2x_sim.study.spec.study import Study, StudySource, with_overrides
from v2x_sim.study.storage import cleanup
from v2x_sim.study.storage.csv_writer import write_frame_csv
from v2x_sim.study.storage.output_directory import stage_outputs

PAGE, TABLE_FILE = "leaderboard.md", "leaderboard.csv"
INSTANCES_DIRECTORY = "heats"
"""The subdirectory of the output that stores each benchmark instance's results."""
SITES_DIRECTORY = "sites"
"""The subdirectory of the output that stores ray-traced paths."""


def leaderboard(
    study: StudySource,
    out: str | PathLike[str],
    *,
    workers: int | None = None,
    fresh: bool = False,
    assume_unchanged: bool = False,
    progress: ProgressCallback | None = None,
    on_start: Callable[[str], None] = lambda title: None,
) -> pd.DataFrame:
    """Run a study that has [[contest]] tables, and write its ranking.

    Args:
        study: A `Study`, a dict of study keys, a path or a built-in name.
        out: The output directory. Tuned parameters and results cached there are reused.
        workers: As in `v2x_sim.run`.
        fresh: As in `v2x_sim.run`.
        assume_unchanged: As in `v2x_sim.run`.
        progress: As in `v2x_sim.run`.
        on_start: Called with each benchmark instance's title before it is tuned.

    Returns:
        The rows of leaderboard.csv: one for each benchmark and policy.
    """
    leaderboard_study = Study.from_source(study)
    output_directory = Path(out)
    progress = progress or ProgressCallback()
    config = LeaderboardConfig.from_study(leaderboard_study)
    instances = make_instances(leaderboard_study, config)
    if untraced_studies := {
        instance.benchmark.label: instance.study
        for instance in instances
        if instance.benchmark.raytrace
    }:
        config = trace_sites(config, untraced_studies, output_directory / SITES_DIRECTORY, progress)
        instances = make_instances(leaderboard_study, config)
    cache_directory = cleanup.get_tuning_cache_directory(output_directory)
    tuner = PolicyTuner(config.budget, cache_directory, assume_unchanged, workers, progress)
    output_names = [PAGE, TABLE_FILE]
    with stage_outputs(output_directory, progress.on_warning, output_names) as staging_directory:
        if fresh:
            for directory in output_directory, *output_directory.glob(f"{INSTANCES_DIRECTORY}/*"):
                cleanup.delete_stored_work(directory)
        instance_results = []
        for instance_number, instance in enumerate(instances, 1):
            on_start(f"{instance.title} ({instance_number} of {len(instances)})")
            tuned_parameters = tuner.tune_instance(instance)
            results = run(
                _make_tuned_study(instance, tuned_parameters),
                output_directory / INSTANCES_DIRECTORY / instance.study.name,
                workers=workers,
                assume_unchanged=assume_unchanged,
                progress=progress,
            )
            instance_results.append(
                InstanceResult.from_results(instance, tuned_parameters, results)
            )
        ranking = rank_policies(config, instance_results)
        write_frame_csv(staging_directory / TABLE_FILE, ranking)
        (staging_directory / PAGE).write_text(render_page(ranking), encoding="utf-8")
    return ranking


def _make_tuned_study(
    instance: BenchmarkInstance, tuned_parameters: dict[str, TunedParameters]
) -> Study:
    """Return the instance's evaluation study with the tuned policies and their tuning records."""
    tables, records = [], {}
    for policy_config, _ in instance.policies:
        tuned = tuned_parameters[policy_config.title]
        tables.append(
            with_overrides(policy_config.table, tuned.values, instance.study.plugin_loader)
        )
        records.update(tuned.record)
    return instance.study.with_settings({"policy": tables, "tuned": records})
