"""The `v2x-sim new` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from v2x_sim import scenarios
from v2x_sim.errors import InputError
from v2x_sim.study.storage.atomic import write_atomically


def new_command(
    directory: Annotated[Path, Argument(metavar="DIR", help="The output directory.")],
) -> None:
    """Write a commented study.toml and a working my_policy.py to start from."""
    for template in scenarios.STARTER_FILES:
        if (path := directory / template.name).exists():
            raise InputError(f"{path} already exists; choose another directory")
    with write_atomically(directory) as staging_directory:
        for template in scenarios.STARTER_FILES:
            (staging_directory / template.name).write_bytes(template.read_bytes())
    print(f"Wrote study.toml and my_policy.py. Next: v2x-sim run {directory / 'study.toml'}")
