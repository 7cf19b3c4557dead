"""Line plots with confidence bands, shared by the experiments."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from v2x_sim.analysis import style
from v2x_sim.analysis.experiments.runner import FigureSpec

_MAX_MARKERS = 15


def make_panels(panel_count: int, height_in: float = 2.3, **subplot_options: Any) -> list[Axes]:
    """Create a figure with one row of axes: column width for one panel, else page width."""
    figure = style.new_figure(style.PAGE_IN if panel_count > 1 else style.COLUMN_IN, height_in)
    return list(figure.subplots(1, panel_count, squeeze=False, **subplot_options)[0])


def plot_bands(axes: Axes, points: pd.DataFrame, x_column: str, y_column: str) -> pd.DataFrame:
    """Plot one line with a confidence band for each value of the `label` column.

    Args:
        axes: The axes to draw on.
        points: Has `label`, both named columns, and the limits `{y_column}_low` and `_high`.
        x_column: The column on the horizontal axis.
        y_column: The column on the vertical axis.

    Returns:
        The plotted columns of `points`.
    """
    for line_index, (label, rows) in enumerate(points.groupby("label", sort=False)):
        line_style = style.get_line_style(line_index)
        marker_spacing = (0.03 * line_index, 0.2) if len(rows) > _MAX_MARKERS else None
        axes.plot(
            rows[x_column],
            rows[y_column],
            label=style.escape_text(label),
            markevery=marker_spacing,
            **line_style,
        )
        low, high = rows[f"{y_column}_low"], rows[f"{y_column}_high"]
        axes.fill_between(
            rows[x_column], low, high, color=line_style["color"], alpha=0.2, linewidth=0
        )
    return points[["label", x_column, y_column, f"{y_column}_low", f"{y_column}_high"]]


def make_interval_columns(name: str, estimate: tuple[float, float, float]) -> dict[str, float]:
    """Convert (value, low, high) to the three columns of `name` that `plot_bands` reads."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def finish_figure(
    name: str, panels: list[Axes], points: list[pd.DataFrame], caption: str
) -> FigureSpec:
    """Add the first panel's legend, and bundle the figure with its concatenated `points`."""
    style.legend(panels[0])
    figure = panels[0].get_figure(root=True)
    assert figure
    return FigureSpec(name, figure, pd.concat(points, ignore_index=True), caption)
