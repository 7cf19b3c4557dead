"""Reads stored scenario metadata, including that of manifests and exports of version 0.1.0.

That version stored no replication unit, default metric, reward range or citations. This module
alone infers them, from the scenario's kind and notes.
"""

from dataclasses import replace
from typing import Any

from v2x_sim.core.scenario_metadata import (
    PASS,
    RUN,
    TRAFFIC_DROP,
    ReplicationUnit,
    ScenarioMetadata,
)
from v2x_sim.world.synthetic.max_gap import compute_max_gap

_CITATIONS_BY_AUTHORS = {"Alkhateeb et al.": "alkhateeb2023", "Morais et al.": "morais2023"}


def load_metadata(stored: dict[str, Any]) -> ScenarioMetadata:
    """Parse an entry of a manifest's `points`, or an export's `facts`, of any version."""
    metadata = ScenarioMetadata.from_dict(stored)
    return metadata if "replication_unit" in stored else _infer_missing_fields(metadata)


def _infer_missing_fields(metadata: ScenarioMetadata) -> ScenarioMetadata:
    parameters = metadata.parameters  # empty in an export
    kind = parameters.get("kind")
    fixed_inputs = {"trace": "measurements", "exported": "links"}.get(kind or "")
    if parameters.get("mobility") is not None or parameters.get("open") is not None:
        fixed_inputs = "vehicles"
    replication_unit: ReplicationUnit = RUN
    if metadata.pass_count > 1:
        replication_unit = PASS
    elif kind == "road" and not fixed_inputs:
        replication_unit = TRAFFIC_DROP
    notes = " ".join(metadata.notes)
    citations = [key for authors, key in _CITATIONS_BY_AUTHORS.items() if authors in notes]
    return replace(
        metadata,
        default_metric=_infer_default_metric(metadata),
        replication_unit=replication_unit,
        fixed_inputs=fixed_inputs,
        has_bounded_rewards=metadata.has_vehicles
        or metadata.pass_count > 0
        or parameters.get("rewards") == "bernoulli",
        max_gap=compute_max_gap(parameters) if kind == "arms" else None,
        citations=("tr37885", "tr38901") if metadata.has_vehicles else tuple(citations),
        is_exported=kind == "exported",
        is_closed_loop=bool(parameters.get("network")),
    )


def _infer_default_metric(metadata: ScenarioMetadata) -> str:
    parameters = metadata.parameters
    if parameters.get("network"):
        return "reception_ratio" if metadata.service else "throughput_mbps"
    if parameters.get("switch_cost"):
        return "reward_per_slot"
    return "regret" if parameters.get("kind") == "arms" else "regret_per_slot"
