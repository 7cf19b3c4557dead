"""The sections of the report page that follow its table."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from v2x_sim.analysis import style


class SavedFigure(NamedTuple):
    """A figure whose PNG, PDF and CSV files share the path `stem`."""

    stem: Path
    caption: str
    is_wide: bool

    @classmethod
    def from_figure(
        cls, figure: Figure, stem: Path, points: pd.DataFrame, caption: str
    ) -> "SavedFigure":
        """Save `figure` and its data `points` at `stem`."""
        style.save(figure, stem, points)
        return cls(stem, caption, figure.get_figwidth() > style.COLUMN_IN)

    def copy_files(self, stem: Path) -> "SavedFigure":
        """Copy this figure's files to `stem`, and return the copy."""
        for suffix in ".png", ".pdf", ".csv":
            shutil.copyfile(f"{self.stem}{suffix}", f"{stem}{suffix}")
        return self._replace(stem=stem)


class Section(NamedTuple):
    """A heading with its figures."""

    heading: str
    figures: Iterable[SavedFigure]
    replay: dict[str, Any] | None = None
    """The data that replay.js animates above the figures, from `make_replay_data`."""
