"""Reprojection, measurements on the WGS 84 ellipsoid, and antimeridian handling."""

from functools import lru_cache
from typing import Any

import numpy as np
import shapely
from pyproj import CRS, Geod, Transformer

from .array_types import FloatArray, GeometryArray

WGS84 = CRS.from_epsg(4326)
METRES_PER_DEGREE = 111_120  # of latitude, approximately
METRES_PER_FOOT = 0.3048  # the US survey foot differs by 2 cm on the highest summit
ELLIPSOID = Geod(ellps="WGS84")
# A polygon is measured in the plane if the CRS's scale varies by less than this fraction across
# it. That bounds the relative error.
MAX_SCALE_VARIATION = 1e-5
# Geodesic measurement takes a second for each million vertices, so such a polygon gets more.
LARGE_VERTEX_COUNT, MAX_LARGE_SCALE_VARIATION = 1_000_000, 1e-3
# East, west, north, south, and a diagonal, which reveals shear.
SCALE_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (0.6, 0.8)])

type Degrees = Any  # a float, or an array or Series of floats


@lru_cache(maxsize=32)
def get_transformer(source: CRS, target: CRS) -> Transformer:
    """Return a cached transformer with x, y (longitude, latitude) axis order."""
    return Transformer.from_crs(source, target, always_xy=True)


def reproject(geometries: GeometryArray, source: CRS, target: CRS) -> GeometryArray:
    """Transform the vertices of `geometries`. Returns the input itself if the CRSs are equal."""
    if source == target:
        return geometries
    transform = get_transformer(source, target).transform
    return shapely.transform(geometries, transform, interleaved=False)


def compute_area_and_perimeter(polygons: GeometryArray, crs: CRS) -> tuple[FloatArray, FloatArray]:
    """Return each polygon's geodesic area (m², without holes) and perimeter (m, with holes)."""
    scales = _compute_uniform_scales(polygons, crs)
    areas_m2, perimeters_m = shapely.area(polygons) * scales**2, shapely.length(polygons) * scales
    if (is_distorted := np.isnan(scales)).any():
        areas_m2[is_distorted], perimeters_m[is_distorted] = _measure_geodesics(
            np.asarray(polygons)[is_distorted], crs
        )
    return areas_m2, perimeters_m


def _compute_uniform_scales(polygons: GeometryArray, crs: CRS) -> FloatArray:
    """Return the metres per CRS unit at each polygon; NaN if it varies by position or direction."""
    if crs.is_geographic:
        return np.full(len(polygons), np.nan)
    left, bottom, right, top = shapely.bounds(polygons).T
    radii = np.maximum(np.maximum(right - left, top - bottom) / 2, 1)
    centroids = shapely.centroid(polygons)
    centroids[shapely.is_empty(centroids)] = None
    x, y = shapely.get_x(centroids), shapely.get_y(centroids)
    x_offsets, y_offsets = SCALE_DIRECTIONS.T[..., None] * radii
    to_lonlat = get_transformer(crs, WGS84).transform
    longitudes, latitudes, end_longitudes, end_latitudes = np.broadcast_arrays(
        *to_lonlat(x, y), *to_lonlat(x + x_offsets, y + y_offsets)
    )
    scales = ELLIPSOID.inv(longitudes, latitudes, end_longitudes, end_latitudes)[2] / radii
    is_large = shapely.get_num_coordinates(polygons) > LARGE_VERTEX_COUNT
    max_variation = np.where(is_large, MAX_LARGE_SCALE_VARIATION, MAX_SCALE_VARIATION)
    mean_scales = scales[:4].mean(axis=0)
    return np.where(np.ptp(scales, axis=0) < max_variation * mean_scales, mean_scales, np.nan)


def _measure_geodesics(polygons: GeometryArray, crs: CRS) -> tuple[FloatArray, FloatArray]:
    parts, polygon_index_by_part = shapely.get_parts(polygons, return_index=True)
    rings, part_index_by_ring = shapely.get_rings(parts, return_index=True)
    x, y = shapely.get_coordinates(rings).T
    longitudes, latitudes = get_transformer(crs, WGS84).transform(x, y)
    ring_ends = np.cumsum(shapely.get_num_coordinates(rings)).tolist()
    ring_measurements = [
        ELLIPSOID.polygon_area_perimeter(longitudes[start:end], latitudes[start:end])
        for start, end in zip([0, *ring_ends], ring_ends, strict=False)
    ]
    ring_areas, ring_lengths = np.abs(np.reshape(ring_measurements, (-1, 2))).T
    is_hole = np.diff(part_index_by_ring, prepend=-1) == 0  # a part's first ring is its exterior
    signed_areas = np.where(is_hole, -ring_areas, ring_areas)
    polygon_index_by_ring = polygon_index_by_part[part_index_by_ring]
    return (
        np.bincount(polygon_index_by_ring, signed_areas, len(polygons)).astype(float),
        np.bincount(polygon_index_by_ring, ring_lengths, len(polygons)).astype(float),
    )


def convert_metres_to_crs_units(distance_m: float, crs: CRS) -> float:
    """Convert a distance to the unit of `crs`, approximately if that is degrees."""
    if crs.is_geographic:
        return distance_m / METRES_PER_DEGREE
    return distance_m / crs.axis_info[0].unit_conversion_factor


def wrap_longitude(longitude: Degrees, centre: Degrees = 0) -> Degrees:
    """Return the equivalent longitude in [centre - 180, centre + 180)."""
    return centre + (longitude - centre + 180) % 360 - 180


def unwrap_longitudes(longitudes: FloatArray) -> FloatArray:
    """Shift non-empty `longitudes` to [0, 360) if that narrows their range by more than 1°."""
    shifted = longitudes % 360
    return shifted if np.ptp(shifted) < np.ptp(longitudes) - 1 else longitudes


def spans_antimeridian(west: Degrees, east: Degrees) -> Any:
    """Return whether bounds are over 180° wide, as those of a shape across ±180° are."""
    return east - west > 180


def unwrap_east(west: float, east: float) -> float:
    """Return the east edge of a bounding box, beyond 180° if the box crosses the antimeridian."""
    return east + 360 if east < west else east


def wrap_east(east: float) -> float:
    """Invert `unwrap_east`, giving the convention of GeoJSON and STAC."""
    return east - 360 if east > 180 else east


def unwrap_geometries(geometries: GeometryArray, crs: CRS) -> GeometryArray:
    """Return a copy in which geometries across the antimeridian have longitudes in [0, 360)."""
    unwrapped = geometries.copy()
    if crs.is_geographic:
        west, _, east, _ = shapely.bounds(geometries).T
        is_spanning = spans_antimeridian(west, east)
        unwrapped[is_spanning] = _shift_to_positive_longitudes(geometries[is_spanning])
    return unwrapped


def duplicate_across_antimeridian(geometry: shapely.Geometry, crs: CRS) -> shapely.Geometry:
    """Return a geometry across the antimeridian as two copies, at +180° and at -180°.

    The result intersects features on either side. Any other geometry is returned unchanged.
    """
    west, _, east, _ = geometry.bounds
    if not (crs.is_geographic and spans_antimeridian(west, east)):
        return geometry
    eastern_copy = _shift_to_positive_longitudes(geometry)
    western_copy = shapely.transform(eastern_copy, lambda points: points - (360, 0))
    return shapely.union(eastern_copy, western_copy)


def _shift_to_positive_longitudes(geometries: GeometryArray) -> GeometryArray:
    return shapely.transform(geometries, lambda x, y: (x % 360, y), interleaved=False)
