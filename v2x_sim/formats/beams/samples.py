"""Turns raw per-beam samples into a validated `BeamTable`, grouped by pass and with no gaps."""

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from v2x_sim.array_types import BoolArray, FloatArray, IntArray
from v2x_sim.errors import InputError
from v2x_sim.formats.beams.imputation import Locate, fill_gaps, interpolate_gaps
from v2x_sim.formats.limits import MAX_BEAMS, check_count
from v2x_sim.formats.projection import LocalTangentPlane
from v2x_sim.formats.tables.table import CategoricalColumn

_MAX_REGULAR_INTERVAL_RATIO = 5  # an interval longer than this × the median is reported as a pause


@dataclass(frozen=True, eq=False)
class BeamTable:
    """Per-beam measurements of one or more vehicle passes, in time order within each pass."""

    names: tuple[str, ...]
    """The beams' names."""
    values: FloatArray
    """Shape (sample, beam), in the file's unit. All finite: gaps are filled."""
    measured: BoolArray
    """Shape (sample, beam): False where a gap was filled."""
    pass_names: tuple[str, ...]
    pass_starts: IntArray
    """Shape (pass + 1,): pass p consists of the samples `pass_starts[p]:pass_starts[p + 1]`."""
    times_s: FloatArray | None
    """Shape (sample,), strictly increasing within each pass."""
    positions_m: FloatArray | None
    """Shape (sample, 2): east and north. All finite."""
    notes: tuple[str, ...]
    """What the reader imputed, assumed or skipped, as sentences for the report."""
    locate: Locate = field(repr=False)
    steps: FloatArray | None = None
    """Shape (sample,), strictly increasing within each pass. None if the file has timestamps."""
    citations: tuple[str, ...] = ()
    """The keys in `sources.bib` of the data set's publications."""


@dataclass(frozen=True)
class RawSamples:
    """A reader's unvalidated output, in file order, with NaN for missing values.

    The arrays have the shapes of those in `BeamTable`.
    """

    source: str
    names: tuple[str, ...]
    values: FloatArray
    locate: Locate
    passes: CategoricalColumn | None = None
    times_s: FloatArray | None = None
    steps: FloatArray | None = None
    positions_m: FloatArray | None = None
    notes: tuple[str, ...] = ()
    citations: tuple[str, ...] = ()

    def with_note(self, note: str) -> Self:
        """Return a copy with `note` appended to `notes`."""
        return replace(self, notes=(*self.notes, note))

    def with_gps_positions(
        self, fixes_deg: FloatArray, origin: LocalTangentPlane | None = None
    ) -> Self:
        """Return a copy with `positions_m`, or `self` if there is no valid fix.

        Args:
            fixes_deg: Shape (sample, 2): longitude and latitude.
            origin: The origin of the positions. The default is the first valid fix.
        """
        fixes_deg = fixes_deg.copy()
        fixes_deg[~fixes_deg.any(axis=1)] = np.nan  # a receiver with no fix reports (0, 0)
        valid_fixes_deg = fixes_deg[~np.isnan(fixes_deg).any(axis=1)]
        if not len(valid_fixes_deg):
            return self
        origin = origin or LocalTangentPlane(valid_fixes_deg[0, 1], valid_fixes_deg[0, 0])
        samples = replace(self, positions_m=origin.project_points(fixes_deg[:, 1], fixes_deg[:, 0]))
        return samples.with_note(f"Positions are metres east and north of {origin}.")


def validate_beam_names(source: str, names: tuple[str, ...]) -> None:
    """Raise InputError if `names` has duplicates or more than MAX_BEAMS items."""
    check_count(source, len(names), MAX_BEAMS, "beams", "keep fewer")
    if len(set(names)) < len(names):
        duplicate = next(name for name, next_name in pairwise(sorted(names)) if name == next_name)
        raise InputError(f"{source} has two beams named {duplicate!r}; rename one")


def make_beam_table(samples: RawSamples, gaps: str | None = None) -> BeamTable:
    """Group `samples` by pass, validate their order, and impute missing values by `gaps`."""
    validate_beam_names(samples.source, samples.names)
    pass_names, pass_starts, order = _group_by_pass(samples)
    _validate_order(samples, pass_starts, order)
    locate_raw_sample = samples.locate  # so that the closure does not keep `samples` in memory

    def locate_sample(sample_index: int, beam_index: int | None) -> str:
        return locate_raw_sample(int(order[sample_index]), beam_index)

    values = np.ascontiguousarray(samples.values[order])
    notes = list(samples.notes)
    times_s = steps = None
    if samples.times_s is not None:
        clock = times_s = samples.times_s[order]
        notes += _describe_pauses(times_s, pass_starts, locate_sample)
    elif samples.steps is not None:
        clock = steps = samples.steps[order]
        notes += _describe_uneven_steps(steps, pass_starts, locate_sample)
    else:
        clock = np.arange(len(values), dtype=np.float64)
    is_measured = ~np.isnan(values)
    if not is_measured.all():
        notes.append(fill_gaps(values, clock, pass_starts, gaps, locate_sample))
    positions_m = None if samples.positions_m is None else samples.positions_m[order]
    if positions_m is not None and (missing_count := np.isnan(positions_m).any(axis=1).sum()):
        interpolate_gaps(positions_m, clock, pass_starts)
        if np.isnan(positions_m).any():
            positions_m = None
            notes.append("Positions were not used, because an entire pass has none.")
        else:
            notes.append(f"{missing_count:,} missing positions were interpolated.")
    return BeamTable(
        names=samples.names,
        values=values,
        measured=is_measured,
        pass_names=pass_names,
        pass_starts=pass_starts,
        times_s=times_s,
        positions_m=positions_m,
        notes=tuple(notes),
        locate=locate_sample,
        steps=steps,
        citations=samples.citations,
    )


def compute_increments(clock: FloatArray, pass_starts: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the indices of the samples that do not start a pass, and their clock increments."""
    indices = np.delete(np.arange(len(clock)), pass_starts[:-1])
    return indices, clock[indices] - clock[indices - 1]


def _group_by_pass(samples: RawSamples) -> tuple[tuple[str, ...], IntArray, IntArray]:
    """Return the pass names, the pass starts, and the permutation that makes passes contiguous."""
    single_pass = CategoricalColumn(("1",), np.zeros(len(samples.values), np.int64))
    names, codes = samples.passes or single_pass
    resume_indices = np.flatnonzero(np.diff(codes) < 0) + 1
    if len(resume_indices) and samples.times_s is None and samples.steps is None:
        index = resume_indices[0]
        raise InputError(
            f"{samples.locate(index, None)}: pass {names[codes[index]]} resumes after another, "
            "so the samples may be shuffled; keep each pass contiguous and in time order"
        )
    pass_starts = np.concatenate([[0], np.cumsum(np.bincount(codes))])
    return names, pass_starts, np.argsort(codes, kind="stable")


def _validate_order(samples: RawSamples, pass_starts: IntArray, order: IntArray) -> None:
    role, clock = ("step", samples.steps) if samples.times_s is None else ("time", samples.times_s)
    if clock is None:
        return
    clock = clock[order]
    indices, increments = compute_increments(clock, pass_starts)
    if len(invalid_indices := indices[increments <= 0]):
        index = invalid_indices[0]
        raise InputError(
            f"{samples.locate(order[index], None)}: {role} {clock[index]:.15g} follows "
            f"{clock[index - 1]:.15g}, so samples are repeated or out of order; sort them, mark "
            f"separate drives in a column named pass, or list the {role} in ignore_columns"
        )


def _describe_pauses(times_s: FloatArray, pass_starts: IntArray, locate: Locate) -> list[str]:
    """Return a note on the longest pause, which may separate drives that have no pass column."""
    indices, intervals_s = compute_increments(times_s, pass_starts)
    if not len(indices):
        return []
    median_s, max_s = np.median(intervals_s), intervals_s.max()
    if max_s <= _MAX_REGULAR_INTERVAL_RATIO * median_s:
        return []
    return [
        f"Samples are {median_s:.3g} s apart, but a pause of {max_s:.3g} s "
        f"within one pass ends at {locate(indices[intervals_s.argmax()], None)}."
    ]


def _describe_uneven_steps(steps: FloatArray, pass_starts: IntArray, locate: Locate) -> list[str]:
    indices, increments = compute_increments(steps, pass_starts)
    if not len(indices) or np.allclose(increments, increments[0]):
        return []
    return [
        f"The step increases by {increments.min():g} to {increments.max():g} from one sample to "
        f"the next; the largest gap ends at {locate(indices[increments.argmax()], None)}."
    ]
