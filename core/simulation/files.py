"""Writes the simulated valley as the files that an analyst would start from."""

from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.features import shapes
from scipy import ndimage

from ..array_types import BoolArray, FloatArray
from ..raster.grid import Grid
from ..raster.io import create_raster
from ..scene.source import BAND_NAMES
from ..scene.stack import NODATA, SCALE
from ..vector.io import build_features, write_layer
from .fields import NoiseGenerator
from .imaging import render_reflectance
from .layout import ACQUISITIONS, ASSETS, GLACIERS, RESOLUTION_M, SHAPE
from .surface import Surface, simulate_surface
from .terrain import Terrain, build_terrain

SEED = 1
TRANSFORM = Affine(RESOLUTION_M, 0, 480_000, 0, -RESOLUTION_M, 3_100_000)
GRID = Grid(CRS.from_epsg(32645), TRANSFORM, width=SHAPE[1], height=SHAPE[0])
DEM_SIGMA_PX = 1.2  # removes the detail that a 30 m DEM lacks


def write_valley(directory: Path) -> list[Surface]:
    """Write `simulated_DATE.tif` for each date, `dem.tif`, `glaciers.gpkg` and `assets.gpkg`.

    The DEM and the glacier outlines are those of the first date. Return each date's surface.
    """
    directory.mkdir(parents=True, exist_ok=True)
    terrain = build_terrain(NoiseGenerator(SEED))
    surfaces = [simulate_surface(terrain, acquisition, SEED + 1) for acquisition in ACQUISITIONS]
    for acquisition, surface in zip(ACQUISITIONS, surfaces, strict=True):
        path = directory / f"simulated_{acquisition.day}.tif"
        _write_scene(path, render_reflectance(surface, acquisition))
    with create_raster(str(directory / "dem.tif"), GRID, ["elevation"], "float32", np.nan) as dem:
        dem.write(ndimage.gaussian_filter(surfaces[0].elevation, DEM_SIGMA_PX), 1)
    _write_glaciers(directory / "glaciers.gpkg", surfaces[0].glacier_masks)
    _write_assets(directory / "assets.gpkg", terrain)
    return surfaces


def _write_scene(path: Path, reflectance: FloatArray) -> None:
    with create_raster(str(path), GRID, BAND_NAMES, "int16", NODATA) as dataset:
        dataset.scales = [SCALE] * len(BAND_NAMES)
        dataset.write(np.rint(reflectance / SCALE).astype("int16"))


def _write_glaciers(path: Path, masks: list[BoolArray]) -> None:
    outlines = []
    for mask in masks:
        parts = shapes(mask.astype("uint8"), mask, transform=TRANSFORM)
        outline = max((shapely.geometry.shape(part) for part, _ in parts), key=shapely.area)
        outlines.append(outline.simplify(RESOLUTION_M))
    columns = {"glacier_id": [glacier.name for glacier in GLACIERS]}
    write_layer(str(path), "glaciers", build_features(np.array(outlines), GRID.projection, columns))


def _write_assets(path: Path, terrain: Terrain) -> None:
    points = []
    for asset in ASSETS:
        row = round(asset.y / RESOLUTION_M)
        column = np.abs(terrain.river_offsets[asset.valley_index][row] - asset.offset_m).argmin()
        points.append(shapely.Point(TRANSFORM @ (column + 0.5, row + 0.5)))
    columns = {"name": [asset.name for asset in ASSETS], "kind": [asset.kind for asset in ASSETS]}
    features = build_features(np.array(points), GRID.projection, columns)
    write_layer(str(path), "assets", features, "Point")
