"""A small simulated scene with known lakes. `python small_scene.py DIRECTORY` writes it.

The format 1 fixtures were mapped on these pixels, so they must not change.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage

from tarnmap.common.paths import SampleFile, get_sample_path
from tarnmap.common.schema import MASK_UNKNOWN
from tarnmap.core.array_types import BoolArray, FloatArray
from tarnmap.core.raster.grid import Grid
from tarnmap.core.raster.io import create_raster
from tarnmap.core.scene.source import BAND_NAMES

RESOLUTION_M = 10
TRANSFORM = Affine(RESOLUTION_M, 0, 480_000, 0, -RESOLUTION_M, 3_100_000)
EPSG_CODE = 32645
DEFAULT_SIZE = 400  # pixels per side
BASE_ELEVATION_M = 4800
QUANTIFICATION_VALUE = 1e4  # digital number per unit of reflectance
SENSOR_NOISE = 0.0007  # standard deviation, in reflectance
REFLECTANCE_RANGE = (2e-4, 1.5)
SUN_UP, SUN_SOUTH, SUN_EAST = 0.62, 0.55, 0.55  # components of the direction to the sun

# Spectra in the order of BAND_NAMES, with shape (band, 1, 1).
PATH_REFLECTANCE = np.array([0.052, 0.031, 0.018, 0.009, 0.002, 0.001])[:, None, None]
DIFFUSE_FRACTION = np.array([0.22, 0.16, 0.11, 0.07, 0.03, 0.02])[:, None, None]
ROCK_SPECTRUM = np.array([0.10, 0.13, 0.15, 0.18, 0.24, 0.20])[:, None, None]
VEGETATION_SPECTRUM = np.array([0.035, 0.065, 0.06, 0.25, 0.20, 0.11])[:, None, None]
SNOW_SPECTRUM = np.array([0.72, 0.72, 0.71, 0.60, 0.05, 0.04])[:, None, None]
WATER_SPECTRA = np.array(
    [
        [0.10, 0.13, 0.06, 0.012, 0.004, 0.003],  # turquoise
        [0.016, 0.016, 0.007, 0.005, 0.003, 0.002],  # clear
        [0.13, 0.16, 0.14, 0.05, 0.007, 0.005],  # turbid
    ]
)[..., None, None]

# Row and column as fractions of the scene size, and radius in pixels at DEFAULT_SIZE.
LAKES = ((0.42, 0.48, 34), (0.76, 0.55, 19), (0.2, 0.56, 11), (0.6, 0.36, 6), (0.9, 0.4, 4))

type NoiseGenerator = Callable[[float], FloatArray]


@dataclass(frozen=True)
class SimulatedScene:
    """Reflectance of shape (band, row, column), elevation in metres, and the lake mask."""

    grid: Grid
    reflectance: FloatArray
    elevation: FloatArray
    lakes: BoolArray

    def write(self, directory: Path, name: str = "simulated") -> None:
        """Write `NAME_image.tif`, `NAME_dem.tif` and `NAME_mask.tif` into `directory`."""
        digital_numbers = np.rint(self.reflectance * QUANTIFICATION_VALUE).astype("uint16")
        for kind, band_names, values, nodata in (
            (SampleFile.IMAGE, BAND_NAMES, digital_numbers, 0),
            (SampleFile.DEM, ["elevation"], self.elevation[None].astype("float32"), np.nan),
            (SampleFile.MASK, ["lake"], self.lakes[None].astype("uint8"), MASK_UNKNOWN),
        ):
            path = str(get_sample_path(directory / name, kind))
            with create_raster(path, self.grid, band_names, values.dtype.name, nodata) as dataset:
                dataset.write(values)


def simulate_scene(
    size: int = DEFAULT_SIZE, seed: int = 1, lake_count: int = len(LAKES)
) -> SimulatedScene:
    """Simulate a valley of `size` × `size` pixels, with shadows, snow and lakes on its floor."""
    rng = np.random.default_rng(seed)

    def generate_noise(sigma: float) -> FloatArray:
        """Return noise of unit variance, smoothed by a Gaussian of `sigma` pixels."""
        values = ndimage.gaussian_filter(rng.standard_normal((size, size)), sigma, mode="wrap")
        return values / values.std()

    elevation, axis_distance = _simulate_valley(size, generate_noise)
    elevation, water_fraction, water = _simulate_lakes(elevation, lake_count, generate_noise)
    land = _simulate_land(elevation, axis_distance, generate_noise)
    surface = land + water_fraction * (water - land)
    reflectance = ndimage.gaussian_filter(surface, (0, 0.5, 0.5)) + PATH_REFLECTANCE
    reflectance += rng.normal(0, SENSOR_NOISE, reflectance.shape)
    grid = Grid(CRS.from_epsg(EPSG_CODE), TRANSFORM, size, size)
    return SimulatedScene(
        grid, reflectance.clip(*REFLECTANCE_RANGE), elevation, water_fraction > 0.5
    )


def _simulate_valley(size: int, generate_noise: NoiseGenerator) -> tuple[FloatArray, FloatArray]:
    """Return the elevation, and the distance from the valley axis as a fraction of `size`."""
    rows, columns = np.indices((size, size))
    axis_distance = np.abs(columns / size - 0.5 + 0.03 * generate_noise(size / 8))
    relief = 50 * generate_noise(16) + 14 * generate_noise(6) + 3 * generate_noise(2)
    smooth_elevation = BASE_ELEVATION_M - 0.7 * rows + 7 * size * axis_distance**2
    return smooth_elevation + relief * (0.25 + 3 * axis_distance), axis_distance


def _simulate_lakes(
    elevation: FloatArray, lake_count: int, generate_noise: NoiseGenerator
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the elevation with level lake basins, the water fraction and its reflectance."""
    size = len(elevation)
    rows, columns = np.indices((size, size))
    water = np.zeros((len(BAND_NAMES), size, size))
    water_fraction = np.zeros((size, size))
    for index, (row_fraction, column_fraction, default_radius) in enumerate(LAKES[:lake_count]):
        row, column = row_fraction * size, column_fraction * size
        radius = max(default_radius * size / DEFAULT_SIZE, 3)
        centre_distance = np.hypot((rows - row) / 1.25, columns - column)
        shore_noise = 0.13 * radius * generate_noise(max(radius / 3, 2))
        shore_distance = radius - centre_distance + shore_noise  # positive inside the lake
        basin_weight = np.clip(1 + shore_distance / 14, 0, 1) ** 2
        elevation = elevation + basin_weight * (elevation[int(row), int(column)] - elevation)
        lake_fraction = np.clip(shore_distance + 0.5, 0, 1)
        water_fraction = np.maximum(water_fraction, lake_fraction)
        water = np.where(lake_fraction > 0, WATER_SPECTRA[index % len(WATER_SPECTRA)], water)
    return elevation, water_fraction, water


def _simulate_land(
    elevation: FloatArray, axis_distance: FloatArray, generate_noise: NoiseGenerator
) -> FloatArray:
    """Return the reflectance of rock, vegetation and snow, with topographic shading."""
    snow_height = elevation - BASE_ELEVATION_M - 1.05 * len(elevation)
    vegetation_fraction = np.clip(0.6 - 2.5 * axis_distance + 0.3 * generate_noise(6), 0, 1)
    snow_fraction = np.clip((snow_height + 50 * generate_noise(3)) / 25, 0, 1)
    texture = 1 + 0.08 * generate_noise(0.8) + 0.07 * generate_noise(3)
    land = (ROCK_SPECTRUM + vegetation_fraction * (VEGETATION_SPECTRUM - ROCK_SPECTRUM)) * texture
    land = land + snow_fraction * (SNOW_SPECTRUM - land)
    return land * (DIFFUSE_FRACTION + (1 - DIFFUSE_FRACTION) * _compute_illumination(elevation))


def _compute_illumination(elevation: FloatArray) -> FloatArray:
    """Return the direct irradiance relative to that of level ground."""
    south_gradient, east_gradient = np.gradient(elevation, RESOLUTION_M)
    normal_length = np.hypot(1, np.hypot(south_gradient, east_gradient))
    cosine = (SUN_UP - SUN_SOUTH * south_gradient - SUN_EAST * east_gradient) / normal_length
    return np.clip(cosine / SUN_UP, 0, None)


if __name__ == "__main__":
    simulate_scene().write(Path(sys.argv[1]))
