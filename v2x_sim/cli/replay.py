"""The `v2x-sim replay` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from v2x_sim.cli.options import ResultsDirectoryArgument


def replay_command(
    directory: ResultsDirectoryArgument,
    run: Annotated[int, Option(metavar="N", help="Run index, from 0.")] = 0,
    policy: Annotated[
        list[str] | None, Option(metavar="LABEL", help="May be repeated. Default: the first six.")
    ] = None,
    seat: Annotated[int, Option(metavar="N", help="On a road: the agent index, from 0.")] = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: DIR/replays.")] = None,
) -> None:
    """Simulate one stored run again, and plot it slot by slot."""
    from v2x_sim.analysis.replay import replay
    from v2x_sim.cli.console import print_text

    replay_result = replay(directory, run, policies=policy or (), seat=seat, out=out)
    print_text(f"Run {run} matches the stored results exactly. Figures, each also as PDF and CSV:")
    for trace, path in zip(replay_result.recordings, replay_result.files, strict=True):
        print_text(f"  {trace.title}: {path}")
    for note in replay_result.notes:
        print_text(note)
