"""Reads and formats a study's [tuned] table, which `tune` writes and the report quotes."""

import re
import tomllib

from v2x_sim.study.results import STUDY_FILE, Results

_EDGE_PATTERN = re.compile(r"The best \S+, \S+, is on the edge of its search range, .*? better\.")


def describe_edge(key: str, value: float, end: float, is_low: bool) -> str:
    """Describe a best `value` of `key` that is near `end`, the low or high end of its range."""
    return (
        f"The best {key}, {value}, is on the edge of its search range, so a value"
        f" {'below' if is_low else 'above'} {end:g} may be better."
    )


def find_edge_descriptions(record: str) -> list[str]:
    """Return the sentences of `describe_edge` in one policy's record."""
    return _EDGE_PATTERN.findall(record)


def read_tuning_records(results: Results) -> dict[str, str]:
    """Return how each policy was tuned, by label.

    A policy whose values have since been edited or swept is no longer the one that was tuned.
    """
    study = tomllib.loads((results.folder / STUDY_FILE).read_text(encoding="utf-8"))
    records_by_repr = study.get("tuned", {})
    policy_reprs = results.manifest["policies"]
    records = {}
    for label, configuration_indices in results.cells.groupby("label", sort=False)["cell"]:
        record, *other_records = {
            records_by_repr.get(policy_reprs[index]) for index in configuration_indices
        }
        if record and not other_records:
            records[str(label)] = record
    return records
