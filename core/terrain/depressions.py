"""Fills the depressions of a DEM by priority-flood (Barnes, Lehman and Mulla 2014)."""

import heapq

import numpy as np
from numba import njit
from scipy import ndimage

from ..array_types import BoolArray, FloatArray, IntArray

ELEVATION_STEP_M = 2**-10  # multiples of it are exact in float32
INDEX_BITS = 32  # a key of the heap is a level, followed by a cell index of this size


def fill_depressions(elevation: FloatArray) -> FloatArray:
    """Return `elevation` in metres, rounded, with each depression raised to its outlet.

    Water leaves at the edge of the array and next to NaN.
    """
    padded = np.pad(elevation, 1, constant_values=np.nan)
    is_outside = np.isnan(padded)
    levels = np.rint(np.nan_to_num(padded / ELEVATION_STEP_M, copy=False)).astype(np.int32)
    is_reached = ndimage.maximum_filter(is_outside, 3)
    outlets = np.flatnonzero(is_reached & ~is_outside)
    _flood_levels(levels.ravel(), is_reached.ravel(), outlets, padded.shape[1])
    filled = levels.astype(np.float32) * ELEVATION_STEP_M
    filled[is_outside] = np.nan
    return filled[1:-1, 1:-1].copy()


@njit(cache=True, nogil=True)
def _flood_levels(levels: IntArray, is_reached: BoolArray, outlets: IntArray, width: int) -> None:
    """Raise the flattened `levels` in place, visiting the cells from the lowest outlet upwards."""
    heap = [np.int64(levels[cell]) << INDEX_BITS | cell for cell in outlets]
    heapq.heapify(heap)
    flooded = heap[:0]  # cells at the current level, which need no sorting
    while heap or flooded:
        cell = flooded.pop() if flooded else heapq.heappop(heap) & (2**INDEX_BITS - 1)
        for row_centre in (cell - width, cell, cell + width):
            for neighbour in range(row_centre - 1, row_centre + 2):
                if is_reached[neighbour]:
                    continue
                is_reached[neighbour] = True
                if levels[neighbour] <= levels[cell]:
                    levels[neighbour] = levels[cell]
                    flooded.append(neighbour)
                else:
                    heapq.heappush(heap, np.int64(levels[neighbour]) << INDEX_BITS | neighbour)
