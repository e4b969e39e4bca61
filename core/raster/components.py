"""Connected-component labelling across blocks, without holding the whole raster in memory.

Each block is labelled together with the row above it and the column to its left. Components of
adjacent blocks that share one of those pixels are merged.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window
from scipy import sparse

from ..array_types import BoolArray, IntArray
from .runs import Runs


def add_border(block: Window) -> Window:
    """Extend `block` by the row above it and the column to its left."""
    return Window(block.col_off - 1, block.row_off - 1, block.width + 1, block.height + 1)


def label_components(mask: BoolArray) -> tuple[IntArray, int]:
    """Label the 8-connected components of `mask` from 1; return the labels and their count."""
    runs = Runs.from_mask(mask)
    components, component_count = runs.label(connect_diagonals=True)
    return runs.decode(components + 1), component_count


@dataclass(frozen=True)
class BorderLabels:
    """A block's label count and the non-zero labels of its border pixels."""

    label_count: int
    pixel_ids: IntArray  # (row << 32) + column, in the grid's coordinates
    labels: IntArray

    @classmethod
    def from_labels(cls, labels: IntArray, label_count: int, window: Window) -> BorderLabels:
        """Extract the border of `labels[row, column]`, which covers `window`."""
        is_border = np.ones(labels.shape, bool)
        is_border[1:-1, 1:-1] = False
        rows, columns = np.divmod(np.flatnonzero(is_border), labels.shape[1])
        border_labels = labels[rows, columns]
        pixel_ids = ((rows + window.row_off) << 32) + columns + window.col_off
        is_labelled = border_labels > 0
        return cls(label_count, pixel_ids[is_labelled], border_labels[is_labelled])


def merge_labels(borders: Sequence[BorderLabels]) -> IntArray:
    """Return the global component index of each label, for all blocks' labels concatenated."""
    offsets = np.cumsum([0] + [border.label_count for border in borders])
    node_count = offsets[-1]
    pixel_ids = np.concatenate([border.pixel_ids for border in borders])
    nodes = np.concatenate(
        [border.labels - 1 + offset for border, offset in zip(borders, offsets[:-1], strict=True)]
    )
    order = np.argsort(pixel_ids)
    nodes = nodes[order]
    duplicates = np.flatnonzero(np.diff(pixel_ids[order]) == 0)
    edges = (nodes[duplicates], nodes[duplicates + 1])
    graph = sparse.coo_array((np.ones(len(duplicates)), edges), shape=(node_count, node_count))
    _, component_indices = sparse.csgraph.connected_components(graph, directed=False)
    return component_indices
