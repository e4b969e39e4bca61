"""Run-length encoding of masks, so that labelling and tracing cost little per pixel."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..array_types import BoolArray, IntArray


@dataclass(frozen=True)
class Runs:
    """The horizontal runs of True in a mask, in row-major order."""

    # Each run's start and exclusive stop, alternating, as `row * stride + column`.
    transitions: IntArray
    height: int
    width: int

    @classmethod
    def from_mask(cls, mask: BoolArray) -> Runs:
        """Encode `mask[row, column]`."""
        height, width = mask.shape
        padded = np.zeros(height * (width + 1) + 1, bool)
        padded[1:].reshape(height, width + 1)[:, :-1] = mask
        return cls(np.flatnonzero(padded[1:] != padded[:-1]), height, width)

    def __getitem__(self, is_selected: BoolArray) -> Runs:
        return Runs(self.transitions[is_selected.repeat(2)], self.height, self.width)

    @property
    def stride(self) -> int:
        """One more than `width`, so that no run continues in the next row."""
        return self.width + 1

    @property
    def lengths(self) -> IntArray:
        """The pixel count of each run."""
        return self.transitions[1::2] - self.transitions[::2]

    def sample(self, values: np.ndarray) -> np.ndarray:
        """Return `values[row, column]` at the first pixel of each run."""
        return values[np.divmod(self.transitions[::2], self.stride)]

    def label(self, *, connect_diagonals: bool) -> tuple[IntArray, int]:
        """Return each run's connected component, from 0 in row-major order, and their count."""
        starts, stops = self.transitions[::2], self.transitions[1::2]
        # The range of runs that each one touches in the row above.
        first = np.searchsorted(stops + self.stride, starts - connect_diagonals, "right")
        counts = np.searchsorted(starts + self.stride, stops + connect_diagonals, "left") - first
        graph = build_graph(concatenate_ranges(first, counts), counts)
        component_count, components = sparse.csgraph.connected_components(graph, directed=False)
        return components, component_count

    def decode(self, values: IntArray) -> IntArray:
        """Return `[row, column]` with one of `values` in each run, and 0 between the runs."""
        values_and_gaps = np.zeros(2 * len(values) + 1, values.dtype)
        values_and_gaps[1::2] = values
        lengths = np.diff(self.transitions, prepend=0, append=self.height * self.stride)
        return values_and_gaps.repeat(lengths).reshape(self.height, self.stride)[:, :-1]


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Return `range(start, start + length)` for each pair, concatenated."""
    indices = (starts - (np.cumsum(lengths) - lengths)).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def build_graph(neighbors: IntArray, neighbor_counts: IntArray) -> sparse.csr_array:
    """Return the graph in which each node in turn links to its count of `neighbors`."""
    node_count = len(neighbor_counts)
    offsets = np.concatenate([[0], np.cumsum(neighbor_counts)])
    data = np.ones(len(neighbors)), neighbors, offsets
    return sparse.csr_array(data, shape=(node_count, node_count))
