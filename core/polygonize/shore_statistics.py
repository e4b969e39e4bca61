"""Measures how well the image and the network support each component's shoreline."""

from enum import IntEnum

import numpy as np

from ..array_types import FloatArray, IntArray

# A shore pixel is weak if, in both green and NIR, its lake and its land neighbors differ by less
# than this in log reflectance.
MIN_EDGE_CONTRAST = 0.15
REFLECTANCE_EPSILON = 0.02
MIN_SNOW_GREEN = 0.3  # reflectance
MAX_SHADOW_NIR = 0.1
NEIGHBORHOOD_ROWS, NEIGHBORHOOD_COLUMNS = np.mgrid[-1:2, -1:2].reshape(2, -1, 1)


class ShoreStatistic(IntEnum):
    """The columns of the statistics. Each is a sum over pixels, so blocks can be added."""

    SHORE_PIXELS = 0  # lake pixels with a neighbor that is land
    WEAK_PIXELS = 1  # shore pixels without an edge in the image
    SNOW_PIXELS = 2  # weak pixels beside snow or ice
    SHADOW_PIXELS = 3  # weak pixels beside shadow


def compute_shore_statistics(
    probability: FloatArray,
    threshold: float,
    labels: IntArray,
    label_count: int,
    green_and_nir: tuple[FloatArray, FloatArray] | None,
) -> FloatArray:
    """Return `[label_count, ShoreStatistic]` for the components in `labels`, `[H, W]`.

    `probability` and the reflectance are `[H + 2, W + 2]`, with a halo of one pixel and NaN for
    no data. Without reflectance, no shore pixel is weak.
    """
    statistics = np.zeros((label_count, len(ShoreStatistic)))

    def accumulate(column: ShoreStatistic, indices: IntArray) -> None:
        statistics[:, column] = np.bincount(indices, minlength=label_count)

    rows, columns = np.divmod(np.flatnonzero(labels > 0), labels.shape[1])
    label_indices = labels[rows, columns] - 1
    rows, columns = rows + 1, columns + 1

    is_land = probability <= threshold
    is_shore = is_land[rows - 1, columns] | is_land[rows + 1, columns]
    is_shore |= is_land[rows, columns - 1] | is_land[rows, columns + 1]
    label_indices = label_indices[is_shore]
    accumulate(ShoreStatistic.SHORE_PIXELS, label_indices)
    if green_and_nir is None:
        return statistics

    neighbors = rows[is_shore] + NEIGHBORHOOD_ROWS, columns[is_shore] + NEIGHBORHOOD_COLUMNS
    reflectance = np.stack([band[neighbors] for band in green_and_nir]).clip(0)
    lake = reflectance.mean(axis=1, where=probability[neighbors] > threshold)
    land = reflectance.mean(axis=1, where=is_land[neighbors])
    log_ratio = np.log((lake + REFLECTANCE_EPSILON) / (land + REFLECTANCE_EPSILON))
    is_weak = np.abs(log_ratio).max(axis=0) < MIN_EDGE_CONTRAST
    land_green, land_nir = land
    is_snow = (land_green > MIN_SNOW_GREEN) & (land_green > land_nir)
    is_shadow = land_nir < MAX_SHADOW_NIR
    accumulate(ShoreStatistic.WEAK_PIXELS, label_indices[is_weak])
    accumulate(ShoreStatistic.SNOW_PIXELS, label_indices[is_weak & is_snow])
    accumulate(ShoreStatistic.SHADOW_PIXELS, label_indices[is_weak & is_shadow])
    return statistics
