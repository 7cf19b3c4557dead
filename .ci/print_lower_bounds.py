"""Print pip constraints that pin each dependency in pyproject.toml to its lower bound."""

import re
import tomllib
from pathlib import Path

_LOWER_BOUND = re.compile(r"(?P<name>[\w.-]+)[^;]*?>=\s*(?P<version>[\w.]+)")


def list_lower_bounds(pyproject_path: Path) -> list[str]:
    """Return `name==version` for each requirement with a `>=` bound, extras included."""
    project = tomllib.loads(pyproject_path.read_text(encoding="utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    matches = (_LOWER_BOUND.match(requirement) for group in groups for requirement in group)
    return [f"{match['name']}=={match['version']}" for match in matches if match]


if __name__ == "__main__":
    print("\n".join(list_lower_bounds(Path(__file__).parents[1] / "pyproject.toml")))
