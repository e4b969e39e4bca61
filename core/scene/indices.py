"""Normalised-difference indices, and Otsu's threshold over a whole scene."""

from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window
from skimage import filters

from ...common.errors import NoDataError
from ..array_types import BoolArray, FloatArray, IntArray
from ..progress import Progress
from ..raster.blocks import LazyBand, list_blocks, map_blocks
from ..raster.scratch import ScratchBand
from ..raster.streaming import open_stream
from .quality import CLOUD
from .reader import Reflectance, Scene

INDEX_BANDS = {
    "ndwi": ("green", "nir"),  # McFeeters 1996
    "mndwi": ("green", "swir1"),  # Xu 2006
    "ndvi": ("nir", "red"),  # Rouse et al. 1974
    "ndsi": ("green", "swir1"),  # Hall et al. 1995
}
MIN_REFLECTANCE = 1e-4  # lower values are clipped, so that an index stays within -1 to 1
HISTOGRAM_BIN_COUNT = 1024
MCFEETERS_THRESHOLD = 0.0
NO_DATA_BIN = HISTOGRAM_BIN_COUNT
CLOUD_FLAG = 2 * HISTOGRAM_BIN_COUNT


def compute_index(name: str, reflectance: Reflectance) -> FloatArray:
    """Return the index `name`, a key of INDEX_BANDS, from -1 to 1; NaN where either band is NaN."""
    first, second = (np.maximum(reflectance[band], MIN_REFLECTANCE) for band in INDEX_BANDS[name])
    return (first - second) / (first + second)


def build_index_band(scene: Scene, name: str) -> LazyBand:
    """Return the index `name` of `scene`; raise InputError if the scene lacks its bands."""
    band_names = INDEX_BANDS[name]
    scene.require_bands(band_names, name.upper())
    return LazyBand(scene.grid, lambda window: compute_index(name, scene.read(window, band_names)))


@dataclass(frozen=True)
class WaterMask:
    """The pixels of a scene whose NDWI is at least `threshold`."""

    threshold: float  # an edge of the histogram's bins
    codes: ScratchBand  # each pixel's bin, plus CLOUD_FLAG where the quality layer has cloud

    def read(self, window: Window) -> tuple[FloatArray, BoolArray]:
        """Return `[H, W]` with 1 for water, 0 for land and NaN without data, and the cloud mask."""
        codes = self.codes.read(window, NO_DATA_BIN)
        bins = codes & (CLOUD_FLAG - 1)
        water = (bins >= round((self.threshold + 1) * HISTOGRAM_BIN_COUNT / 2)).astype(np.float32)
        water[bins == NO_DATA_BIN] = np.nan
        return water, codes >= CLOUD_FLAG


def compute_water_mask(scene: Scene, progress: Progress) -> WaterMask:
    """Read `scene` once, and split its NDWI at Otsu's threshold, or at 0 if it is uniform."""
    ndwi = build_index_band(scene, "ndwi")
    codes = ScratchBand(scene.grid)

    def quantize_block(block: Window) -> IntArray:
        with scene.cache_window(block):
            positions = (ndwi.read(block) + 1) * (HISTOGRAM_BIN_COUNT / 2)
            is_cloud = scene.read_cloud_mask(block) == CLOUD
        # `minimum` keeps NaN, and `fmin` replaces it.
        bins = np.fmin(np.minimum(positions, NO_DATA_BIN - 1), NO_DATA_BIN).astype(np.uint16)
        codes.write(block, bins | is_cloud * np.uint16(CLOUD_FLAG))
        return np.bincount(bins.ravel(), minlength=NO_DATA_BIN)[:NO_DATA_BIN]

    counts = np.zeros(HISTOGRAM_BIN_COUNT)
    blocks = list_blocks(scene.grid)
    with open_stream(scene.band_indexes, blocks) as stream:
        for _, block_counts in map_blocks(stream.track(quantize_block), blocks, progress):
            counts += block_counts
    nonempty_bins = np.flatnonzero(counts)
    if not len(nonempty_bins):
        raise NoDataError(scene.source.name)
    if len(nonempty_bins) == 1:
        return WaterMask(MCFEETERS_THRESHOLD, codes)
    upper_edges = (nonempty_bins + 1) * 2 / HISTOGRAM_BIN_COUNT - 1
    threshold = filters.threshold_otsu(hist=(counts[nonempty_bins], upper_edges))
    return WaterMask(float(threshold), codes)
