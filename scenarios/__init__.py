"""The built-in studies, which are commented TOML files."""

from pathlib import Path

STARTER_FILES = [
    Path(__file__).parent / "starter" / name for name in ("study.toml", "my_policy.py")
]
"""The templates that `v2x-sim new` copies."""


def list_builtin_studies() -> dict[str, Path]:
    """Return the path of each built-in study, by name.

    A template such as `deepsense-N.toml` defines nine studies, for N from 1 to 9.
    """
    return {
        path.stem.replace("-N", f"-{number}"): path
        for path in sorted(Path(__file__).parent.glob("*.toml"))
        for number in range(1, 10)
    }


def read_study_text(name: str) -> str:
    """Return a built-in study's TOML, with `{N}` replaced by the last digit of `name`."""
    return list_builtin_studies()[name].read_text(encoding="utf-8").replace("{N}", name[-1])


def read_study_description(name: str) -> str:
    """Return the comment on the first line of a built-in study."""
    return read_study_text(name).partition("\n")[0].removeprefix("#").strip()
