"""The area that an inventory has observed, and a CRS in which to compare inventories."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS

from ...common.schema import CLOUD_REASON, Truncation
from ..array_types import FloatArray, GeometryArray
from ..geodesy import convert_metres_to_crs_units, spans_antimeridian
from ..vector.io import make_valid_polygons, reproject_polygons
from .model import Inventory

ASSUMED_MARGIN_M = 10_000


@dataclass(frozen=True)
class Coverage:
    """The searched area, and the parts of it that are under cloud or without data."""

    searched: shapely.Geometry | None  # None means unbounded
    unseen: GeometryArray

    @classmethod
    def from_inventory(cls, inventory: Inventory, crs: CRS) -> Coverage:
        """Compute the coverage in `crs`.

        Without a footprint, it is the convex hull of the lakes plus `ASSUMED_MARGIN_M`.
        """
        unseen = reproject_polygons(inventory.unseen, crs)
        if len(inventory.footprint):
            return cls(shapely.union_all(reproject_polygons(inventory.footprint, crs)), unseen)
        if not len(inventory.lakes):
            return cls(None, unseen)
        return cls(build_assumed_footprint(inventory.lakes, crs), unseen)

    def compute_unseen_fraction(self, polygons: GeometryArray) -> FloatArray:
        """Return the fraction of each polygon that is outside the searched area or unseen."""
        seen = np.array(polygons, object)
        if self.searched is not None:
            shapely.prepare(self.searched)
            is_outside = ~shapely.contains(self.searched, polygons)
            inside_parts = shapely.intersection(polygons[is_outside], self.searched)
            seen[is_outside] = make_valid_polygons(inside_parts)
        return 1 - shapely.area(subtract_polygons(seen, self.unseen)) / shapely.area(polygons)


def build_assumed_footprint(lakes: GeoDataFrame, crs: CRS) -> shapely.Geometry:
    """Return the convex hull of `lakes` plus `ASSUMED_MARGIN_M`, in `crs`."""
    envelopes = shapely.envelope(reproject_polygons(lakes, crs))
    hull = shapely.geometrycollections(envelopes).convex_hull
    return hull.buffer(convert_metres_to_crs_units(ASSUMED_MARGIN_M, crs))


def find_truncation(
    polygons: GeometryArray,
    edges: Sequence[shapely.Geometry],
    unseen: GeoDataFrame,
    tolerance: float,
) -> np.ndarray:
    """Return `truncated_by` for the polygons within `tolerance` of `edges` or of `unseen`."""
    tree = shapely.STRtree(polygons)
    unseen_indices, indices = tree.query(unseen.geometry.to_numpy(), "dwithin", tolerance)
    is_cloud = unseen["reason"].eq(CLOUD_REASON).to_numpy()[unseen_indices]
    # An edge's bounds hold every polygon, and a distance takes far longer than an intersection.
    _, edge_indices = tree.query(shapely.buffer(np.array(edges, object), tolerance), "intersects")
    causes = np.full(len(polygons), Truncation.NONE.value, object)
    causes[indices[is_cloud]] = Truncation.CLOUD.value
    causes[indices[~is_cloud]] = causes[edge_indices] = Truncation.EDGE.value
    return causes


def subtract_polygons(polygons: GeometryArray, cutouts: GeometryArray) -> GeometryArray:
    """Return the part of each polygon that is outside all `cutouts`."""
    result = polygons.copy()
    cutout_indices, polygon_indices = shapely.STRtree(polygons).query(cutouts, "intersects")
    cutouts_by_index = defaultdict(list)
    for index, cutout in zip(polygon_indices.tolist(), cutouts[cutout_indices], strict=True):
        cutouts_by_index[index].append(cutout)
    for index, group in cutouts_by_index.items():
        cutout = group[0] if len(group) == 1 else shapely.union_all(group)
        result[index] = polygons[index].difference(cutout)
    return result


def select_common_crs(inventories: Sequence[Inventory]) -> CRS:
    """Return the inventories' shared CRS, or else an equal-area CRS centred on their lakes.

    A shared geographic CRS is not used if the lakes span the antimeridian.
    """
    first_crs = inventories[0].lakes.crs
    longitudes = np.concatenate([inventory.lakes["longitude"] for inventory in inventories])
    latitudes = np.concatenate([inventory.lakes["latitude"] for inventory in inventories])
    if not len(longitudes):
        return first_crs
    is_shared = all(inventory.lakes.crs == first_crs for inventory in inventories)
    is_split = first_crs.is_geographic and spans_antimeridian(longitudes.min(), longitudes.max())
    if is_shared and not is_split:
        return first_crs
    circular_mean = np.angle(np.exp(1j * np.radians(longitudes)).sum(), deg=True)
    return CRS(
        proj="laea", lon_0=round(circular_mean), lat_0=round(latitudes.mean()), datum="WGS84"
    )
