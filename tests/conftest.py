"""Fixtures and garbage collector settings for all tests."""

import gc
from pathlib import Path

import numba
import pytest

from v2x_sim.compiler import jit


def pytest_sessionstart():
    """Collect garbage less often: scanning the compiler's objects takes a tenth of the time."""
    gc.set_threshold(10_000, 100, 1000)


def pytest_sessionfinish():
    """Exempt those objects from the collections that pytest and Python run at exit."""
    gc.freeze()


@pytest.fixture
def interpreted(monkeypatch):
    """Disable compilation, as NUMBA_DISABLE_JIT=1 does. Short tests are faster without it."""
    monkeypatch.setattr(jit, "is_enabled", lambda: False)


@pytest.fixture
def interpreted_engine(monkeypatch, interpreted):
    """Interpret the engine and the policies, but compile the array kernels of the worlds.

    Those compile once for all tests, so this is faster for a test that needs a road as its input.
    """
    monkeypatch.setattr(jit, "are_array_kernels_enabled", lambda: not numba.config.DISABLE_JIT)


@pytest.fixture(autouse=True)
def offline_download_url(monkeypatch):
    """Make downloads fail, unless a test sets the URL of its own server."""
    monkeypatch.setenv("V2X_SIM_DEEPSENSE_URL", "offline:")


@pytest.fixture(scope="session")
def shared():
    """The directory of the reference data, which is outside the repository."""
    directory = Path(__file__).parents[2] / "shared"
    if not (directory / "reference").is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return directory
