"""Axes helpers and styles shared by the plots."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap

from v2x_sim.analysis.style import escape_text

MEAN_COLORMAP = LinearSegmentedColormap.from_list("means", ["#ffffff", "#b5d4ec", "#4592d0"])
"""Darkens monotonically, and stays light enough for black markers and text."""
UNAVAILABLE_STYLE: dict[str, Any] = {
    "hatch": "/////",
    "edgecolor": "0.8",
    "facecolor": "white",
    "linewidth": 0,
}

_MAX_HORIZONTAL_CHARACTERS = 40
"""Tick labels on the x axis are rotated if their total length would exceed this."""


def get_axes(axes: Axes | None) -> Axes:
    """Return `axes`, or pyplot's current axes if it is None."""
    if axes is None:
        from matplotlib import pyplot

        return pyplot.gca()
    return axes


def get_band_style(colour: str, line_count: int) -> dict[str, Any]:
    """Return the `fill_between` keywords of a confidence band. More lines get paler bands."""
    return {"color": colour, "alpha": min(0.18, 0.8 / line_count), "linewidth": 0}


def set_named_ticks(axis: Axis, names: Sequence[str], max_count: int = 8) -> None:
    """Label the positions 0, 1, 2, ... with `names`, subsampled to at most `max_count` ticks."""
    positions = range(0, len(names), math.ceil(len(names) / max_count))
    axis.set_ticks(positions, [escape_text(names[position], 20) for position in positions])
    max_length = max(len(names[position]) for position in positions)
    if axis is axis.axes.xaxis and max_length * len(positions) > _MAX_HORIZONTAL_CHARACTERS:
        axis.set_tick_params(labelrotation=90)
