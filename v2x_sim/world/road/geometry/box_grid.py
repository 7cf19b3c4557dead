"""A uniform grid that finds the axis-aligned boxes which overlap a query box.

A box is (west, south, east, north) in m.
"""

import math
from typing import NamedTuple

import numpy as np

from v2x_sim.array_types import FloatArray, IntArray
from v2x_sim.compiler.jit import kernel
from v2x_sim.world.road.geometry.primitives import FloatTuple

_MIN_CELL_M = 40.0
_MAX_CELLS_PER_BOX = 16  # larger cells keep the memory proportional to the number of boxes


class BoxGrid(NamedTuple):
    """Each box has one *entry* in every cell that it overlaps. Cells are in row-major order."""

    west_m: float
    south_m: float
    cells_per_m: float
    column_count: int
    row_count: int
    cell_offsets: IntArray
    """The entries of cell i are `cell_offsets[i]:cell_offsets[i + 1]`."""
    entries: IntArray
    """Shape (entry, 3): the box's index, and whether the cell is in its first column and row."""
    boxes_m: FloatArray
    """Shape (box, 4)."""


@kernel
def build_box_grid(boxes_m: FloatArray) -> BoxGrid:
    """Index boxes with shape (box, 4), which are C-contiguous. There may be none."""
    west_m, south_m, width_m, height_m = _bound_boxes(boxes_m)
    max_cell_count = _MAX_CELLS_PER_BOX * (len(boxes_m) + 1)
    cells_per_m = 1 / max(
        _MIN_CELL_M,
        _compute_mean_size_m(boxes_m),  # a box with many entries would be tested many times
        math.sqrt(width_m * height_m / max_cell_count),
        max(width_m, height_m) / max_cell_count,
    )
    column_count, row_count = int(width_m * cells_per_m) + 1, int(height_m * cells_per_m) + 1
    # A counting sort. Each offset starts at the end of its cell, which is filled backwards.
    offsets = np.zeros(column_count * row_count + 1, np.int64)
    for box in range(len(boxes_m)):
        columns, rows = _list_cells(boxes_m[box], west_m, south_m, cells_per_m)
        for row in rows:
            for column in columns:
                offsets[row * column_count + column] += 1
    for cell in range(1, len(offsets)):
        offsets[cell] += offsets[cell - 1]
    entries = np.empty((offsets[-1], 3), np.int64)
    for box in range(len(boxes_m) - 1, -1, -1):
        columns, rows = _list_cells(boxes_m[box], west_m, south_m, cells_per_m)
        for row in rows:
            for column in columns:
                offsets[row * column_count + column] -= 1
                entry = entries[offsets[row * column_count + column]]
                entry[0], entry[1], entry[2] = box, column == columns.start, row == rows.start
    return BoxGrid(west_m, south_m, cells_per_m, column_count, row_count, offsets, entries, boxes_m)


def find_overlapping_boxes(box_indices: IntArray, grid: BoxGrid, query_m: FloatTuple) -> int:
    """List each box that overlaps `query_m` once, and return their count.

    Args:
        box_indices: Output, with room for one more than all boxes.
        grid: The boxes.
        query_m: A box.
    """
    west_m, south_m, east_m, north_m = query_m
    first_column = _locate_cell(west_m - grid.west_m, grid.cells_per_m, grid.column_count)
    last_column = _locate_cell(east_m - grid.west_m, grid.cells_per_m, grid.column_count)
    first_row = _locate_cell(south_m - grid.south_m, grid.cells_per_m, grid.row_count)
    last_row = _locate_cell(north_m - grid.south_m, grid.cells_per_m, grid.row_count)
    count = 0
    for row_offset in range(last_row - first_row + 1):
        offsets = grid.cell_offsets[(first_row + row_offset) * grid.column_count :]
        start, first_cell_stop = offsets[first_column], offsets[first_column + 1]
        for entry_offset in range(offsets[last_column + 1] - start):
            entry = grid.entries[np.uint64(start + entry_offset)]
            box_m = grid.boxes_m[np.uint64(entry[0])]
            # A box counts in the first cell that it shares with the query.
            is_counted = (entry[1] != 0) | (start + entry_offset < first_cell_stop)
            is_counted &= (entry[2] != 0) | (row_offset == 0)
            is_counted &= (box_m[0] <= east_m) & (box_m[2] >= west_m)
            is_counted &= (box_m[1] <= north_m) & (box_m[3] >= south_m)
            box_indices[np.uint64(count)] = entry[0]  # always written, which avoids a branch
            count += is_counted
    return count


def _locate_cell(offset_m: float, cells_per_m: float, cell_count: int) -> int:
    return int(min(max(offset_m * cells_per_m, 0.0), cell_count - 1.0))


def _list_cells(
    box_m: FloatArray, west_m: float, south_m: float, cells_per_m: float
) -> tuple[range, range]:
    """Return the columns and the rows that a box overlaps, in a grid with the given corner."""
    return (
        range(int((box_m[0] - west_m) * cells_per_m), int((box_m[2] - west_m) * cells_per_m) + 1),
        range(int((box_m[1] - south_m) * cells_per_m), int((box_m[3] - south_m) * cells_per_m) + 1),
    )


def _compute_mean_size_m(boxes_m: FloatArray) -> float:
    """Return the mean of half the width plus half the height, or 0 if there are no boxes."""
    total_m = 0.0
    for box in range(len(boxes_m)):
        total_m += (boxes_m[box, 2] - boxes_m[box, 0]) + (boxes_m[box, 3] - boxes_m[box, 1])
    return total_m / (2 * max(len(boxes_m), 1))


def _bound_boxes(boxes_m: FloatArray) -> tuple[float, float, float, float]:
    """Return the west and south edges of all boxes, and their total width and height."""
    if len(boxes_m) == 0:
        return 0.0, 0.0, 0.0, 0.0
    west_m, south_m, east_m, north_m = math.inf, math.inf, -math.inf, -math.inf
    for box in range(len(boxes_m)):
        west_m, south_m = min(west_m, boxes_m[box, 0]), min(south_m, boxes_m[box, 1])
        east_m, north_m = max(east_m, boxes_m[box, 2]), max(north_m, boxes_m[box, 3])
    return west_m, south_m, east_m - west_m, north_m - south_m
