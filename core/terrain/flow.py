"""D8 flow routing over a depression-filled DEM, with pyflwdir."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from ...common.errors import NoDataError
from ..array_types import BoolArray, FloatArray
from ..progress import Progress
from ..raster.blocks import LazyBand, list_blocks, map_blocks
from ..raster.grid import Grid
from .slope import build_slope_band

if TYPE_CHECKING:
    from pyflwdir import FlwdirRaster

MAX_FLOW_CELLS = 4_000_000  # bounds memory use, since flow cannot be routed block by block
MIN_GRADIENT = 0.001  # lower bound of tan β, which keeps the wetness index finite


def limit_flow_grid(grid: Grid) -> Grid:
    """Return `grid`, coarsened if it has more than MAX_FLOW_CELLS cells."""
    factor = math.ceil(math.sqrt(grid.width * grid.height / MAX_FLOW_CELLS))
    return grid.coarsen(factor) if factor > 1 else grid


@dataclass(frozen=True)
class FlowModel:
    """A DEM in memory and its flow directions. Arrays are `[row, column]` on `grid`."""

    grid: Grid
    elevation: FloatArray  # metres; interior voids take the nearest value, exterior ones are NaN
    nodata_mask: BoolArray  # of the original DEM
    directions: FlwdirRaster  # to the steepest neighbour of `filled_elevation`
    filled_elevation: FloatArray  # `elevation`, with each depression raised to its outlet

    @classmethod
    def from_dem(cls, dem: LazyBand, progress: Progress) -> FlowModel:
        """Read all of `dem` and compute its flow directions."""
        # These import numba, which takes a second.
        import pyflwdir

        from .depressions import fill_depressions
        from .directions import compute_d8_codes

        elevation = np.empty((dem.grid.height, dem.grid.width), np.float32)
        blocks = list_blocks(dem.grid)
        for window, values in map_blocks(dem.read, blocks, progress.subrange(0, 0.4)):
            elevation[window.toslices()] = values
        nodata_mask = np.isnan(elevation)
        if nodata_mask.all():
            raise NoDataError("The DEM")
        # Nodata cells are outlets, which is correct only outside the DEM's boundary.
        is_interior_void = ndimage.binary_fill_holes(~nodata_mask) & nodata_mask
        if is_interior_void.any():
            nearest_indices = ndimage.distance_transform_edt(
                nodata_mask, return_distances=False, return_indices=True
            )
            elevation[is_interior_void] = elevation[tuple(nearest_indices[:, is_interior_void])]
        filled_elevation = fill_depressions(elevation)
        progress.report(0.8)
        codes = compute_d8_codes(filled_elevation, dem.grid)
        directions = pyflwdir.from_array(codes, ftype="d8", check_ftype=False)
        progress.report(1)
        return cls(dem.grid, elevation, nodata_mask, directions, filled_elevation)

    def compute_cell_areas_m2(self) -> FloatArray:
        """Return the ground area of each cell, `[row, column]`."""
        widths, heights = self.grid.get_pixel_sizes_m(np.arange(self.grid.height) + 0.5)
        return np.broadcast_to((widths * heights)[:, None], self.elevation.shape).astype(np.float32)

    def compute_wetness_index(self) -> LazyBand:
        """Return ln(a / tan β) (Beven and Kirkby 1979), with NaN where the DEM has no data."""
        cell_areas = self.compute_cell_areas_m2()
        elevation = LazyBand.from_array(self.grid, self.elevation)
        slope = build_slope_band(elevation).read(self.grid.window)
        specific_catchment_area = self.directions.accuflux(cell_areas) / np.sqrt(cell_areas)
        gradient = np.maximum(np.tan(np.radians(slope)), MIN_GRADIENT)
        wetness_index = np.log(specific_catchment_area / gradient)
        wetness_index[self.nodata_mask] = np.nan
        return LazyBand.from_array(self.grid, wetness_index)
