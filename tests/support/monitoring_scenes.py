"""Draws small optical and radar scenes of round lakes, for the tests of monitoring."""

import numpy as np
import shapely
from factories import DEFAULT_TRANSFORM, to_digital_numbers, write_polygons, write_raster
from scipy import ndimage
from small_scene import ROCK_SPECTRUM, SNOW_SPECTRUM, WATER_SPECTRA

SIZE = 160
LAKE = (60, 60, 16)  # column, row and radius in pixels
CLOUD_SPECTRUM = np.array([0.6, 0.6, 0.6, 0.6, 0.45, 0.35])[:, None, None]
SCL_BARE_GROUND, SCL_CLOUD = 5, 9
LOOK_COUNT = 4.4  # of Sentinel-1's ground range products


def draw_discs(*discs):
    rows, columns = np.indices((SIZE, SIZE)) + 0.5
    mask = np.zeros((SIZE, SIZE), bool)
    for column, row, radius in discs:
        mask |= np.hypot(columns - column, rows - row) < radius
    return mask


def compute_disc_area_km2(radius):
    return np.pi * radius**2 / 1e4


def build_disc(column, row, radius):
    return shapely.Point(DEFAULT_TRANSFORM @ (column, row)).buffer(10 * radius)


def write_lakes(path, *discs, **columns):
    return write_polygons(path, [build_disc(*disc) for disc in discs or [LAKE]], **columns)


def draw_reflectance(water, snow=False, cloud=False):
    """Return `[band, row, column]`. The arguments are masks; later ones cover earlier ones."""
    rng = np.random.default_rng(0)
    noise = [ndimage.gaussian_filter(rng.standard_normal((SIZE, SIZE)), s) for s in (0.8, 3)]
    land = ROCK_SPECTRUM * (1 + sum(0.09 * values / values.std() for values in noise))
    surface = np.where(snow, SNOW_SPECTRUM, np.where(water, WATER_SPECTRA[0], land))
    surface = ndimage.gaussian_filter(np.where(cloud, CLOUD_SPECTRUM, surface), (0, 0.5, 0.5))
    return (surface + rng.normal(0, 0.0007, surface.shape)).clip(2e-4)


def write_optical(path, *discs, snow=False, cloud=False, **options):
    bands = to_digital_numbers(draw_reflectance(draw_discs(*discs), snow, cloud))
    quality = np.broadcast_to(np.where(cloud, SCL_CLOUD, SCL_BARE_GROUND), (1, SIZE, SIZE))
    names = ("blue", "green", "red", "nir", "swir1", "SCL")
    return write_raster(path, np.vstack([bands[:5], quality]).astype("uint16"), names, **options)


def draw_backscatter(water, water_db=(-20, -26), land_db=(-7, -14), seed=0):
    """Return speckled VV and VH as linear power, `[2, row, column]`."""
    decibels = np.where(water, np.reshape(water_db, (2, 1, 1)), np.reshape(land_db, (2, 1, 1)))
    speckle = np.random.default_rng(seed).gamma(LOOK_COUNT, 1 / LOOK_COUNT, decibels.shape)
    return (10 ** (decibels / 10) * speckle).astype("float32")


def write_radar(path, water, **levels):
    """Write VV and VH in decibels, as Earth Engine does. `water` is a mask."""
    return write_raster(path, 10 * np.log10(draw_backscatter(water, **levels)), ("VV", "VH"))
