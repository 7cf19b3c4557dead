"""Deletes cached runs and earlier results from output directories, for `clean` and `--fresh`."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from v2x_sim.errors import InputError
from v2x_sim.study.results import BACKUP_DIRECTORY, MANIFEST_FILE
from v2x_sim.study.storage.output_directory import STATE_DIRECTORY
from v2x_sim.study.storage.results_directory import RESULT_NAMES, get_cache_directory


def get_tuning_cache_directory(output_directory: Path) -> Path:
    """Return the directory in which a leaderboard stores its tuned parameters."""
    return output_directory / STATE_DIRECTORY / "tuned"


def find_output_directories(root_directory: Path) -> list[Path]:
    """Return each directory at or below `root_directory` that a command has written to.

    Raises:
        InputError: There is none.
    """
    directories = sorted(
        path.parent for path in root_directory.rglob(STATE_DIRECTORY) if path.is_dir()
    )
    if not directories:
        raise InputError(
            f"{root_directory} contains no output directory; pass the --out of a study"
        )
    return directories


def delete_stored_work(output_directory: Path) -> int:
    """Delete the cached runs and tuned parameters, and return their size in bytes.

    Results are kept. The directories stay too, since another command may be writing to them.
    """
    directories = (
        get_cache_directory(output_directory),
        get_tuning_cache_directory(output_directory),
    )
    return _delete_paths(path for directory in directories for path in directory.glob("*"))


def list_earlier_results(output_directory: Path) -> list[Path]:
    """Return the directories `earlier/N` that hold a study's results, oldest first."""
    directories = (
        path.parent for path in (output_directory / BACKUP_DIRECTORY).glob(f"*/{MANIFEST_FILE}")
    )
    numbered = (directory for directory in directories if directory.name.isdecimal())
    return sorted(numbered, key=lambda directory: int(directory.name))


def delete_earlier_results(results_directory: Path) -> int:
    """Delete the results and report in one `earlier/N`, and return their size in bytes.

    Files with other names are the user's, and are kept.
    """
    byte_count = _delete_paths(
        results_directory / name for name in (*RESULT_NAMES, STATE_DIRECTORY)
    )
    for directory in results_directory, results_directory.parent:
        with suppress(OSError):  # not empty
            directory.rmdir()
    return byte_count


def _delete_paths(paths: Iterable[Path]) -> int:
    byte_count = 0
    for path in list(paths):
        with suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                byte_count += sum(file.lstat().st_size for file in path.rglob("*"))
                shutil.rmtree(path)
            else:
                byte_count += path.lstat().st_size
                path.unlink()
    return byte_count
