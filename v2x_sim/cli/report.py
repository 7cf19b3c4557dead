"""The `v2x-sim report` command."""

from typing import Annotated

from typer import Option

from v2x_sim.cli.options import ResultsDirectoryArgument


def report_command(
    directory: ResultsDirectoryArgument,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The ranking metric. Default: as in `run`.")
    ] = None,
) -> None:
    """Write the report, figures and table of stored results."""
    from v2x_sim import load
    from v2x_sim.analysis.report import PAGE, write_report
    from v2x_sim.cli.console import print_text

    print_text(f"\n{write_report(load(directory), metric, print_text)}\n")
    print_text(f"Report: {directory / PAGE}")
