"""Downloads the DeepSense 6G arrays that Morais et al. published."""

import os
from pathlib import Path

from v2x_sim.errors import InputError
from v2x_sim.formats.beams.deepsense import ARRAYS_CITATION, CITATION, LICENCE, POWER_ARRAY_NAME

COMMIT = "a95188eb527b94cc93d83e0b56d0f8cc27ae4dbf"
BASE_URL = (
    f"https://raw.githubusercontent.com/jmoraispk/Position-Beam-Prediction/{COMMIT}"
    "/Gathered_data_DEV"
)
CHECKSUMS = Path(__file__).with_name("deepsense_checksums.txt")
TERMS = f"{LICENCE}\n{CITATION}\n{ARRAYS_CITATION}"


def fetch_deepsense(scenario: int | str) -> Path:
    """Download a scenario's arrays, or verify the cached ones, and return the power array's path.

    The environment variable V2X_SIM_DATA overrides the cache directory, and V2X_SIM_DEEPSENSE_URL
    the base URL.

    Args:
        scenario: The scenario number, from 1 to 9.
    """
    import pooch

    directory = Path(os.environ.get("V2X_SIM_DATA") or pooch.os_cache("v2x-sim")).expanduser()
    downloader = pooch.create(
        directory.resolve(), os.environ.get("V2X_SIM_DEEPSENSE_URL") or BASE_URL
    )
    downloader.load_registry(CHECKSUMS)
    names: list[str] = [
        name for name in downloader.registry if name.startswith(f"scenario{scenario}_")
    ]
    power_name = next(filter(POWER_ARRAY_NAME.fullmatch, names), None)
    if power_name is None:
        raise InputError(
            f"DeepSense 6G scenario {scenario} cannot be fetched; choose one from 1 to 9, "
            "or download it from deepsense6g.net and give the zip file's path"
        )
    for name in names:
        try:
            downloader.fetch(name)
        except (OSError, ValueError) as error:  # a network error, or a checksum mismatch
            raise InputError(
                f"{downloader.get_url(name)} could not be fetched ({error}); check the connection, "
                f"or copy the files named scenario{scenario}_* into {directory}"
            ) from error
    return directory.resolve() / power_name


def resolve_dataset_path(file: object) -> object:
    """Fetch a study's `file = "deepsense:3"` and return its path. Other values are unchanged."""
    if isinstance(file, str) and file.startswith("deepsense:"):
        return fetch_deepsense(file.removeprefix("deepsense:"))
    return file
