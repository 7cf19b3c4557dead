"""The `v2x-sim run` command."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from v2x_sim.cli.leaderboard import run_leaderboard
from v2x_sim.cli.options import (
    AssumeUnchanged,
    FreshOption,
    OverridesOption,
    RunsOption,
    StudyArgument,
    WorkersOption,
    parse_overrides,
)
from v2x_sim.cli.report import report_command
from v2x_sim.errors import InputError

if TYPE_CHECKING:
    from v2x_sim import Results

MAX_NOTES = 40


def run_command(
    study: StudyArgument,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: results/STUDY.")] = None,
    runs: RunsOption = None,
    workers: WorkersOption = None,
    settings: OverridesOption = None,
    report: Annotated[bool, Option(help="Write the report and its figures.")] = True,
    fresh: FreshOption = False,
    assume_unchanged: AssumeUnchanged = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the cost.")] = False,
    device: Annotated[Literal["cpu", "cuda"], Option(help="Where the kernels run.")] = "cpu",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Compute shard I of N.")] = None,
) -> None:
    """Run a study, and store and show its results."""
    from v2x_sim import Study, StudyFailed, run
    from v2x_sim.cli.console import print_cost_estimate, print_summary, print_text, show_progress
    from v2x_sim.study.execution.cost_estimate import estimate_cost
    from v2x_sim.study.runner import run_shard

    overrides = parse_overrides(settings)
    if runs is not None:
        overrides["runs"] = runs
    loaded_study = Study.from_source(study).with_settings(overrides)
    out = out or Path("results", loaded_study.name)
    if "contest" in loaded_study.document:
        if runs is not None or dry_run or shard or scheduler or device != "cpu":
            raise InputError(
                "a leaderboard takes only --out, --workers, --set, --fresh and --assume-unchanged"
            )
        run_leaderboard(loaded_study, out, workers, fresh, assume_unchanged)
        return
    if dry_run:
        print_cost_estimate(estimate_cost(loaded_study, None if fresh else out, assume_unchanged))
        return
    if shard is not None:
        shard_match = re.fullmatch(r"(\d+)/(\d+)", shard)
        if not shard_match or scheduler or fresh:
            raise InputError("write --shard as I/N, such as 3/10, with no --scheduler or --fresh")
        shard_number, shard_count = map(int, shard_match.groups())
        with show_progress() as progress:
            run_count = run_shard(
                loaded_study,
                out,
                shard_number,
                shard_count,
                workers=workers,
                assume_unchanged=assume_unchanged,
                device=device,
                progress=progress,
            )
        print_text(
            f"Computed {run_count:,} runs. When all shards have ended, run again without --shard."
        )
        return
    failure = None
    try:
        with show_progress() as progress:
            results = run(
                loaded_study,
                out,
                workers=workers,
                fresh=fresh,
                assume_unchanged=assume_unchanged,
                device=device,
                client=scheduler,
                progress=progress,
            )
    except StudyFailed as error:
        results, failure = error.results, error
    _print_notes(results)
    if len(results.summary):
        print_summary(results)
        print_text(f"Results: {out}")
        if report:
            report_command(out)
    if failure:
        raise failure


def _print_notes(results: "Results") -> None:
    """Print how the inputs were interpreted: each distinct note of every sweep point."""
    from v2x_sim.cli.console import print_text

    scenarios = results.scenario_metadata
    notes = list(dict.fromkeys(note for scenario in scenarios for note in scenario.notes))
    for note in notes[:MAX_NOTES]:
        print_text(f"Note: {note}")
    if len(notes) > MAX_NOTES:
        print_text(f"{len(notes) - MAX_NOTES:,} more notes are in manifest.json.")
