"""Traces the labelled components of one block, in time proportional to their perimeter.

The two ends of each run of a mask are vertical edges, one pixel high. A ring is a cycle of such
edges, linked by horizontal segments. Pixel edges give the polygons of `rasterio.features.shapes`,
and contours those of marching squares.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..array_types import BoolArray, FloatArray, IntArray
from ..raster.runs import Runs, build_graph, concatenate_ranges
from .outlines import NO_OUTLINES, SUBDIVISIONS_PER_PIXEL, Outlines, compute_point_keys

# A minimum distance from the level keeps vertices off pixel centres, where rings could touch.
MIN_LEVEL_DISTANCE = 1e-3


@dataclass(frozen=True)
class _Steps:
    """The vertical edges of all rings in turn, each with the horizontal segment that follows."""

    runs: IntArray  # the index of the run that the edge ends
    rows: IntArray
    x: IntArray  # of the edge, and of the segment's start
    y: IntArray  # of the segment
    next_x: IntArray
    touches_border: BoolArray
    # Per ring:
    ring_starts: IntArray
    exterior_indices: IntArray


def trace_pixel_edges(runs: Runs, run_labels: IntArray, origin: tuple[int, int]) -> Outlines:
    """Return one valid polygon per 4-connected region of `runs`.

    `origin` is the column and row in the scene of the mask's first pixel.
    """
    if not len(run_labels):
        return NO_OUTLINES
    # Rings separate the pixels of two regions and join those of one, so no ring touches itself.
    regions, _ = runs.label(connect_diagonals=False)
    steps = _follow_edges(runs, lambda upper, lower: regions[upper // 2] == regions[lower // 2])
    is_corner = steps.x != steps.next_x
    corners = np.column_stack([steps.x, steps.y, steps.next_x, steps.y])[is_corner]
    points = (corners.reshape(-1, 2) + origin).astype(np.float32)
    return _build_outlines(steps, run_labels, points, 2 * is_corner)


def trace_contours(
    runs: Runs, run_labels: IntArray, origin: tuple[int, int], values: FloatArray, level: float
) -> Outlines:
    """Trace `runs`, which are above `level` in `values`, interpolating between pixel centres.

    `values`, `[H, W]` with at least two rows and columns, are from 0 to 1, with NaN for no data.
    `origin` is as in `trace_pixel_edges`. Polygons end at the centres of the border pixels.
    """
    if not len(run_labels):
        return NO_OUTLINES

    def get_heights(rows: IntArray, columns: IntArray) -> FloatArray:
        """Return the signed distance above `level`, of the nearest pixel in `values`."""
        samples = values[rows.clip(0, runs.height - 1), columns.clip(0, runs.width - 1)]
        # This fill puts the contour on the pixel edge between a value of 1 and no data.
        distances = np.maximum(
            np.nan_to_num(abs(samples - level), nan=1 - level), MIN_LEVEL_DISTANCE
        )
        return np.where(samples > level, distances, -distances).astype(float)

    def is_saddle_joined(_: IntArray, lower_edges: IntArray) -> BoolArray:
        rows, columns = np.divmod(runs.transitions[lower_edges], runs.stride)
        offsets = np.mgrid[:2, :2].reshape(2, -1, 1)
        return get_heights(rows - offsets[0], columns - offsets[1]).sum(axis=0) > 0

    steps = _follow_edges(runs, is_saddle_joined)
    # One vertex for each vertical edge, and then one for each pixel along the segment.
    counts = 1 + abs(steps.next_x - steps.x)
    step_indices = np.arange(len(counts)).repeat(counts)
    positions = concatenate_ranges(np.zeros_like(counts), counts)
    is_on_segment = positions > 0
    offsets = np.where((steps.next_x < steps.x)[step_indices], -positions, positions - 1)
    # A vertex lies between this pixel and the one above it (on a segment) or to its left.
    columns = steps.x[step_indices] + offsets * is_on_segment
    rows = np.where(is_on_segment, steps.y[step_indices], steps.rows[step_indices])
    heights = get_heights(rows, columns)
    other_heights = get_heights(rows - is_on_segment, columns - ~is_on_segment)
    is_on_border = np.where(is_on_segment, rows % runs.height, columns % runs.width) == 0
    fractions = heights / np.where(is_on_border, np.inf, heights - other_heights)
    fractions = np.rint(fractions * SUBDIVISIONS_PER_PIXEL) / SUBDIVISIONS_PER_PIXEL
    x = (columns - fractions * ~is_on_segment).clip(0, runs.width - 1)
    y = (rows - fractions * is_on_segment).clip(0, runs.height - 1)
    # A pixel in a corner of the block would give its centre twice.
    is_distinct = ~(is_on_border & is_on_segment & (columns % (runs.width - 1) == 0))
    points = np.column_stack([x, y])[is_distinct] + np.add(origin, 0.5)
    counts = np.bincount(step_indices[is_distinct])
    return _build_outlines(steps, run_labels, points, counts)


def _follow_edges(
    runs: Runs, is_saddle_joined: Callable[[IntArray, IntArray], BoolArray]
) -> _Steps:
    """Follow each ring down the starts of runs and up their stops.

    Where two pixels touch only diagonally, `is_saddle_joined` gets the indices of the edges above
    and below that point, and returns whether the pixels are connected through it.
    """
    edge_count = len(runs.transitions)
    # In row-major order, the bottom and top ends of the edges pair up into horizontal segments.
    ends = np.concatenate([runs.transitions + runs.stride, runs.transitions])
    order = np.argsort(ends, kind="stable")
    saddles = 1 + 2 * np.flatnonzero(ends[order[1:-1:2]] == ends[order[2::2]])
    upper, lower = order[saddles], order[saddles + 1]
    # As sorted, the upper edge turns left, which cuts off the top-left pixel.
    swapped = saddles[is_saddle_joined(upper, lower - edge_count) == (upper % 2 == 1)]
    order[swapped], order[swapped + 1] = order[swapped + 1], order[swapped]
    partners = np.empty_like(order)
    partners[order[::2]], partners[order[1::2]] = order[1::2], order[::2]
    successors = partners[:edge_count].copy()
    successors[1::2] = partners[edge_count + 1 :: 2]
    successors %= edge_count

    edges, ring_starts, exterior_indices = _order_cycles(successors)
    rows, x = np.divmod(runs.transitions, runs.stride)
    next_x, rows, x = x[successors[edges]], rows[edges], x[edges]
    touches_border = (x == 0) | (x == runs.width) | (rows == 0) | (rows == runs.height - 1)
    y = rows + 1 - edges % 2
    return _Steps(edges // 2, rows, x, y, next_x, touches_border, ring_starts, exterior_indices)


def _order_cycles(successors: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """Return the edges along each cycle, each cycle's start, and its polygon's exterior cycle."""
    one_each = np.ones_like(successors)
    _, rings = sparse.csgraph.connected_components(build_graph(successors, one_each), False)
    first_edges = np.flatnonzero(np.diff(np.maximum.accumulate(rings), prepend=-1))
    # A hole begins with the stop of a run, whose start is on an earlier ring of the same polygon.
    exterior_indices = rings[first_edges - first_edges % 2]
    while not np.array_equal(exterior_indices, ancestors := exterior_indices[exterior_indices]):
        exterior_indices = ancestors
    # Linking the end of each cycle to the start of the next gives one path through all edges.
    links = np.arange(len(successors))
    links[first_edges] = np.roll(first_edges, -1)
    path = build_graph(links[successors], one_each)
    edges = sparse.csgraph.breadth_first_order(path, 0, return_predecessors=False)
    return edges, np.flatnonzero(np.diff(rings[edges], prepend=-1)), exterior_indices


def _build_outlines(
    steps: _Steps, run_labels: IntArray, points: FloatArray, counts_by_step: IntArray
) -> Outlines:
    """Close each ring of `points`, starting it at its smallest vertex."""
    counts = np.add.reduceat(counts_by_step, steps.ring_starts)
    starts, sizes = np.cumsum(counts) - counts, counts + 1
    keys = compute_point_keys(points)
    smallest = np.flatnonzero(keys == np.minimum.reduceat(keys, starts).repeat(counts))
    # Each ring is two ranges: from its smallest vertex to its end, and from its start onwards.
    range_starts = np.column_stack([smallest, starts]).ravel()
    range_lengths = np.column_stack([starts + counts - smallest, smallest - starts + 1]).ravel()
    return Outlines(
        points.take(concatenate_ranges(range_starts, range_lengths), axis=0),
        sizes,
        labels=run_labels[steps.runs[steps.ring_starts]],
        exterior_offsets=steps.exterior_indices - np.arange(len(sizes)),
        touches_border=np.logical_or.reduceat(steps.touches_border, steps.ring_starts),
    )
