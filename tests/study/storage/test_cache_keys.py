"""Digests depend on the content of a scenario or a package, not on its form or location."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import v2x_sim
from v2x_sim.study.storage import cache_keys
from v2x_sim.study.storage.cache_keys import digest_scenario
from v2x_sim.world.trace import TraceScenario

VALUES = np.array([[1.5, 2], [3, 1]], np.float32)


def digest_trace(values=VALUES, passes=None):
    return digest_scenario(TraceScenario(unit="db", values=values, passes=passes), {})


def test_scenario_digest_is_equal_for_arrays_and_lists():
    for passes in np.array([1, 2], np.int32), np.array(["a", "b"]):
        assert digest_trace(VALUES, passes) == digest_trace(VALUES.tolist(), passes.tolist())


def test_scenario_digest_covers_order_masks_and_long_strings():
    long_names = [np.array([character * 30] * 2, np.dtypes.StringDType()) for character in "ab"]
    masked = np.ma.masked_equal(VALUES, 3)
    digests = [
        digest_trace(),
        digest_trace(VALUES.T),
        digest_trace(masked),
        *(digest_trace(passes=names) for names in long_names),
    ]
    assert len(set(digests)) == len(digests)


@pytest.fixture
def package_copy(tmp_path, monkeypatch):
    """A copy of the package without symlinks, as in a wheel, to be digested instead."""
    source_directory, directory = Path(v2x_sim.__file__).parent, tmp_path / "v2x_sim"
    shutil.copytree(source_directory, directory, ignore=shutil.ignore_patterns("__pycache__"))
    cache_keys.get_package_digest()  # cache the real digest first
    monkeypatch.setattr(cache_keys, "__file__", str(directory / "study/storage/cache_keys.py"))
    return directory


compute_package_digest = cache_keys.get_package_digest.__wrapped__


def test_package_digest_is_the_same_for_checkout_and_wheel(package_copy):
    assert compute_package_digest() == cache_keys.get_package_digest()


def test_package_digest_covers_every_simulating_subpackage(package_copy):
    previous_digest = compute_package_digest()
    for path in package_copy.rglob("__init__.py"):
        path.write_bytes(path.read_bytes() + b"# edited\n")
        current_digest = compute_package_digest()
        is_excluded = path.relative_to(package_copy).parts[0] in ("analysis", "cli", "scenarios")
        assert (current_digest == previous_digest) == is_excluded, path
        previous_digest = current_digest


def test_package_digest_covers_new_packages_symlinks_and_data(package_copy, tmp_path):
    (tmp_path / "linked").mkdir()
    (package_copy / "linked").symlink_to(tmp_path / "linked")
    digests = [compute_package_digest()]
    for name in "new/nested/module.py", "new/cli/module.py", "new/table.csv", "linked/module.py":
        (package_copy / name).parent.mkdir(parents=True, exist_ok=True)
        (package_copy / name).touch()
        digests.append(compute_package_digest())
    assert len(set(digests)) == len(digests)


def test_cache_key_covers_dependency_versions(monkeypatch):
    key, versions = cache_keys.make_cache_key("policy"), cache_keys.list_dependency_versions()
    assert {"python", "numba", "pandas", "pyarrow", "pymap3d"} <= versions.keys()
    monkeypatch.setitem(versions, "pyarrow", "0")
    assert cache_keys.make_cache_key("policy") != key
