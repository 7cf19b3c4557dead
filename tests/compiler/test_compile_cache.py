"""The compile cache recovers from corrupt files and stays within its size limit."""

import errno
import os

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from v2x_sim.compiler import compile_cache, jit


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "_dispatchers", {})
    return tmp_path


def call_kernel(offset=1, argument=2):
    """Call a kernel as a new process would. Returns True if it was loaded from disk."""

    def add_offset(value):
        return value + offset

    jit._dispatchers.clear()
    dispatcher = jit.compile_entry_point(add_offset, jit.CompileOptions.NO_ALLOCATION)
    assert dispatcher(argument) == argument + offset
    return bool(dispatcher.stats.cache_hits)


def zero_byte_range(content):
    start = len(content) // 4
    return content[:start] + bytes(64) + content[start + 64 :]


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "reversed": lambda content: content[::-1],
    "zeroed": zero_byte_range,
}


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_file_is_recompiled_and_repaired(cache_directory, suffix, corruption):
    assert [call_kernel(), call_kernel()] == [False, True]
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert [call_kernel(), call_kernel()] == [False, True]


def test_data_file_of_another_signature_is_not_loaded(cache_directory):
    call_kernel(argument=2)
    call_kernel(argument=2.5)
    integer_file, float_file = sorted(cache_directory.rglob("*.nbc"))
    float_file.write_bytes(integer_file.read_bytes())
    assert not call_kernel(argument=2.5)


def test_full_disk_does_not_fail_compilation(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", raise_disk_full)
    assert [call_kernel(), call_kernel()] == [False, False]


def test_eviction_deletes_only_least_recently_used_kernels(cache_directory, monkeypatch):
    call_kernel(offset=1)
    call_kernel(offset=2)
    paths = list(cache_directory.rglob("*.nb[ci]"))
    max_bytes = int(1.25 * sum(path.stat().st_size for path in paths))
    monkeypatch.setattr(compile_cache, "MAX_DIRECTORY_BYTES", max_bytes)
    foreign_file = paths[0].with_name("module.function-1.py311.1.nbc")
    foreign_file.write_bytes(bytes(max_bytes))
    for path in *paths, foreign_file:
        os.utime(path, (0, 0))
    assert call_kernel(offset=1)
    call_kernel(offset=3)
    assert foreign_file.exists()
    assert [call_kernel(offset) for offset in (1, 3, 2)] == [True, True, False]
