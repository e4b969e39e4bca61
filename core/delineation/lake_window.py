"""A window of the scene around one lake, with the arrays that outline refinement reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import shapely
from rasterio.windows import Window
from scipy import ndimage

from ...common.errors import InputError, LimitError
from ..array_types import BoolArray, FloatArray
from ..polygonize.polygonizer import Polygonizer
from ..raster.rasterize import Rasterizer
from ..raster.windows import intersect_windows, pad_window
from ..scene.indices import compute_index
from ..scene.reader import MAIN_BANDS, Reflectance, Scene
from ..segmentation.cloud import observe_window
from ..segmentation.segmenters import Segmenter

MAX_WINDOW_SIZE = 2400  # pixels per side; bounds the latency of an interactive query
EIGHT_CONNECTIVITY = np.ones((3, 3))
THRESHOLD = 0.5  # the value at which a probability or water fraction is contoured
MIN_WATER_PIXELS = 3  # the smallest sample from which the water's spectrum is estimated
SHORE_FILTER_SIZE = 7  # pixels; land within this neighbourhood of the water is its shore
MIN_CONTRAST = 0.02  # reflectance; a floor that keeps noise from being amplified
EDGE_REFLECTANCE_OFFSET = 0.03  # keeps the logarithm from amplifying noise in dark pixels
# A pixel is dry land if it has both a lower NDWI and a higher NIR reflectance than these.
LAND_MAX_NDWI = -0.15
LAND_MIN_NIR = 0.1
OUTSIDE_SCENE_MESSAGE = "This location is outside the scene."
NO_DATA_MESSAGE = "The scene has no data at this location."


@dataclass
class LakeWindow:
    """Lazily computed arrays of shape (window.height, window.width)."""

    scene: Scene
    segmenter: Segmenter | None
    window: Window

    @classmethod
    def from_geometry(
        cls, scene: Scene, segmenter: Segmenter | None, geometry: shapely.Geometry, margin: int
    ) -> Self:
        """Pad the bounds of `geometry` (scene CRS) by `margin` pixels and clip to the scene."""
        grid = scene.grid
        padded = pad_window(grid.get_bounding_window(geometry), margin)
        window = intersect_windows(padded, grid.window)
        if window is None or not grid.footprint.intersects(geometry):
            raise InputError(OUTSIDE_SCENE_MESSAGE)
        if max(window.width, window.height) > MAX_WINDOW_SIZE:
            raise LimitError(
                f"This lake needs a window larger than {MAX_WINDOW_SIZE} pixels; "
                "use the patch or vertex tools."
            )
        return cls(scene, segmenter, window)

    @cached_property
    def reflectance(self) -> Reflectance:
        """The main bands; NaN where the scene has no data."""
        return self.scene.read(self.window, MAIN_BANDS)

    @cached_property
    def spectra(self) -> FloatArray:
        """The main bands, stacked along a new first axis."""
        return np.stack(list(self.reflectance.values()))

    @cached_property
    def probability(self) -> FloatArray:
        """The lake probability; 0 everywhere without a segmenter."""
        if self.segmenter is None:
            return np.zeros((self.window.height, self.window.width), np.float32)
        return self.segmenter.predict(self.window)

    @cached_property
    def cloud_mask(self) -> BoolArray:
        """Cloud, as the segmenter and the quality layer see it; none without a segmenter."""
        cloud_mask = None
        if self.segmenter is not None:
            cloud_mask = observe_window(self.scene, self.segmenter, self.window).cloud_mask
        return np.zeros(self.spectra.shape[1:], bool) if cloud_mask is None else cloud_mask

    @cached_property
    def edge_strength(self) -> FloatArray:
        """The gradient magnitude of log reflectance, so that shadow does not weaken an edge."""
        logarithms = np.log(np.nan_to_num(self.spectra).clip(0) + EDGE_REFLECTANCE_OFFSET)
        gradients = ndimage.gaussian_gradient_magnitude(logarithms, 1, axes=(1, 2))
        return np.linalg.norm(gradients, axis=0)

    @cached_property
    def is_dry_land(self) -> BoolArray:
        """Rock, soil and vegetation: neither water, ice, snow nor shadow."""
        ndwi = compute_index("ndwi", self.reflectance)
        return (ndwi < LAND_MAX_NDWI) & (self.reflectance["nir"] > LAND_MIN_NIR)

    def compute_arrays(self) -> None:
        """Compute and cache the arrays that every point needs."""
        _ = self.probability, self.edge_strength, self.is_dry_land

    def rasterize(self, geometry: shapely.Geometry) -> BoolArray:
        """Return the pixels whose centres `geometry` covers or, if none, those it touches."""
        geometries, grid = np.array([geometry]), self.scene.grid
        mask = Rasterizer(geometries, grid).read(self.window) > 0
        if mask.any():
            return mask
        return Rasterizer(geometries, grid, all_touched=True).read(self.window) > 0

    def estimate_water_fraction(self, water: BoolArray) -> FloatArray:
        """Scale each pixel's spectral distance from `water` to a fraction.

        The result is 1 at the median spectrum of `water`, 0 at the median distance of its shore or
        beyond, and NaN where the scene has no data.
        """
        is_valid = ~np.isnan(self.spectra[0])
        interior = ndimage.binary_erosion(water)
        if interior.sum() < MIN_WATER_PIXELS:
            interior = water
        interior = interior & is_valid
        land = is_valid & ~ndimage.binary_dilation(water, EIGHT_CONNECTIVITY)
        if not interior.any() or not land.any():
            return np.zeros(water.shape, np.float32)
        water_spectrum = np.median(self.spectra[:, interior], axis=1)[:, None, None]
        distance = np.linalg.norm(self.spectra - water_spectrum, axis=0)
        shore = land & ndimage.maximum_filter(water, SHORE_FILTER_SIZE)
        contrast = np.median(distance[shore if shore.any() else land])
        return np.clip(1 - distance / max(contrast, MIN_CONTRAST), 0, 1)

    def polygonize(self, values: FloatArray, seed: shapely.Geometry) -> shapely.Geometry:
        """Return the union of the components above `THRESHOLD` that overlap `seed`."""
        labels, _ = ndimage.label(values > THRESHOLD, EIGHT_CONNECTIVITY)
        # The background keeps its values, since contours are interpolated against them.
        is_selected = np.isin(labels, labels[self.rasterize(seed)]) | (labels == 0)
        return self.polygonize_all(np.where(is_selected, values, 0))

    def polygonize_all(self, values: FloatArray) -> shapely.Geometry:
        """Return the union of the components above `THRESHOLD`."""
        polygonizer = Polygonizer(self.scene.grid.subgrid(self.window), THRESHOLD)
        return shapely.union_all(polygonizer.polygonize_array(values).polygons)

    def is_truncated(self, lake: BoolArray) -> bool:
        """Return whether `lake` touches a window edge that is not also a scene edge."""
        (top, bottom), (left, right) = self.window.toranges()
        grid = self.scene.grid
        edges = (lake[0], lake[-1], lake[:, 0], lake[:, -1])
        inner_flags = (top > 0, bottom < grid.height, left > 0, right < grid.width)
        return any(
            is_inner and edge.any() for edge, is_inner in zip(edges, inner_flags, strict=True)
        )
