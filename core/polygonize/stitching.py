"""Joins the polygons of the components that span several blocks."""

from dataclasses import replace

import numpy as np
import shapely

from ..array_types import FloatArray, IntArray
from ..raster.runs import Runs, concatenate_ranges
from .outlines import Outlines
from .tracing import trace_pixel_edges


def stitch_outlines(outlines: Outlines, follow_pixels: bool) -> Outlines:
    """Add the union of the polygons that share a label and reach the borders of their blocks.

    The rings that it replaces get the label -1. Only exterior rings are merged, since no hole
    touches a block's border.
    """
    labels = outlines.labels
    pieces = np.flatnonzero(outlines.touches_border & (labels >= 0))
    pieces = pieces[np.bincount(labels[pieces])[labels[pieces]] > 1]
    if not len(pieces):
        return outlines
    merge = _merge_pixel_edges if follow_pixels else _merge_contours
    union, part_by_piece = merge(outlines.get_points(pieces), outlines.sizes[pieces])
    part_exteriors = np.flatnonzero(union.exterior_offsets == 0)
    part_labels = np.empty(len(part_exteriors), int)
    part_labels[part_by_piece] = labels[pieces]
    # The holes of each piece move to the part that contains it.
    shifts = np.zeros(len(labels), int)
    shifts[pieces] = len(labels) + part_exteriors[part_by_piece] - pieces
    remaining = replace(
        outlines,
        labels=np.where(shifts, -1, labels),
        exterior_offsets=outlines.exterior_offsets + shifts[outlines.exterior_indices],
    )
    return Outlines.concatenate([remaining, union.relabel(part_labels)])


def _merge_contours(points: FloatArray, sizes: IntArray) -> tuple[Outlines, IntArray]:
    """Return the union of rings, labelled by part in order, and the part that holds each ring."""
    pieces = shapely.polygons(
        shapely.linearrings(points, indices=np.arange(len(sizes)).repeat(sizes))
    )
    parts = shapely.get_parts(shapely.disjoint_subset_union_all(pieces).normalize())
    interior_points = shapely.STRtree(shapely.point_on_surface(pieces))
    part_indices, piece_indices = interior_points.query(parts, "intersects")
    rings, ring_parts = shapely.get_rings(parts, return_index=True)
    union = Outlines(
        shapely.get_coordinates(rings),
        shapely.get_num_coordinates(rings),
        labels=ring_parts,
        exterior_offsets=np.searchsorted(ring_parts, ring_parts) - np.arange(len(rings)),
        touches_border=np.zeros(len(rings), bool),
    )
    return union, part_indices[np.argsort(piece_indices)]


def _merge_pixel_edges(points: FloatArray, sizes: IntArray) -> tuple[Outlines, IntArray]:
    """Like `_merge_contours`, by tracing the rings' runs, which is much faster than a union."""
    x, y = points.astype(np.int64).T
    width, height = int(x.max()), int(y.max())
    stride, ring_starts = width + 1, np.cumsum(sizes) - sizes
    edge_heights = abs(np.diff(y))
    edge_heights[ring_starts[1:] - 1] = 0  # these lead to the next ring
    rows = concatenate_ranges(np.minimum(y[:-1], y[1:]), edge_heights)
    # Where a run continues in the next block, its stop and start cancel.
    edges, counts = np.unique(rows * stride + x[:-1].repeat(edge_heights), return_counts=True)
    runs = Runs(edges[counts == 1], height, width)
    regions, _ = runs.label(connect_diagonals=False)
    # A ring starts at the top-left corner of one of its pixels.
    first_pixels = y[ring_starts] * stride + x[ring_starts]
    ring_runs = np.searchsorted(runs.transitions, first_pixels, "right") // 2
    return trace_pixel_edges(runs, regions, (0, 0)), regions[ring_runs]
