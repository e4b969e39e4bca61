"""Measurements and IDs that are derived from a lake's outline."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from ..array_types import FloatArray, GeometryArray
from ..geodesy import (
    WGS84,
    compute_area_and_perimeter,
    get_transformer,
    unwrap_geometries,
    wrap_longitude,
)
from ..raster.blocks import LazyBand
from ..raster.sampling import sample_points
from ..rounding import round_significant
from ..terrain.dem import Terrain
from ..terrain.slope import build_slope_band
from .size_classes import INVENTORY_SIZE_CLASSES

# The fraction of shoreline pixels that are misclassified by half, at one standard deviation.
SHORE_ERROR_FRACTION = 0.6872
# Volume in m³ = coefficient × (area in m²)^exponent (Huggel et al. 2002).
VOLUME_COEFFICIENT = 0.104
VOLUME_EXPONENT = 1.42
SAMPLES_PER_SIDE = 5
SIZE_CLASSES = INVENTORY_SIZE_CLASSES.labels


def measure_lakes(
    polygons: GeometryArray, crs: CRS, resolution_m: float, terrain: Terrain | None
) -> pd.DataFrame:
    """Measure each polygon, giving the schema's size, terrain and centroid fields.

    `terrain` must be in `crs`. Elevation and slope are NaN without it, or where the DEM has no
    data. The area error is NaN if `resolution_m` is NaN.
    """
    areas_m2, perimeters_m = compute_area_and_perimeter(polygons, crs)
    x, y = shapely.get_coordinates(shapely.centroid(unwrap_geometries(polygons, crs))).T
    longitudes, latitudes = get_transformer(crs, WGS84).transform(x, y)
    elevations = slopes = np.full(len(polygons), np.nan)
    if terrain and len(polygons):
        elevations, slopes = _sample_medians(
            polygons, [terrain.elevation, build_slope_band(terrain.elevation)]
        )
    return pd.DataFrame(
        {
            "area_km2": (areas_m2 / 1e6).round(8),
            "area_error_km2": (compute_area_error_m2(perimeters_m, resolution_m) / 1e6).round(8),
            "perimeter_km": (perimeters_m / 1e3).round(5),
            "size_class": pd.array(classify_sizes(areas_m2 / 1e6), "str"),
            "volume_m3": round_significant(VOLUME_COEFFICIENT * areas_m2**VOLUME_EXPONENT),
            "elevation_m": elevations.round(1),
            "slope_deg": slopes.round(1),
            "longitude": wrap_longitude(longitudes).round(6),
            "latitude": latitudes.round(6),
        }
    )


def classify_sizes(area_km2: FloatArray) -> np.ndarray:
    """Return the label of each area's size class, as an object array."""
    return np.array(SIZE_CLASSES, object)[INVENTORY_SIZE_CLASSES.get_indices(area_km2)]


def compute_area_error_m2(perimeter_m: FloatArray, resolution_m: float) -> FloatArray:
    """Return one standard deviation of the area of outlines mapped at `resolution_m`."""
    return SHORE_ERROR_FRACTION * perimeter_m * resolution_m / 2


def _sample_medians(polygons: GeometryArray, bands: Iterable[LazyBand]) -> list[FloatArray]:
    """Return each band's median per polygon, over a point grid and one certain interior point."""
    left, bottom, right, top = shapely.bounds(polygons).T[..., None]
    grid_indices = np.mgrid[:SAMPLES_PER_SIDE, :SAMPLES_PER_SIDE].reshape(2, -1)
    x_fractions, y_fractions = (grid_indices + 0.5) / SAMPLES_PER_SIDE
    interior_x, interior_y = shapely.get_coordinates(shapely.point_on_surface(polygons)).T
    x = np.column_stack([interior_x, left + x_fractions * (right - left)])
    y = np.column_stack([interior_y, bottom + y_fractions * (top - bottom)])
    shapely.prepare(polygons)  # otherwise each polygon is indexed again for every point
    is_inside = shapely.intersects_xy(polygons[:, None], x, y)
    shapely.destroy_prepared(polygons)
    medians = []
    for band in bands:
        values = np.full(x.shape, np.nan)
        values[is_inside] = sample_points(band, x[is_inside], y[is_inside])
        medians.append(np.ma.median(np.ma.masked_invalid(values), axis=1).filled(np.nan))
    return medians


def generate_lake_ids(
    longitudes: FloatArray | pd.Series,
    latitudes: FloatArray | pd.Series,
    reserved_ids: Iterable[str] = (),
) -> np.ndarray:
    """Generate IDs such as GL086925E27898N, in thousandths of a degree, as an object array.

    An ID that is reserved or already generated gets the suffix _2, _3 and so on.
    """
    used_ids = set(reserved_ids)
    collision_counts = Counter[str]()
    lake_ids = []
    for longitude, latitude in zip(longitudes.tolist(), latitudes.tolist(), strict=True):
        east = round(longitude * 1000) % 360_000
        north = round(abs(latitude) * 1000)
        hemisphere = "S" if latitude < 0 else "N"
        lake_id = base_id = f"GL{east:06}E{north:05}{hemisphere}"
        while lake_id in used_ids:
            collision_counts[base_id] += 1
            lake_id = f"{base_id}_{collision_counts[base_id] + 1}"
        used_ids.add(lake_id)
        lake_ids.append(lake_id)
    return np.array(lake_ids, object)
