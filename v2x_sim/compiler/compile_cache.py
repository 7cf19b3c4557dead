"""Adds integrity checks and a size limit to numba's disk cache.

numba unpickles its cache files unchecked, so a truncated file raises an error and a corrupt one
can crash the process. It also never deletes an entry, and each edit to a policy adds one.
"""

import hashlib
import os
import pickle
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

from numba.core.caching import FunctionCache

MAX_DIRECTORY_BYTES = 256_000_000
"""Size limit of one cache directory. numba uses one for each source directory with kernels."""

# Each name that this package caches ends in a digest. Other programs' files do not match.
_CACHE_FILE_NAME = re.compile(r"(?P<kernel>.+_[0-9a-f]{32})-\d+\.py.+\.nb[ci](\.tmp\.\w+)?")


def enable_disk_cache(dispatcher: Any) -> None:
    """Cache a CPU or CUDA dispatcher's compiled code on disk, if a cache directory is writable."""
    with suppress(RuntimeError):  # numba found no writable directory
        dispatcher.enable_caching()
        dispatcher._cache._cache_file = _VerifiedCacheFile(dispatcher._cache._cache_file)


def open_cache_file(function: FunctionType, name: str) -> "_VerifiedCacheFile":
    """Return the cache file `name`, which ends in a digest, in the cache directory of `function`.

    Raises:
        RuntimeError: If no cache directory is writable.
    """
    renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = name
    cache = FunctionCache(renamed)
    cache._impl.locator.ensure_cache_path()
    return _VerifiedCacheFile(cache._cache_file)


class _VerifiedCacheFile:
    """Wraps numba's `IndexDataCacheFile`. An entry that fails verification is a cache miss."""

    def __init__(self, cache_file: Any) -> None:
        self._cache_file = cache_file
        self._index_path = Path(cache_file._index_path)

    def load(self, key: Any) -> Any:
        """Return the compiled code for `key`, or None if it is missing or corrupt."""
        with suppress(Exception):  # unpickling corrupt data can raise any exception
            checksum, payload = self._cache_file.load(key)
            if checksum == hashlib.sha256(payload).digest():
                stored_key, compiled_code = pickle.loads(payload)
                # Concurrent processes can assign the same data file to different signatures.
                if stored_key == key:
                    with suppress(OSError):
                        os.utime(self._index_path)  # the time of last use, for eviction
                    return compiled_code
        return None

    def save(self, key: Any, compiled_code: Any) -> None:
        """Store `compiled_code`. On a full or read-only disk, it stays in memory only."""
        payload = self._cache_file._dump((key, compiled_code))
        with suppress(OSError):
            try:
                self._cache_file._load_index()
            except Exception:
                self.flush()
            self._cache_file.save(key, (hashlib.sha256(payload).digest(), payload))
            evict_least_recently_used(self._index_path.parent, MAX_DIRECTORY_BYTES)

    def flush(self) -> None:
        """Replace the index with an empty one."""
        self._cache_file.flush()


def evict_least_recently_used(directory: Path, max_bytes: int) -> None:
    """Delete the least recently used kernels in `directory` until the rest fit in `max_bytes`."""
    files_by_kernel: dict[str, dict[Path, os.stat_result]] = defaultdict(dict)
    for path in directory.iterdir():
        if match := _CACHE_FILE_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # evicted by another process
                files_by_kernel[match["kernel"]][path] = path.stat()

    def get_last_use_ns(files: dict[Path, os.stat_result]) -> int:
        return max((status.st_mtime_ns for status in files.values()), default=0)

    total_bytes = 0
    for files in sorted(files_by_kernel.values(), key=get_last_use_ns, reverse=True):
        total_bytes += sum(status.st_size for status in files.values())
        if total_bytes > max_bytes:
            for path in files:
                path.unlink(missing_ok=True)
