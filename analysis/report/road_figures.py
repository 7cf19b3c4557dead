"""The report's figures for a recorded road run: the replay, a plan view and one vehicle's links."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from v2x_sim.analysis import lazy_columns, style
from v2x_sim.analysis.plots import plot_cdf, road
from v2x_sim.analysis.plots.link_quality import compute_cdf_points
from v2x_sim.analysis.report import figure_selection
from v2x_sim.analysis.report.replay_data import list_routes_m, make_replay_data
from v2x_sim.analysis.report.scenario_figures import make_choice_panels
from v2x_sim.analysis.report.section import SavedFigure, Section
from v2x_sim.analysis.standings import Standings
from v2x_sim.array_types import FloatArray

_CLOSE_UP_WIDTH_M = 300.0
_CANDIDATE_NOTE = " Each band is a candidate, which successive RSUs fill."
_CDF_FIGURES = {
    "snr_db": ("snr-cdf", "The SNR of the selected arms"),
    "loss_db": (
        "beam-loss-cdf",
        "The SNR of the strongest available arm, less that of the selected one",
    ),
}
"""By column of `Results.choices`: the figure's name and the subject of its caption."""


def make_sections(standings: Standings, directory: Path) -> Iterator[Section]:
    """Save figures to `directory`, and yield a section with a replay for each recorded scene."""
    plan_views: dict[str, SavedFigure] = {}
    for scene in standings.results.scenes:
        builder = _RoadFigureBuilder(standings, scene, directory)
        if builder.vehicle_id not in set(builder.choices.get("vehicle", ())):
            continue  # a network never scheduled the tracked vehicle
        point_heading = figure_selection.make_point_heading(standings, scene["point"])
        heading = f"The first run. {point_heading}" if point_heading else "The first run"
        figures = [builder.save_plan_view(plan_views), builder.save_choices(), *builder.save_cdfs()]
        yield Section(heading, figures, builder.make_replay())


class _RoadFigureBuilder:
    """Builds the figures of one sweep point, around the scene's tracked (`watched`) vehicle."""

    def __init__(self, standings: Standings, scene: road.Scene, directory: Path) -> None:
        results, point_index = standings.results, scene["point"]
        self.standings, self.scene = standings, scene
        self.vehicle_id = scene["watched"]
        self.metadata = standings.points[point_index]
        self.make_stem = partial(
            figure_selection.make_figure_stem, standings, point_index, directory
        )
        self.frames = lazy_columns.read_rows(results, "frames", point=[point_index])
        self.links = lazy_columns.read_rows(results, "links", point=[point_index])

        point_rows = figure_selection.get_point_rows(standings, point_index)
        choices = lazy_columns.read_rows(results, "choices", cell=list(point_rows.index))
        recorded_rows = point_rows[point_rows.index.isin(choices["cell"])]
        self.titles = figure_selection.select_best_rows(recorded_rows)["title"]
        self.choices = choices[choices["cell"].isin(self.titles.index)]
        self.caption_note = ""
        if len(self.titles) < len(point_rows):
            self.caption_note = f" It shows {len(self.titles)} of the {len(point_rows):,} policies."
        if self.metadata.is_closed_loop:
            self.caption_note += " Vehicles choose only when scheduled"
            if "is_played" in choices:  # results of version 0.1 store nothing between grants
                self.caption_note += ", and otherwise show their serving RSU and last beam"
            self.caption_note += ". True means omit interference."

    def make_replay(self) -> dict[str, Any]:
        """Return the data for replay.html and replay.js."""
        data = make_replay_data(self.scene, self.metadata, self.frames, self.choices, self.titles)
        return data | {"note": self.caption_note}

    def save_plan_view(self, saved_views: dict[str, SavedFigure]) -> SavedFigure:
        """Draw the frame in which the tracked vehicle is most blocked, and a close-up if needed.

        Args:
            saved_views: Other sweep points' plan views by their content, to which this one is
                added. A sweep over a network's keys has the same one at every point.
        """
        vehicle_rows = self.frames.query("vehicle == @self.vehicle_id and best_arm >= 0")
        vehicle_row = vehicle_rows.iloc[
            np.argsort(_get_blockage_db(vehicle_rows), kind="stable")[-1]
        ]
        frame = self.frames[self.frames["slot"] == vehicle_row["slot"]]
        time_s = self._to_time_s(vehicle_row["slot"])
        content = repr(
            (
                {**self.scene, "point": None},
                time_s,
                frame.assign(point=None).to_json(orient="values"),
            )
        )
        stem = self.make_stem("scene")
        if content in saved_views:
            return saved_views[content].copy_files(stem)
        saved_views[content] = self._save_frame(frame, vehicle_row, stem)
        return saved_views[content]

    def _save_frame(self, frame: pd.DataFrame, vehicle_row: pd.Series, stem: Path) -> SavedFigure:
        path_m = self._get_best_path_m(vehicle_row)
        is_cropped = len(frame) == self.scene["most_vehicles"]
        if is_cropped:
            points_m = frame[["x_m", "y_m"]].to_numpy()
        else:
            points_m = np.reshape(self.scene["area_m"], (2, 2))
        side_m = np.ptp(points_m, axis=0).max()
        areas_m = [road.compute_view_area(points_m, (side_m / 14, side_m / 14))]
        if side_m > 2 * _CLOSE_UP_WIDTH_M:
            areas_m.append(road.compute_view_area(path_m, (_CLOSE_UP_WIDTH_M, 70)))
        heights_in = [road.compute_axes_height_in(area_m, style.PAGE_IN) for area_m in areas_m]
        figure = style.new_figure(style.PAGE_IN, sum(heights_in) + 0.55 * len(areas_m))
        figure.set_layout_engine("compressed")  # supports axes with a fixed aspect ratio
        panels = figure.subplots(len(areas_m), squeeze=False, height_ratios=heights_in)[:, 0]
        is_blocked = _get_blockage_db(frame) >= self.scene["blocked_db"]
        ring_style = {
            "ms": 10,
            "mfc": "none",
            "mec": road.HIGHLIGHT_COLOUR,
            "mew": 1.2,
            "zorder": 4,
        }
        for axes, area_m in zip(panels, areas_m, strict=True):
            road.plot_scene(self.scene, axes, area_m)
            road.plot_vehicles(frame[~is_blocked], axes)
            road.plot_vehicles(frame[is_blocked], axes, road.BLOCKED_COLOUR, "Blocked vehicle")
            axes.plot(*path_m.T, color=road.PATH_COLOUR, linewidth=0.9, label="Strongest path")
            axes.plot(*path_m[-1], "o", label=f"Vehicle {self.vehicle_id}", **ring_style)
        style.legend(panels[0])

        caption = f"The scene at {self._to_time_s(vehicle_row['slot']):g} s, to scale"
        caption += ", and a close-up." if len(areas_m) > 1 else "."
        if is_cropped:
            caption += f" It shows the {len(frame)} vehicles nearest to the circled one."
        points = frame[["vehicle", "x_m", "y_m", "heading_deg"]].assign(blocked=is_blocked)
        return SavedFigure.from_figure(figure, stem, points, caption)

    def save_choices(self) -> SavedFigure:
        """Draw each policy's choices for the tracked vehicle over the arms' true means."""
        arm_names, blocked_db = self.metadata.arm_names, self.scene["blocked_db"]
        links = self.links.assign(slot=self._to_time_s(self.links["slot"]))
        choices = self.choices[self.choices["vehicle"] == self.vehicle_id]
        choices = choices.assign(
            slot=self._to_time_s(choices["slot"]), title=choices["cell"].map(self.titles)
        )
        rsu_count = len(self.scene["units"])
        plot_links = partial(road.plot_stay, links, arm_names, blocked_db, rsu_count=rsu_count)
        figure = make_choice_panels(
            choices,
            lambda axes: plot_links(axes).set_xlabel("Time (s)"),
            is_compact=False,
        )
        style.legend(figure.axes[0])
        points = pd.concat([links.assign(shown_as="shading"), choices.assign(shown_as="dot")])
        points["arm"] = points["arm"].map(dict(enumerate(arm_names)))
        points["unit"] = (
            (points["unit"] + 1).where(points["unit"].between(0, rsu_count - 1)).astype("Int64")
        )
        points["line_of_sight"] = points["line_of_sight"].astype("boolean")
        columns = ["shown_as", "title", "slot", "arm", "mean", "unit", "blockage_db"]
        points = points[[*columns, "line_of_sight"]].rename(columns={"slot": "time_s"})
        caption = (
            f"Vehicle {self.vehicle_id}: each policy's choices (dots) on the arms' true means."
            f"{_CANDIDATE_NOTE if rsu_count else ''} Red marks where vehicles"
            f" attenuate its direct path by {blocked_db:g} dB or more.{self.caption_note}"
        )
        if self.choices["vehicle"].nunique() > 1:
            caption += " It was selected for a long dwell time with much blockage, so is atypical."
        if links["mean"].isna().any():
            caption += " Hatched arms are unavailable."
        return SavedFigure.from_figure(figure, self.make_stem("choices"), points, caption)

    def save_cdfs(self) -> Iterator[SavedFigure]:
        """Draw the distributions of SNR and beam loss, which results of version 0.1 lack."""
        if "snr_db" not in self.choices:
            return
        choices = self.choices.dropna(subset="snr_db")
        choices = choices.assign(title=choices["cell"].map(self.titles))
        lines = figure_selection.add_swept_columns(self.standings, choices)
        for column, (name, subject) in _CDF_FIGURES.items():
            figure = style.figure_for_lines(len(self.titles))
            style.legend(plot_cdf(lines, column, figure.subplots(), by=self.standings.policy_keys))
            caption = (
                f"{subject}, over the vehicles in the {len(self.scene['frame_slots'])} frames of"
                f" the first run's replay. One run gives no confidence band.{self.caption_note}"
            )
            points = compute_cdf_points(choices, column)[["title", column, "fraction"]]
            yield SavedFigure.from_figure(figure, self.make_stem(name), points, caption)

    def _get_best_path_m(self, vehicle_row: pd.Series) -> FloatArray:
        """Return the best transmitter, any reflection points and the vehicle, as (point, 2)."""
        candidate_index, rsus = vehicle_row["best_site"], self.scene["units"]
        if (node_index := vehicle_row["units"][candidate_index]) < len(rsus):
            transmitter_m = rsus[node_index]["x_m"], rsus[node_index]["y_m"]
        else:
            transmitter_m = vehicle_row["partner_poses"].reshape(-1, 3)[candidate_index, :2]
        (route_m,) = list_routes_m(vehicle_row.to_frame().T)
        vehicle_m = vehicle_row[["x_m", "y_m"]]
        return np.array([transmitter_m, *route_m, vehicle_m], np.float64)

    def _to_time_s(self, slots: Any) -> Any:
        return (slots - 1) * self.metadata.get_slot_ms() / 1000


def _get_blockage_db(frame: pd.DataFrame) -> FloatArray:
    """Return the blockage loss on the direct path from each row's best candidate."""
    return np.stack(frame["blockage_db"].tolist())[np.arange(len(frame)), frame["best_site"]]
