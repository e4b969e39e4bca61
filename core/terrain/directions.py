"""D8 flow directions (O'Callaghan and Mark 1984) on a DEM without depressions."""

import heapq

import numpy as np
from numba import njit

from ..array_types import FloatArray, IntArray
from ..raster.grid import Grid

# The ESRI code of each (row, column) offset, as pyflwdir expects it.
D8_CODES = {
    (0, 1): 1,
    (1, 0): 4,
    (0, -1): 16,
    (-1, 0): 64,
    (1, 1): 2,
    (1, -1): 8,
    (-1, -1): 32,
    (-1, 1): 128,
}
OUTLET_CODE = 0
NODATA_CODE = 247
FLAT_CODE = 254  # marks a cell without a lower neighbour until its flat is routed


def compute_d8_codes(filled_elevation: FloatArray, grid: Grid) -> IntArray:
    """Return the uint8 D8 code of each cell of `filled_elevation` (metres; NaN is outside).

    A cell drains to the neighbour with the steepest gradient in ground distance, and a cell of a
    flat along the shortest path to a lower cell. A cell on the boundary is an outlet if it has no
    lower neighbour, or if its slope, extrapolated, is steepest across the boundary.
    """
    padded_elevation = np.pad(filled_elevation, 1, constant_values=np.nan)
    widths_m, heights_m = grid.get_pixel_sizes_m(np.arange(grid.height) + 0.5)
    distances_m = {
        (row, column): np.hypot(row * heights_m, column * widths_m).astype(np.float32)
        for row, column in D8_CODES
    }
    codes = np.full(filled_elevation.shape, FLAT_CODE, np.uint8)
    max_gradient = np.zeros(filled_elevation.shape, np.float32)
    for (row, column), code in D8_CODES.items():
        gradient = filled_elevation - _shift_array(padded_elevation, row, column)
        is_outside = np.isnan(gradient)
        opposite_elevation = _shift_array(padded_elevation, -row, -column)
        np.subtract(opposite_elevation, filled_elevation, out=gradient, where=is_outside)
        gradient /= distances_m[row, column][:, None]
        is_steeper = gradient > max_gradient
        np.copyto(max_gradient, gradient, where=is_steeper)
        np.copyto(codes, code, where=is_steeper)
        codes[is_outside & (is_steeper | (codes == FLAT_CODE))] = OUTLET_CODE
    codes[np.isnan(filled_elevation)] = NODATA_CODE
    steps = np.array([row * grid.width + column for row, column in D8_CODES])
    step_codes, lengths_m = np.array([*D8_CODES.values()]), np.column_stack([*distances_m.values()])
    _route_flats(codes.ravel(), filled_elevation.ravel(), steps, step_codes, lengths_m)
    return codes


def _shift_array(padded: FloatArray, row: int, column: int) -> FloatArray:
    """Return each cell's neighbour at an offset, from an array with a border of one cell."""
    height, width = padded.shape
    return padded[1 + row : height - 1 + row, 1 + column : width - 1 + column]


@njit(cache=True, nogil=True)
def _route_flats(
    codes: IntArray,
    elevation: FloatArray,
    steps: IntArray,
    step_codes: IntArray,
    lengths_m: FloatArray,
) -> None:
    """Replace each FLAT_CODE in the flattened `codes`, in place. No such cell is on the boundary.

    `steps` are the index offsets of the neighbours, and `lengths_m[row, step]` their distances.
    """
    width = len(codes) // len(lengths_m)
    is_flat = codes == FLAT_CODE
    remaining_m = np.where(is_flat, np.inf, 0)
    # Dijkstra's search, from the cells beside one that already has a direction.
    cells = np.flatnonzero(is_flat)
    heap = [(remaining_m[cell], cell) for cell in cells[:0]]  # empty, with a type for numba
    for cell in cells:
        for index, step in enumerate(steps):
            if not is_flat[cell + step] and elevation[cell + step] == elevation[cell]:
                remaining_m[cell] = min(remaining_m[cell], lengths_m[cell // width, index])
        if remaining_m[cell] < np.inf:
            heapq.heappush(heap, (remaining_m[cell], cell))
    while heap:
        cell_distance_m, cell = heapq.heappop(heap)
        if cell_distance_m > remaining_m[cell]:
            continue
        row = cell // width
        for index, step in enumerate(steps):  # adjacent flat cells are level
            distance_m = cell_distance_m + lengths_m[row, index]
            if distance_m < remaining_m[cell + step]:
                remaining_m[cell + step] = distance_m
                heapq.heappush(heap, (distance_m, cell + step))
    for cell in cells:
        best_m, row = np.inf, cell // width
        for index, step in enumerate(steps):
            distance_m = remaining_m[cell + step] + lengths_m[row, index]
            if elevation[cell + step] == elevation[cell] and distance_m < best_m:
                best_m, codes[cell] = distance_m, step_codes[index]
