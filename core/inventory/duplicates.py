"""Grouping of the copies and parts of one lake that several inventories hold."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from ...common.schema import Status
from ..array_types import BoolArray, GeometryArray, IntArray
from .matching import detect_certain_matches, label_connected_items, measure_overlaps
from .model import get_edited_mask, get_truncated_mask, get_work_mask

MIN_REJECTED_FRACTION = 0.5  # of a lake's area, for another copy's rejection to apply to it
# The last keys only make the order independent of the order of the inventories.
RANKING_FIELDS = (
    "reviewed_at",
    "confidence",
    "area_km2",
    "lake_id",
    "longitude",
    "latitude",
    "scene",
    "reviewed_by",
    "status",
    "note",
)


@dataclass(frozen=True)
class LakeGroup:
    """The rows that become one lake, each list in descending order of preference."""

    outline_rows: list[int]  # their outlines are united
    rows: list[int]  # these too, and the copies that contribute only their review


def rank_lakes(lakes: GeoDataFrame) -> IntArray:
    """Return the rows in descending order of preference."""
    is_edited = get_edited_mask(lakes)
    keys = [
        is_edited | lakes["status"].eq(Status.ACCEPTED.value).to_numpy(),
        ~get_truncated_mask(lakes),
        is_edited,
        get_work_mask(lakes),
        *(pd.factorize(lakes[name], sort=True)[0] for name in RANKING_FIELDS),
    ]
    return np.lexsort(keys[::-1])[::-1]


def group_duplicates(
    lakes: GeoDataFrame, source_indices: IntArray, is_review_only: BoolArray, pixel_size: float
) -> list[LakeGroup]:
    """Group ranked `lakes`, of which only rows with different `source_indices` are duplicates.

    A row in `is_review_only` contributes no outline, and is in no group unless it has a duplicate.
    """
    pairs = _find_duplicate_pairs(lakes, source_indices, pixel_size)
    is_kept = _select_outlines(lakes, pairs, is_review_only)
    kept_pairs = pairs[:, is_kept[pairs].all(axis=0)]
    labels = label_connected_items(kept_pairs[0], kept_pairs[1], len(lakes)).tolist()

    outline_rows = defaultdict(list)
    for row in np.flatnonzero(is_kept).tolist():
        outline_rows[labels[row]].append(row)
    other_rows = defaultdict(set)
    directed_pairs = np.hstack([pairs, pairs[::-1]])
    is_dropped_copy = is_kept[directed_pairs[0]] & ~is_kept[directed_pairs[1]]
    for row, dropped_row in directed_pairs[:, is_dropped_copy].T.tolist():
        other_rows[labels[row]].add(dropped_row)
    return [
        LakeGroup(rows, sorted([*rows, *other_rows.get(label, ())]))
        for label, rows in outline_rows.items()
    ]


def unite_outlines(parts: GeometryArray, pixel_size: float) -> shapely.Geometry:
    """Unite `parts`, closing the gap that their outlines leave along a scene's edge."""
    bridges = []
    first_rows, second_rows = shapely.STRtree(parts).query(parts, "dwithin", pixel_size)
    for pair in parts[np.column_stack([first_rows, second_rows])[first_rows < second_rows]]:
        if shapely.disjoint(*pair):
            dilated = shapely.union_all(shapely.buffer(pair, pixel_size / 2, join_style="mitre"))
            closed = dilated.buffer(-pixel_size / 2, join_style="mitre")
            near_both = shapely.buffer(pair, 1.5 * pixel_size, join_style="mitre")
            bridges.append(shapely.intersection_all([closed, *near_both]))
    united = shapely.union_all(parts)
    if bridges and shapely.get_num_geometries(united) > 1:
        return shapely.union_all([united, *bridges])
    return united


def _find_duplicate_pairs(
    lakes: GeoDataFrame, source_indices: IntArray, pixel_size: float
) -> IntArray:
    """Return the rows `[2, pairs]` that show the same lake, with the preferred row first."""
    polygons = lakes.geometry.to_numpy()
    bounds = shapely.bounds(polygons) + pixel_size * np.array([-1, -1, 1, 1])
    pairs = shapely.STRtree(polygons).query(shapely.box(*bounds.T))
    pairs = pairs[:, pairs[0] < pairs[1]]
    pairs = pairs[:, shapely.dwithin(*polygons[pairs], pixel_size)]
    first, second = polygons[pairs]
    is_equal = shapely.equals_exact(first, second)
    overlap_areas, is_overlapping = np.ones(len(first)), is_equal.copy()
    is_overlapping[~is_equal] = detect_certain_matches(first[~is_equal], second[~is_equal])
    rows = np.flatnonzero(~is_overlapping)
    overlap_areas[rows], is_overlapping[rows] = measure_overlaps(first[rows], second[rows])
    id_codes = pd.factorize(lakes["lake_id"])[0][pairs]
    has_same_id = (id_codes[0] == id_codes[1]) & (id_codes[0] >= 0)
    is_across = np.not_equal(*source_indices[pairs])
    is_identical = is_across & (is_equal | has_same_id)

    # Lakes that overlap within one inventory, such as a drawn and a rejected one, stay distinct.
    sources, targets = pairs[:, is_identical]
    identities = label_connected_items(sources, targets, len(lakes)).astype(np.int64)[pairs]
    identity_keys = identities.min(axis=0) * len(lakes) + identities.max(axis=0)
    is_distinct = np.isin(identity_keys, identity_keys[is_overlapping & ~is_across])

    are_parts = get_truncated_mask(lakes)[pairs].all(axis=0)
    is_match = is_across & ~is_distinct & (is_overlapping | (are_parts & (overlap_areas > 0)))
    is_match |= is_identical
    # Parts that are only adjacent are one lake if neither has a match in the other's inventory.
    match_keys = pairs.astype(np.int64) * (source_indices.max(initial=0) + 1)
    match_keys += source_indices[pairs[::-1]]
    has_match = np.isin(match_keys, match_keys[:, is_match]).any(axis=0)
    return pairs[:, is_match | (is_across & are_parts & ~has_match)]


def _select_outlines(lakes: GeoDataFrame, pairs: IntArray, is_review_only: BoolArray) -> BoolArray:
    """Mark the rows whose outline is part of the result.

    An outline is dropped for a preferred, complete duplicate, unless it is accepted or edited.
    """
    is_protected = get_edited_mask(lakes) | lakes["status"].eq(Status.ACCEPTED.value).to_numpy()
    pairs = pairs[:, ~get_truncated_mask(lakes)[pairs[0]] & ~is_protected[pairs[1]]]
    # Clipped copies of one detection are parts, although nothing marks them as truncated.
    is_same_detection = np.ones(pairs.shape[1], bool)
    for name in ("lake_id", "confidence", "scene"):
        is_same_detection &= np.equal(*lakes[name].to_numpy()[pairs])
    polygons = lakes.geometry.to_numpy()
    is_superseded = ~is_same_detection | shapely.equals_exact(*polygons[pairs])

    is_rejection = lakes["status"].eq(Status.REJECTED.value).to_numpy()[pairs[0]]
    rejected, other = polygons[pairs[:, is_rejection]]
    overlap_areas, _ = measure_overlaps(rejected, other)
    is_superseded[is_rejection] &= overlap_areas >= MIN_REJECTED_FRACTION * shapely.area(other)

    is_kept = ~is_review_only
    for preferred_row, row in sorted(pairs[:, is_superseded].T.tolist()):
        if is_kept[preferred_row]:
            is_kept[row] = False
    return is_kept
