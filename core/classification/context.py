"""The analysis grid around a set of lakes."""

import math
from dataclasses import dataclass

from rasterio.windows import Window, union

from ..array_types import GeometryArray
from ..raster.grid import Grid
from ..raster.windows import align_window, intersect_windows, pad_window
from ..terrain.dem import compute_terrain_factor
from ..terrain.flow import MAX_FLOW_CELLS

MIN_MARGIN_M = 300
MAX_CATCHMENT_DISTANCE_M = 30_000


def compute_analysis_factor(base_grid: Grid, window: Window) -> int:
    """Return the pixels of `base_grid` along one cell of an analysis grid that covers `window`."""
    min_factor = math.ceil(math.sqrt(window.width * window.height / MAX_FLOW_CELLS))
    return max(compute_terrain_factor(base_grid), min_factor)


@dataclass(frozen=True)
class AnalysisGrid:
    """A coarsened part of a base grid that is small enough to hold in memory."""

    grid: Grid
    factor: int  # pixels of the base grid along one cell

    @classmethod
    def from_lakes(
        cls, lakes: GeometryArray, base_grid: Grid, coverage: GeometryArray
    ) -> AnalysisGrid:
        """Cover the lakes, and as much of `coverage` as their catchments may reach.

        `lakes` and `coverage`, the footprints of the input rasters, are in the CRS of `base_grid`.
        """
        resolution_m = base_grid.resolution_m
        lake_window = base_grid.get_bounding_window(lakes)
        window = pad_window(lake_window, round(MIN_MARGIN_M / resolution_m) + 1)
        if len(coverage):
            catchment_window = pad_window(window, round(MAX_CATCHMENT_DISTANCE_M / resolution_m))
            coverage_window = base_grid.get_bounding_window(coverage)
            if covered_window := intersect_windows(catchment_window, coverage_window):
                window = union(window, covered_window)
        factor = compute_analysis_factor(base_grid, window)
        window = align_window(window, factor)
        grid = base_grid.subgrid(window).coarsen(factor)
        return cls(grid, factor)
