"""Samples a raster at windows or points without reading all of it."""

import numpy as np
from rasterio.windows import Window

from ..array_types import FloatArray
from ..progress import SILENT
from .blocks import LazyBand, map_blocks
from .grid import Grid

SAMPLE_WINDOW_SIZE = 256
POINT_BLOCK_SIZE = 512


def list_sample_windows(grid: Grid, count_per_side: int) -> list[Window]:
    """Return up to `count_per_side`² evenly spaced windows; they cover a small grid entirely."""
    return [
        Window(left, top, SAMPLE_WINDOW_SIZE, SAMPLE_WINDOW_SIZE).intersection(grid.window)
        for top in _select_offsets(grid.height, count_per_side)
        for left in _select_offsets(grid.width, count_per_side)
    ]


def _select_offsets(length: int, count: int) -> list[int]:
    offsets = np.arange(0, length, SAMPLE_WINDOW_SIZE)
    indices = ((np.arange(count) + 0.5) / count * len(offsets)).astype(int)
    return offsets[np.unique(indices)].tolist()


def sample_points(band: LazyBand, x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the pixel value at each map coordinate, or NaN outside the grid.

    Only the blocks that contain a point are read.
    """
    grid = band.grid
    values = np.full(len(x), np.nan, np.float32)
    columns, rows = np.floor(~grid.transform @ (x, y))
    is_inside = (columns >= 0) & (columns < grid.width) & (rows >= 0) & (rows < grid.height)
    point_indices = np.flatnonzero(is_inside)
    if not len(point_indices):
        return values
    columns, rows = columns[point_indices].astype(int), rows[point_indices].astype(int)
    block_ids = rows // POINT_BLOCK_SIZE * grid.width + columns // POINT_BLOCK_SIZE
    order = np.argsort(block_ids)
    group_starts = np.flatnonzero(np.diff(block_ids[order])) + 1
    groups = {}
    for group in np.split(order, group_starts):
        top, left = int(rows[group].min()), int(columns[group].min())
        width, height = int(columns[group].max()) + 1 - left, int(rows[group].max()) + 1 - top
        groups[Window(left, top, width, height)] = group
    for window, block in map_blocks(band.read, list(groups), SILENT):
        group = groups[window]
        pixels = rows[group] - window.row_off, columns[group] - window.col_off
        values[point_indices[group]] = block[pixels]
    return values
