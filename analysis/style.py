"""Publication style for figures, and saving them with their data.

Example:
    with paper():
        axes = new_figure().subplots()
        axes.plot(slots, regret, label=escape_text(label), **get_line_style(0))
        legend(axes)
        save(axes.figure, directory / "regret", points)
"""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D

from v2x_sim.study.storage.csv_writer import write_frame_csv

COLUMN_IN, PAGE_IN = 3.5, 7.16
"""The widths of an IEEE column and page, in inches."""
DPI = 300

# Adjacent colours differ in lightness and each line has its own marker, for greyscale printing.
COLOURS = (
    *("#0b4f8a", "#e07b00", "#1a1a1a", "#2fa98c", "#b3222b", "#5fb0e5"),
    *("#6a3d9a", "#b8a000", "#6b4423", "#e377b4", "#1c6b2d", "#8c8c8c"),
)
MARKERS = "os^Dv<>PXph*"
DASHES = "-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2.2, 2.2))
_UNSWEPT_COLOURS = "#1a1a1a", "#e07b00", "#b3222b", "#8c8c8c", "#e377b4", "#6b4423"
"""For the lines of a sweep that have no swept value. None is in the viridis colour map."""
_SWEEP_COLOUR_RANGE = 0.05, 0.8
"""The part of viridis that is legible on white."""

_UNBROKEN_EQUALS = "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"
"""Keeps a setting such as "c = 0.1" on one line."""

# The first two come with matplotlib. The others, where installed, supply further scripts.
_FONTS = (
    *("STIXGeneral", "DejaVu Sans", "Noto Sans CJK JP", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)
_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "mathtext.fontset": "stix",
    "pdf.fonttype": 42,  # the default is Type 3, which IEEE rejects
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.3,
}


@contextmanager
def paper() -> Iterator[None]:
    """Apply the publication style inside this context, and then restore the caller's rcParams."""
    installed_fonts = {font.name for font in fontManager.ttflist}
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(
            _RC_PARAMS | {"font.family": [name for name in _FONTS if name in installed_fonts]}
        )
        yield


class _PaperFigure(Figure):
    """A figure that a notebook displays without pyplot, at 150 CSS pixels per inch."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        with paper(), io.BytesIO() as file:
            self.savefig(file, format="png")
            return file.getvalue(), {"width": round(150 * self.get_figwidth())}


def new_figure(width_in: float = COLUMN_IN, height_in: float = 2.4) -> Figure:
    """Create a figure of this size in inches. It needs no display, and pyplot does not track it."""
    figure = _PaperFigure((width_in, height_in), dpi=DPI, layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def figure_for_lines(line_count: int) -> Figure:
    """Create a column-width figure for up to six lines, and a page-width one for more."""
    return new_figure() if line_count <= 6 else new_figure(PAGE_IN, 3)


def get_line_style(line_index: int) -> dict[str, Any]:
    """Return the `Axes.plot` keywords for a line. Add `markevery` for a dense curve."""
    return {
        "color": COLOURS[line_index % len(COLOURS)],
        "linestyle": DASHES[line_index % len(DASHES)],
        "marker": MARKERS[line_index % len(MARKERS)],
        "markerfacecolor": "white" if line_index % 2 else COLOURS[line_index % len(COLOURS)],
    }


def get_sweep_styles(lines: pd.DataFrame, keys: Sequence[str]) -> list[dict[str, Any]]:
    """Return each line's `Axes.plot` keywords: colour by swept value, and line style by policy.

    Args:
        lines: A row for each line, with the columns `label` and `keys`.
        keys: The swept keys. If none varies between the lines, they get `get_line_style`.
    """
    styles = [get_line_style(line_index) for line_index in range(len(lines))]
    varying_keys = [key for key in keys if lines[key].nunique() > 1]
    if not varying_keys:
        return styles
    is_swept = lines[varying_keys].notna().any(axis="columns").to_numpy()
    value_ranks = lines[is_swept].groupby(varying_keys, dropna=False).ngroup().to_numpy()
    positions = np.linspace(*_SWEEP_COLOUR_RANGE, value_ranks.max() + 1)[value_ranks]
    swept_colours = map(to_hex, mpl.colormaps["viridis"](positions))
    unswept_colours = cycle(_UNSWEPT_COLOURS)
    policy_indices, _ = pd.factorize(lines["label"])
    for line_style, has_value, policy_index in zip(styles, is_swept, policy_indices, strict=True):
        colour = next(swept_colours) if has_value else next(unswept_colours)
        line_style.update(
            color=colour,
            linestyle=DASHES[policy_index % len(DASHES)],
            markerfacecolor="white" if policy_index % 2 else colour,
        )
    return styles


def escape_text(text: object, width: int = 48) -> str:
    """Wrap `text` at `width` characters, and escape it for matplotlib.

    Unescaped, "$" starts mathtext, and a leading "_" hides a label from the legend.
    """
    unbroken = str(text).replace(" = ", _UNBROKEN_EQUALS)
    wrapped = textwrap.fill(unbroken, width, max_lines=4, placeholder="…")
    escaped = wrapped.replace(_UNBROKEN_EQUALS, " = ").replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped


def legend(axes: Axes) -> None:
    """Add the legend of `axes` above its figure, which grows so that no data is covered."""
    figure = axes.get_figure(root=True)
    handles, labels = axes.get_legend_handles_labels()
    if figure is None or not labels:
        return
    handles = [
        _make_vertical_handle(handle) if isinstance(handle, LineCollection) else handle
        for handle in handles
    ]
    # For each number of rows, the fewest columns, so that the rows are evenly filled.
    min_row_count = math.ceil(len(labels) / max(1, int(figure.get_figwidth() + 0.5)))
    row_counts = range(min_row_count, len(labels) + 1)
    column_counts = {math.ceil(len(labels) / row_count) for row_count in row_counts}
    for column_count in sorted(column_counts, reverse=True):
        figure_legend = figure.legend(
            handles, labels, loc="outside upper center", ncols=column_count
        )
        width_in, height_in = (
            side_px / figure.dpi for side_px in figure_legend.get_window_extent().size
        )
        if width_in < figure.get_figwidth() - 0.1 or column_count == 1:
            figure.set_figheight(figure.get_figheight() + height_in)
            return
        figure_legend.remove()


def _make_vertical_handle(lines: LineCollection) -> Line2D:
    """Return a legend handle for `Axes.vlines`, whose default is horizontal like a curve's."""
    color = tuple(np.asarray(lines.get_edgecolor())[0])
    return Line2D([], [], color=color, linestyle="", marker="|", markersize=8)


def save(figure: Figure, stem: Path, points: pd.DataFrame) -> None:
    """Write `figure` to STEM.pdf and STEM.png at its exact size, and `points` to STEM.csv."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    with paper():
        # Compute the layout once. Otherwise savefig renders an extra time for each file.
        if layout_engine := figure.get_layout_engine():
            layout_engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(f"{stem}.png", dpi=DPI, pil_kwargs={"compress_level": 3})
        figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})
    write_frame_csv(Path(f"{stem}.csv"), points)
