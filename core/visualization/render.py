"""Renders reflectance, NDWI and elevation as RGBA images."""

import math

import numpy as np
from rasterio.windows import Window

from ..array_types import FloatArray
from ..progress import SILENT, Progress
from ..raster.blocks import read_overview
from ..raster.grid import Grid
from ..raster.windows import intersect_windows
from ..scene.reader import MAIN_BANDS, BandReader, Reflectance, Scene

TRUE_COLOUR = ("red", "green", "blue")
FALSE_COLOUR = ("nir", "red", "green")
NDWI_COLOUR_RAMP = {
    -0.4: (120, 80, 30),
    0.0: (240, 236, 225),
    0.25: (80, 170, 220),
    0.7: (10, 40, 120),
}
STRETCH_PERCENTILES = (0.5, 96)
MIN_STRETCH_RANGE = 0.05  # reflectance; avoids amplifying noise in a uniform image
GAMMA = 0.65
MAX_FULL_DECODE_SIZE = 2048  # pixels per side; a larger window is read from overviews


def read_scene_overview(
    scene: Scene, window: Window, max_size: int, progress: Progress = SILENT
) -> tuple[Reflectance, int]:
    """Return the main bands of `window`, subsampled to at most `max_size` a side, and the step."""
    rasters = scene.band_indexes
    inside = intersect_windows(window, scene.grid.window)
    size = max(inside.width, inside.height) if inside else 0
    step = math.ceil(max(window.width, window.height) / max_size)
    if (
        size > MAX_FULL_DECODE_SIZE
        and step > 1
        and all(item.dataset.overviews(1) for item in rasters)
    ):
        return read_warped_scene(scene, scene.grid.subgrid(window).coarsen(step), progress), step
    return _read_main_bands(scene, window, max_size, progress)


def read_warped_scene(scene: Scene, grid: Grid, progress: Progress = SILENT) -> Reflectance:
    """Return the main bands on `grid`, from the files' overviews or JPEG 2000 levels if any."""
    reader = BandReader(scene.source, grid, use_overviews=True)
    with Scene(scene.source, reader=reader) as warped:
        return _read_main_bands(warped, grid.window, max(grid.width, grid.height), progress)[0]


def _read_main_bands(
    scene: Scene, window: Window, max_size: int, progress: Progress
) -> tuple[Reflectance, int]:
    names = [name for name in MAIN_BANDS if name in scene.source.bands]

    def read(block: Window) -> FloatArray:
        reflectance = scene.read(block, names)
        return np.stack([reflectance[name] for name in names])

    overview, step = read_overview(read, window, max_size, progress)
    return dict(zip(names, overview, strict=True)), step


def render_rgb(reflectance: Reflectance, band_names: tuple[str, ...] = TRUE_COLOUR) -> FloatArray:
    """Return a percentile stretch as `[row, column, RGBA]` from 0 to 1; NaN is transparent.

    Green substitutes for any of `band_names` that `reflectance` lacks.
    """
    image = np.dstack([reflectance.get(name, reflectance["green"]) for name in band_names])
    is_valid = ~np.isnan(image[..., 0])
    low, high = np.percentile(image[is_valid], STRETCH_PERCENTILES) if is_valid.any() else (0, 1)
    colours = np.clip((image - low) / max(high - low, MIN_STRETCH_RANGE), 0, 1) ** GAMMA
    return np.dstack([np.nan_to_num(colours), is_valid])


def render_ndwi(ndwi: FloatArray) -> FloatArray:
    """Return `ndwi` in NDWI_COLOUR_RAMP as `[row, column, RGBA]`; NaN is transparent."""
    stops = list(NDWI_COLOUR_RAMP)
    colours = np.array(list(NDWI_COLOUR_RAMP.values())) / 255
    channels = [np.interp(np.nan_to_num(ndwi), stops, channel) for channel in colours.T]
    return np.dstack([*channels, ~np.isnan(ndwi)])


def render_hillshade(elevation: FloatArray, resolution_m: float) -> FloatArray:
    """Return a hillshade of `elevation` in metres as `[row, column, RGBA]`; NaN is transparent.

    The light has an azimuth of 315° and an altitude of 45°.
    """
    gradient_y, gradient_x = np.gradient(elevation, resolution_m)
    normal_length = np.sqrt(1 + gradient_x**2 + gradient_y**2)
    # The unit vector towards the light is (-0.5, -0.5, 0.707).
    illumination = (0.707 + 0.5 * (gradient_x + gradient_y)) / normal_length
    grey = np.nan_to_num(illumination).clip(0, 1)
    return np.dstack([grey, grey, grey, ~np.isnan(illumination)])
