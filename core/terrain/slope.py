"""Slope by Horn's (1981) method, with ground distances in any CRS."""

import numpy as np
from rasterio.windows import Window

from ..array_types import FloatArray
from ..raster.blocks import LazyBand
from ..raster.windows import pad_window


def build_slope_band(elevation: LazyBand) -> LazyBand:
    """Return the slope in degrees of `elevation` in metres; NaN where the elevation is NaN."""

    def read(window: Window) -> FloatArray:
        rows = np.arange(window.height) + window.row_off + 0.5
        widths, heights = elevation.grid.get_pixel_sizes_m(rows)
        values = elevation.read(pad_window(window, 1))
        gradient_x = _compute_rise_per_column(values) / widths[:, None].astype(np.float32)
        gradient_y = _compute_rise_per_column(values.T).T / heights[:, None].astype(np.float32)
        slope = np.degrees(np.arctan(np.sqrt(gradient_x**2 + gradient_y**2)))
        return np.where(np.isnan(values[1:-1, 1:-1]), np.nan, slope)

    return LazyBand(elevation.grid, read)


def _compute_rise_per_column(elevation: FloatArray) -> FloatArray:
    """Return the weighted mean of the non-NaN column differences in each 3 × 3 neighbourhood."""
    differences = np.diff(elevation, axis=1)
    is_valid = ~np.isnan(differences)
    if is_valid.all():
        return _apply_horn_weights(differences) / 8
    weight_sums = _apply_horn_weights(is_valid.astype(np.float32))
    return _apply_horn_weights(np.nan_to_num(differences)) / weight_sums.clip(1)


def _apply_horn_weights(values: FloatArray) -> FloatArray:
    pair_sums = values[:, 1:] + values[:, :-1]
    return pair_sums[:-2] + 2 * pair_sums[1:-1] + pair_sums[2:]
