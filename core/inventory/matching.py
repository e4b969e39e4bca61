"""Matching of lakes between two sets by their overlap."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame
from scipy import sparse

from ..array_types import BoolArray, FloatArray, GeometryArray, IntArray
from ..vector.io import to_field_array
from ..vector.parallel import map_chunks
from .measurements import generate_lake_ids

# Of the smaller lake's area. A smaller overlap is two adjacent lakes whose shorelines cross.
MIN_OVERLAP_FRACTION = 0.1


def label_connected_items(sources: IntArray, targets: IntArray, item_count: int) -> IntArray:
    """Label each item with its connected component in the graph of `sources`-`targets` edges."""
    shape = (item_count, item_count)
    graph = sparse.coo_array((np.ones(len(sources)), (sources, targets)), shape=shape)
    _, labels = sparse.csgraph.connected_components(graph, directed=False)
    return labels


def measure_overlaps(first: GeometryArray, second: GeometryArray) -> tuple[FloatArray, BoolArray]:
    """Return each pair's intersection area in CRS units, and whether the pair is one lake."""
    overlap_areas = map_chunks(_compute_overlap_areas, first, second)
    return overlap_areas, overlap_areas >= _compute_min_overlap_areas(first, second)


def detect_certain_matches(first: GeometryArray, second: GeometryArray) -> BoolArray:
    """Mark the pairs that a disc inside both shows to be one lake, without their intersection."""
    shared_areas = np.pi * map_chunks(_compute_shared_radii, first, second) ** 2
    return shared_areas > _compute_min_overlap_areas(first, second)


def _compute_overlap_areas(first: GeometryArray, second: GeometryArray) -> FloatArray:
    return shapely.area(shapely.intersection(first, second))


def _compute_min_overlap_areas(first: GeometryArray, second: GeometryArray) -> FloatArray:
    return MIN_OVERLAP_FRACTION * np.minimum(shapely.area(first), shapely.area(second))


def _compute_shared_radii(first: GeometryArray, second: GeometryArray) -> FloatArray:
    """Return the radius of the largest disc in both polygons around the first's centroid."""
    centres, pairs = shapely.centroid(first), np.stack([first, second])
    is_inside = shapely.distance(pairs, centres) == 0
    return (is_inside * shapely.distance(shapely.boundary(pairs), centres)).min(axis=0)


@dataclass(frozen=True)
class Overlaps:
    """Index pairs of overlapping lakes. Those of one lake are in descending order of overlap."""

    first_indices: IntArray
    second_indices: IntArray

    @classmethod
    def from_polygons(cls, first: GeometryArray, second: GeometryArray) -> Overlaps:
        """Find the pairs that overlap by `MIN_OVERLAP_FRACTION`. Both sets share one CRS."""
        first_indices, second_indices = shapely.STRtree(second).query(first, "intersects")
        first, second = first[first_indices], second[second_indices]
        # The area of a pair matters only if one of its lakes is in another pair.
        is_match = np.bincount(first_indices)[first_indices] == 1
        is_match &= np.bincount(second_indices)[second_indices] == 1
        is_match[is_match] = detect_certain_matches(first[is_match], second[is_match])
        rows, overlap_areas = np.flatnonzero(~is_match), np.zeros(len(is_match))
        overlap_areas[rows], is_match[rows] = measure_overlaps(first[rows], second[rows])
        order = np.argsort(-overlap_areas, kind="stable")
        order = order[is_match[order]]
        return cls(first_indices[order], second_indices[order])

    def label_groups(self, first_count: int, second_count: int) -> tuple[IntArray, IntArray]:
        """Label the lakes of both sets, so that lakes connected by overlaps share a label."""
        labels = label_connected_items(
            self.first_indices, self.second_indices + first_count, first_count + second_count
        )
        return labels[:first_count], labels[first_count:]

    def match_one_to_one(self) -> tuple[IntArray, IntArray]:
        """Select pairs greedily by overlap area, so that each lake is in at most one pair."""
        matches: dict[int, int] = {}
        matched_second_indices = set()
        pairs = zip(self.first_indices.tolist(), self.second_indices.tolist(), strict=True)
        for first_index, second_index in pairs:
            if first_index not in matches and second_index not in matched_second_indices:
                matches[first_index] = second_index
                matched_second_indices.add(second_index)
        return np.array(list(matches), int), np.array(list(matches.values()), int)


def find_unmatched(polygons: GeometryArray, others: GeometryArray) -> BoolArray:
    """Mark the `polygons` that are not the same lake as any of `others`."""
    is_unmatched = np.ones(len(polygons), bool)
    is_unmatched[Overlaps.from_polygons(polygons, others).first_indices] = False
    return is_unmatched


def propagate_lake_ids(
    lakes: GeoDataFrame,
    rows: IntArray | BoolArray,
    lake_ids: np.ndarray | pd.Series,
    reserved_ids: Set[str],
) -> GeoDataFrame:
    """Return `lakes` with `lake_ids` in `rows`. Other rows with a reserved ID get a new ID."""
    new_ids = to_field_array(lakes["lake_id"])
    has_conflict = np.array([lake_id in reserved_ids for lake_id in new_ids], bool)
    has_conflict[rows] = False
    new_ids[rows] = np.asarray(lake_ids, object)
    new_ids[has_conflict] = generate_lake_ids(
        lakes["longitude"][has_conflict], lakes["latitude"][has_conflict], {*reserved_ids, *new_ids}
    )
    return lakes.assign(lake_id=pd.array(new_ids, "str"))
