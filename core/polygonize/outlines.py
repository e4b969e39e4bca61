"""Polygons as flat arrays of rings.

A mask can have a million rings, which Shapely would copy one by one in every operation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import shapely
from affine import Affine

from ..array_types import BoolArray, FloatArray, GeometryArray, IntArray
from ..raster.runs import concatenate_ranges

# Vertices lie on this grid, so that adjacent blocks compute identical shared vertices.
SUBDIVISIONS_PER_PIXEL = 4096
TRANSFORM_CHUNK_SIZE = 2**16  # vertices


@dataclass(frozen=True)
class Outlines:
    """Closed rings in pixel coordinates. Each starts and runs as after `shapely.normalize`."""

    points: FloatArray  # `[vertex, (x, y)]`, of all rings in turn
    # Per ring:
    sizes: IntArray  # the vertex count
    labels: IntArray
    exterior_offsets: IntArray  # the index of its polygon's exterior ring, minus its own
    touches_border: BoolArray  # whether it is an exterior ring that reaches its block's border

    @classmethod
    def concatenate(cls, items: Sequence[Outlines]) -> Outlines:
        """Return the rings of one or more `items`."""
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(item, name) for item in items]) for name in names))

    @property
    def starts(self) -> IntArray:
        """The index in `points` of each ring's first vertex."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def exterior_indices(self) -> IntArray:
        """The index of the exterior ring of each ring's polygon."""
        return np.arange(len(self.sizes)) + self.exterior_offsets

    def relabel(self, new_labels: IntArray) -> Outlines:
        """Return the rings with each label replaced by `new_labels[label]`."""
        return replace(self, labels=new_labels[self.labels])

    def get_points(self, ring_indices: IntArray) -> FloatArray:
        """Return the vertices of some rings, concatenated."""
        indices = concatenate_ranges(self.starts[ring_indices], self.sizes[ring_indices])
        return self.points.take(indices, axis=0)

    def build_geometries(self, transform: Affine) -> tuple[GeometryArray, IntArray]:
        """Return one polygon or multipolygon per label that is not negative, and that label.

        They are in the coordinates of `transform`, sorted by top row and then left column.
        """
        order = self._sort_rings()
        is_exterior = self.exterior_offsets[order] == 0
        labels, part_counts = np.unique(self.labels[order[is_exterior]], return_counts=True)
        ring_counts = np.bincount(self.labels[order])[labels]
        geometries, bounds = np.empty(len(labels), object), np.empty((len(labels), 4))
        for is_multipart in np.unique(part_counts > 1):
            is_selected = (part_counts > 1) == is_multipart
            is_ring_selected = is_selected.repeat(ring_counts)
            rings = order[is_ring_selected]
            offsets = [
                _get_offsets(self.sizes[rings]),
                np.append(np.flatnonzero(is_exterior[is_ring_selected]), len(rings)),
                _get_offsets(part_counts[is_selected]),
            ]
            points = self.get_points(rings)
            first_points = offsets[0][offsets[1][offsets[2][:-1]]]
            bounds[is_selected, :2] = np.minimum.reduceat(points, first_points)
            bounds[is_selected, 2:] = np.maximum.reduceat(points, first_points)
            points = points.astype(float, copy=False)
            for chunk in np.array_split(points, len(points) // TRANSFORM_CHUNK_SIZE + 1):
                chunk[:, 0], chunk[:, 1] = transform @ chunk.T
            geometries[is_selected] = shapely.from_ragged_array(
                shapely.GeometryType["MULTIPOLYGON" if is_multipart else "POLYGON"],
                points,
                offsets if is_multipart else offsets[:2],
            )
        left, top, right, bottom = bounds.T
        order = np.lexsort((bottom, right, left, top))
        return geometries[order], labels[order]

    def _sort_rings(self) -> IntArray:
        """Order rings by label and then as `shapely.normalize` does, without negative labels."""
        descending = np.lexsort((compute_point_keys(self.points[self.starts]), self.sizes))[::-1]
        ranks = np.empty_like(descending)
        ranks[descending] = np.arange(len(ranks))
        # The sort is stable, so a polygon's holes stay in descending order.
        polygon_keys = self.labels.astype(np.int64) * len(ranks) + ranks[self.exterior_indices]
        keys = 2 * polygon_keys + (self.exterior_offsets != 0)
        descending = descending[self.labels[descending] >= 0]
        return descending[np.argsort(keys[descending], kind="stable")]


NO_OUTLINES = Outlines(
    points=np.empty((0, 2), np.float32),
    sizes=np.empty(0, int),
    labels=np.empty(0, int),
    exterior_offsets=np.empty(0, int),
    touches_border=np.empty(0, bool),
)


def compute_point_keys(points: FloatArray) -> IntArray:
    """Return an integer for each of `points`, `[N, 2]`, that orders them by x and then by y."""
    x, y = (points * SUBDIVISIONS_PER_PIXEL).astype(np.int64).T
    return (x << 32) + y


def _get_offsets(counts: IntArray) -> IntArray:
    return np.concatenate([[0], np.cumsum(counts)])
