"""The `v2x-sim budget` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def budget_command(
    source: Annotated[str, Argument(metavar="DIR|STUDY", help="A road study, or its results.")],
    time: Annotated[
        float, Option(metavar="SECONDS", help="Time since the start of the run.")
    ] = 0.0,
    vehicle: Annotated[
        int | None, Option(metavar="N", help="Vehicle number. Default: the first in range.")
    ] = None,
    arm: Annotated[
        str | None, Option(metavar="NAME", help='Such as "unit 4 beam 17". Default: the best arm.')
    ] = None,
    run: Annotated[int, Option(metavar="N", help="Run index, from 0.")] = 0,
    scenario: Annotated[int, Option(metavar="N", help="Sweep point, from 1.")] = 1,
    out: Annotated[Path, Option(metavar="DIR", help="Output directory.")] = Path("budgets"),
) -> None:
    """Print and plot the link budget of one vehicle's link at one time."""
    from v2x_sim.analysis.budget import link_budget
    from v2x_sim.cli.console import print_table, print_text

    budget = link_budget(source, time, vehicle, arm, run=run, scenario=scenario)
    print_text(budget.title)
    rows = [
        [item, *(f"{value:z.2f}" for value in values)]
        for item, *values in budget.table.itertuples()
    ]
    print_table(["", *budget.table.columns], rows, is_numeric=True)
    print_text(budget.outcome)
    print_text(f"Figure, also as PDF and CSV: {budget.save(out, print_text)}")
