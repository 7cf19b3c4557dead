"""Converts a road's recorded frames to the JSON-serialisable columns that replay.js animates."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from v2x_sim.array_types import FloatArray
from v2x_sim.core.scenario_metadata import ScenarioMetadata


def make_replay_data(
    scene: Mapping[str, Any],
    metadata: ScenarioMetadata,
    frames: pd.DataFrame,
    choices: pd.DataFrame,
    titles: pd.Series,
) -> dict[str, Any]:
    """Return the data of one replay. Of several plays in a slot, only the first is included.

    Args:
        scene: One sweep point's item of `Results.scenes`.
        metadata: Its scenario metadata.
        frames: Its rows of `Results.frames`, in slot order.
        choices: Its rows of `Results.choices`.
        titles: The titles of the configurations to include, by configuration index.

    Returns:
        A dict in which each column of "rows", and each policy's "arm" and "mean", has one value
        for each row of `frames`. Frame n has rows `frame_offsets[n]:frame_offsets[n + 1]`.
    """
    frame_slots = np.array(scene["frame_slots"])
    row_keys = pd.MultiIndex.from_frame(frames[["slot", "vehicle"]])
    first_choices = choices.drop_duplicates(["cell", "slot", "vehicle"])

    def stack_column(name: str) -> FloatArray:
        return np.array(frames[name].tolist())

    policies = []
    for configuration_index, title in titles.items():
        rows = first_choices[first_choices["cell"] == configuration_index]
        rows = rows.set_index(["slot", "vehicle"]).reindex(row_keys)
        arms, means = rows["arm"].fillna(-1), rows["mean"].fillna(0)
        policies.append(
            {"title": title, "arm": _round_to_list(arms), "mean": _round_to_list(means, 2)}
        )

    partner_columns = {}
    if (stack_column("units") >= len(scene["units"])).any():
        poses = np.nan_to_num(stack_column("partner_poses")).reshape(len(frames), -1, 3)
        partner_columns["partner_poses"] = _round_to_list(poses, 1)

    return {
        "scene": dict(scene),
        "arms": metadata.arm_names,
        "duration_s": metadata.duration_s,
        "times_s": _round_to_list((frame_slots - 1) * metadata.get_slot_ms() / 1000, 5),
        "frame_offsets": [*frames["slot"].searchsorted(frame_slots).tolist(), len(frames)],
        "rows": {
            **{
                name: _round_to_list(frames[name])
                for name in ("vehicle", "heading_deg", "best_arm")
            },
            **{name: _round_to_list(frames[name], 1) for name in ("x_m", "y_m")},
            "best_mean": _round_to_list(frames["best_mean"], 2),
            "size_m": _round_to_list(stack_column("size_m"), 1),
            "route_m": list_routes_m(frames, 1),
            "rsu_indices": _round_to_list(stack_column("units")),
            # Rounded down, so that a loss just below the threshold does not count as blocked.
            "blockage_db": _round_to_list(np.floor(stack_column("blockage_db").clip(0))),
            "line_of_sight": _round_to_list(stack_column("line_of_sight").astype(int)),
            **partner_columns,
        },
        "policies": policies,
    }


def list_routes_m(
    frames: pd.DataFrame, decimal_count: int | None = None
) -> list[list[list[float]]]:
    """Return the (x, y) points at which each row's best path turns, rounded if requested."""
    # Results from before paths had several bounces store only `bounce_m`.
    column = frames["route_m" if "route_m" in frames else "bounce_m"]
    points_m = np.array(column.tolist()).reshape(len(frames), -1, 2)
    if decimal_count is not None:
        points_m = points_m.round(decimal_count)
    is_used = ~np.isnan(points_m[..., 0])
    used_points_m = points_m[is_used].tolist()
    offsets = [0, *is_used.sum(axis=1).cumsum().tolist()]
    return [used_points_m[start:stop] for start, stop in pairwise(offsets)]


def _round_to_list(values: Any, decimal_count: int = 0) -> Any:
    """Round an array, and return nested lists. With no decimals, their items are ints."""
    rounded = np.round(np.asarray(values), decimal_count)
    return (rounded if decimal_count else rounded.astype(int)).tolist()
