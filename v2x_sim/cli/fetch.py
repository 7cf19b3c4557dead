"""The `v2x-sim fetch` command."""

from enum import StrEnum
from typing import Annotated

from typer import Argument


class DatasetName(StrEnum):
    """The data sets that `v2x-sim fetch` can download."""

    deepsense = "deepsense"


def fetch_command(
    dataset: Annotated[DatasetName, Argument(metavar="deepsense", help="The dataset.")],
    scenario: Annotated[int, Argument(metavar="N", help="Scenario number, from 1 to 9.")],
) -> None:
    """Download a dataset of beam measurements, and verify its checksums."""
    from v2x_sim.formats.beams.fetch import TERMS, fetch_deepsense

    print(TERMS, flush=True)
    print(f"\nVerified: {fetch_deepsense(scenario)}, and the arrays beside it.")
    print(f'In a study: file = "{dataset}:{scenario}". Next: v2x-sim run {dataset}-{scenario}')
