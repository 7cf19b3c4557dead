"""The arguments and options that several commands share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from v2x_sim.errors import InputError

StudyArgument = Annotated[str, Argument(metavar="STUDY", help="A study file, or a built-in name.")]
ResultsDirectoryArgument = Annotated[
    Path, Argument(metavar="DIR", help="The output directory of `run`.")
]
RunsOption = Annotated[int | None, Option(metavar="N", help="Override the number of runs.")]
WorkersOption = Annotated[
    int | None, Option(metavar="N", help="Thread count. Default: one for each core.")
]
FreshOption = Annotated[bool, Option("--fresh", help="Delete the cached runs in DIR first.")]
AssumeUnchanged = Annotated[
    bool,
    Option(
        "--assume-unchanged",
        help="Also reuse the cached runs of interpreted policies and user-defined scenarios.",
    ),
]
OverridesOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key, such as scenario.slots=800."),
]


def parse_overrides(settings: list[str] | None) -> dict[str, Any]:
    """Parse `--set KEY=VALUE` options. A value that is not valid TOML is taken as a string."""
    overrides = {}
    for setting in settings or ():
        key, separator, value = setting.partition("=")
        if not separator or not key.strip():
            raise InputError(f"--set {setting}: write KEY=VALUE, such as scenario.slots=800")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key.strip()] = value.strip()
    return overrides
