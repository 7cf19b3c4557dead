from pathlib import Path

import pytest

DATA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data"


@pytest.fixture
def data_directory():
    """The directory of measured and SUMO-generated files. Skips the test if it is absent."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("../shared/data is absent")
    return DATA_DIRECTORY


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text or bytes to a temporary file, and returns its path."""

    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content
