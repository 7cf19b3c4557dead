"""Writes into a directory that may hold a user's files, without overwriting any of them."""

import itertools
import json
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from v2x_sim.errors import InputError
from v2x_sim.study.results import BACKUP_DIRECTORY
from v2x_sim.study.storage.atomic import check_writable, write_atomically

STATE_DIRECTORY = ".v2x-sim"
_LOCK_FILE = "lock"


class OutputDirectory:
    """A directory in which only unmodified files that v2x-sim wrote are ever replaced.

    A file index records the size and modification time of each written file. File names in this
    class are POSIX paths relative to `path`.

    Attributes:
        path: The directory, which need not exist yet.
        lock: A reentrant inter-process lock on the directory.
    """

    def __init__(self, path: Path) -> None:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; pass a directory as --out")
        self.path = path
        self.lock = FileLock(path / STATE_DIRECTORY / _LOCK_FILE)
        self._file_index_path = path / STATE_DIRECTORY / "written.json"

    def require_unused_names(self, names: Iterable[str]) -> None:
        """Raise InputError if one of `names` exists and is not in the file index."""
        file_index = self._read_file_index()
        for name in names:
            if name not in file_index and (self.path / name).exists():
                raise InputError(f"{self.path / name} would be overwritten; choose another --out")

    @contextmanager
    def staging_directory(self) -> Iterator[Path]:
        """Yield a private temporary directory, from which `commit_files` moves files."""
        state_directory = self.path / STATE_DIRECTORY
        check_writable(state_directory)
        state_directory.mkdir(parents=True, exist_ok=True)
        with self.lock:
            self._delete_abandoned_staging_directories()
            staging_directory = state_directory / f"staging-{uuid.uuid4().hex}"
            staging_directory.mkdir()
            staging_lock = FileLock(staging_directory / _LOCK_FILE)
            staging_lock.acquire()
        try:
            yield staging_directory
        finally:
            staging_lock.release()
            shutil.rmtree(staging_directory, ignore_errors=True)

    def commit_all_files(self, staging_directory: Path, on_warning: Callable[[str], None]) -> None:
        """Commit every file in `staging_directory`, and call `on_warning` if any was backed up."""
        names = [
            path.relative_to(staging_directory).as_posix()
            for path in staging_directory.rglob("*")
            if path.is_file() and path.name != _LOCK_FILE
        ]
        if backup_directory := self.commit_files(staging_directory, names):
            on_warning(
                f"Existing output files had been edited, and were moved to {backup_directory}"
            )

    def commit_files(self, staging_directory: Path, names: list[str]) -> Path | None:
        """Move the files `names` from `staging_directory` into this directory, in that order.

        Returns:
            The backup directory of the files that the user created or edited under those names,
            or None if there were none.
        """
        with self.lock:
            file_index = self._read_file_index()
            modified_names = [
                name
                for name in names
                if (self.path / name).exists()
                and _get_size_and_mtime(self.path / name) != file_index.get(name)
            ]
            backup_directory = self.move_to_backup(modified_names)
            file_index |= {name: _get_size_and_mtime(staging_directory / name) for name in names}
            self._write_file_index(file_index)
            for name in names:
                (self.path / name).parent.mkdir(exist_ok=True)
                (staging_directory / name).replace(self.path / name)
            return backup_directory

    def move_to_backup(self, names: list[str]) -> Path | None:
        """Move `names` to a new directory `earlier/N` and return it. None if `names` is empty."""
        if not names:
            return None
        candidates = (self.path / BACKUP_DIRECTORY / str(number) for number in itertools.count(1))
        backup_directory = next(path for path in candidates if not path.exists())
        for name in names:
            (backup_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).rename(backup_directory / name)
        return backup_directory

    def _delete_abandoned_staging_directories(self) -> None:
        """Delete the staging directories of killed processes, whose locks are no longer held."""
        for directory in (self.path / STATE_DIRECTORY).glob("staging-*"):
            with suppress(Timeout):
                with FileLock(directory / _LOCK_FILE, timeout=0):
                    pass
                shutil.rmtree(directory, ignore_errors=True)

    def _read_file_index(self) -> dict[str, list[int]]:
        with suppress(OSError, ValueError):
            return dict(json.loads(self._file_index_path.read_bytes()))
        return {}

    def _write_file_index(self, file_index: dict[str, list[int]]) -> None:
        with write_atomically(self._file_index_path.parent) as temporary_directory:
            (temporary_directory / self._file_index_path.name).write_text(json.dumps(file_index))


@contextmanager
def stage_outputs(
    directory: Path, on_warning: Callable[[str], None], expected_names: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield a staging directory, whose files are committed to `directory` if the block succeeds.

    Args:
        directory: The output directory.
        on_warning: Receives a message if a user's file is moved to a backup directory.
        expected_names: File names to check for conflicts before the block runs.
    """
    output_directory = OutputDirectory(directory)
    output_directory.require_unused_names(expected_names)
    with output_directory.staging_directory() as staging_directory:
        yield staging_directory
        output_directory.commit_all_files(staging_directory, on_warning)


def _get_size_and_mtime(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
