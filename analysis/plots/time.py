"""Plots against the slot number: metric curves, change points, true means and choices."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from v2x_sim.analysis.plots.axes import (
    MEAN_COLORMAP,
    UNAVAILABLE_STYLE,
    get_axes,
    get_band_style,
    set_named_ticks,
)
from v2x_sim.analysis.style import escape_text, get_sweep_styles
from v2x_sim.errors import InputError
from v2x_sim.metrics.registry import get_metric_spec

Shift = float | tuple[float, float]
"""The slot count before a change point, or the interval of slots that contains it."""

_MARKERS_PER_CURVE = 6
_MAX_FULL_HEIGHT_MARKS = 12


def plot_curves(
    curves: pd.DataFrame,
    metric: str = "regret",
    axes: Axes | None = None,
    *,
    by: Sequence[str] = (),
) -> Axes:
    """Plot `metric` of each configuration, with its 95 % confidence band.

    Args:
        curves: Rows of `Results.curves`.
        metric: The metric on the vertical axis.
        axes: The axes to draw on.
        by: Swept keys among the columns. Colour then follows them, and line style the `label`.
    """
    axes = get_axes(axes)
    configurations = curves.dropna(subset=metric).groupby("cell", sort=False)  # a bin may be idle
    line_styles = get_sweep_styles(configurations.head(1), by)
    for line_index, (_, curve) in enumerate(configurations):
        line_style, slots = line_styles[line_index], curve["slot"]
        marker_stride = max(1, len(curve) // _MARKERS_PER_CURVE)
        # Staggered markers keep coinciding curves visible.
        marker_offset = marker_stride * (2 * line_index + 1) // (2 * configurations.ngroups)
        label = escape_text(curve["title"].iloc[0])
        axes.plot(
            slots,
            curve[metric],
            label=label,
            markevery=(marker_offset, marker_stride),
            **line_style,
        )
        low, high = curve[f"{metric}_low"], curve[f"{metric}_high"]
        axes.fill_between(
            slots, low, high, **get_band_style(line_style["color"], configurations.ngroups)
        )
    axes.set(
        xlabel="Slot",
        ylabel="Cumulative regret" if metric == "regret" else get_metric_spec(metric).heading,
        xlim=(0, curves["slot"].max()),
    )
    axes.locator_params(nbins=5)
    if metric == "best_share":
        axes.set_ylim(top=min(axes.get_ylim()[1], 1.02))
    if metric in ("regret", "best_share"):
        axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])
    return axes


def mark_shifts(
    shifts: Sequence[Shift], axes: Axes | None = None, label: str = "Change point"
) -> Axes:
    """Draw a line at each change point, or shade its interval, with the legend entry `label`.

    Many are drawn as short ticks.
    """
    axes = get_axes(axes)
    bottom = 0 if len(shifts) <= _MAX_FULL_HEIGHT_MARKS else 0.96
    intervals = [shift if isinstance(shift, tuple) else (shift, shift) for shift in shifts]
    transform = axes.get_xaxis_transform()
    abrupt_slots = [start for start, end in intervals if start == end]
    lines = axes.vlines(
        abrupt_slots, bottom, 1, transform=transform, color="0.35", linewidth=0.6, zorder=1.5
    )
    spans = [
        axes.axvspan(start, end, bottom, color="0.5", alpha=0.15, linewidth=0, zorder=0)
        for start, end in intervals
        if end > start
    ]
    if abrupt_slots:
        lines.set_label(label)
    if spans:
        spans[0].set_label("Change interval")
    return axes


def plot_links(links: pd.DataFrame, names: Sequence[str], axes: Axes | None = None) -> Axes:
    """Draw the true means as a heat map, `axes.images[-1]`, with unavailable arms hatched.

    Args:
        links: One sweep point's rows of `Results.links`.
        names: The arm names.
        axes: The axes to draw on.
    """
    axes = get_axes(axes)
    try:
        means = links.pivot(index="arm", columns="slot", values="mean")
    except ValueError as error:
        message = "several rows of links have the same arm and slot; keep one sweep point"
        raise InputError(message) from error
    slots, values = means.columns.to_numpy(), means.to_numpy()
    half_step = (slots[1] - slots[0]) / 2 if len(slots) > 1 else 0.5
    left, right, top = slots[0] - half_step, slots[-1] + half_step, len(values) - 0.5
    if np.isnan(values).any():
        axes.fill_between([left, right], -0.5, top, zorder=-1, **UNAVAILABLE_STYLE)
    axes.imshow(
        values,
        cmap=MEAN_COLORMAP,
        vmin=np.nanmin(values, initial=0),
        vmax=np.nanmax(values, initial=1),
        extent=(left, right, -0.5, top),
        origin="lower",
        aspect="auto",
        interpolation="none",
    )
    # A row has room for one line of text.
    short_names = [name if len(name) <= 18 else f"{name[:8]}…{name[-9:]}" for name in names]
    set_named_ticks(axes.yaxis, short_names, max_count=5)
    axes.locator_params("x", nbins=4)
    axes.set(xlabel="Slot", ylabel="Arm")
    return axes


def plot_choices(choices: pd.DataFrame, axes: Axes | None = None) -> Axes:
    """Overlay on `plot_links` the `Results.choices` rows of one configuration and agent."""
    axes = get_axes(axes)
    axes.plot(choices["slot"], choices["arm"], "o", color="black", markersize=1.1, mew=0)
    return axes
