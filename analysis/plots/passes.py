"""A strip plot of a metric over the passes of a trace."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from v2x_sim.analysis import statistics
from v2x_sim.analysis.plots.axes import get_axes
from v2x_sim.analysis.style import escape_text
from v2x_sim.metrics.intervals import UNBOUNDED, Bounds
from v2x_sim.metrics.registry import get_metric_spec


def plot_passes(
    passes: pd.DataFrame,
    metric: str = "regret_per_slot",
    axes: Axes | None = None,
    *,
    bounds: Bounds | None = None,
) -> Axes:
    """Plot each configuration's passes above their weighted mean and its confidence interval.

    Args:
        passes: Rows of `Results.passes`.
        metric: "regret_per_slot" or "reward_per_slot".
        axes: The axes to draw on.
        bounds: The interval is clipped to these. By default regret is non-negative, and reward
            is unbounded.
    """
    bounds = bounds or ((0, np.inf) if metric == "regret_per_slot" else UNBOUNDED)
    axes = get_axes(axes)
    titles = []
    for row_index, (_, rows) in enumerate(passes.groupby("cell", sort=False)):
        y_values = row_index + np.linspace(-0.3, 0, len(rows))  # separates equal values
        axes.plot(rows[metric], y_values, "o", color="#3f87c0", markersize=2.2, alpha=0.7, mew=0)
        value, low, high = statistics.mean(rows[metric], rows["slots"], bounds=bounds)
        axes.plot(
            [low, value, high], [row_index + 0.2] * 3, "-D", color="black", markevery=[1], ms=3
        )
        titles.append(escape_text(rows["title"].iloc[0], 22))
    axes.set_yticks(range(len(titles)), titles)
    axes.set(xlabel=get_metric_spec(metric).heading, ylim=(len(titles) - 0.5, -0.5))
    axes.locator_params("x", nbins=5)
    return axes
