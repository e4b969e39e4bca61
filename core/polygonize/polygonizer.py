"""Finds a raster's connected components block by block, and merges them into whole polygons."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from rasterio.windows import Window
from scipy.special import logit

from ..array_types import BoolArray, FloatArray, GeometryArray, IntArray
from ..progress import SILENT, Progress
from ..raster.blocks import LazyBand, list_blocks, map_blocks
from ..raster.components import BorderLabels, label_components, merge_labels
from ..raster.grid import Grid
from ..raster.runs import Runs
from ..raster.windows import pad_window
from .outlines import NO_OUTLINES, Outlines
from .shore_statistics import ShoreStatistic, compute_shore_statistics
from .stitching import stitch_outlines
from .tracing import trace_contours, trace_pixel_edges

LOGIT_EPSILON = 1e-4  # probabilities are clipped to this distance from 0 and 1 before `logit`


@dataclass(frozen=True)
class Components:
    """Eight-connected components, as parallel arrays `[N]`."""

    polygons: GeometryArray  # in map coordinates
    pixel_counts: IntArray
    mean_logit: FloatArray
    peak_logit: FloatArray
    shore_statistics: FloatArray  # `[N, ShoreStatistic]`; 0 unless they were measured

    def __getitem__(self, selection: BoolArray | IntArray) -> Components:
        return Components(
            self.polygons[selection],
            self.pixel_counts[selection],
            self.mean_logit[selection],
            self.peak_logit[selection],
            self.shore_statistics[selection],
        )

    def __add__(self, other: Components) -> Components:
        return Components(
            np.concatenate([self.polygons, other.polygons]),
            np.concatenate([self.pixel_counts, other.pixel_counts]),
            np.concatenate([self.mean_logit, other.mean_logit]),
            np.concatenate([self.peak_logit, other.peak_logit]),
            np.concatenate([self.shore_statistics, other.shore_statistics]),
        )

    def __len__(self) -> int:
        return len(self.polygons)


@dataclass(frozen=True)
class BlockComponents:
    """The parts of the components that lie in one block."""

    border: BorderLabels
    # Per label, over the block's own pixels:
    pixel_counts: IntArray
    logit_sums: FloatArray
    peak_logits: FloatArray
    shore_statistics: FloatArray
    outlines: Outlines  # in the scene's pixel coordinates, with labels from 0


EMPTY_BLOCK = BlockComponents(
    border=BorderLabels(0, np.empty(0, int), np.empty(0, int)),
    pixel_counts=np.empty(0, int),
    logit_sums=np.empty(0),
    peak_logits=np.empty(0),
    shore_statistics=np.empty((0, len(ShoreStatistic))),
    outlines=NO_OUTLINES,
)


@dataclass(frozen=True)
class Polygonizer:
    """Polygonizes the values above `threshold`. Values are from 0 to 1; NaN is background."""

    grid: Grid
    threshold: float = 0.5
    min_pixels: int = 1
    follow_pixels: bool = False  # trace pixel edges, for masks, instead of sub-pixel contours
    measure_shores: bool = False

    def polygonize(self, band: LazyBand, progress: Progress = SILENT) -> Components:
        """Return every component of a band on `grid`."""

        def read_and_trace(block: Window) -> BlockComponents:
            return self.trace_block(block, band.read(pad_window(block, 1)))

        results = map_blocks(read_and_trace, list_blocks(self.grid), progress)
        return self.merge_blocks([block_components for _, block_components in results])

    def polygonize_array(self, values: FloatArray | BoolArray) -> Components:
        """Return every component of an array `[H, W]` that covers `grid`."""
        padded = np.pad(values.astype(np.float32), 1, constant_values=np.nan)
        return self.merge_blocks([self.trace_block(self.grid.window, padded)])

    def trace_block(
        self,
        block: Window,
        values: FloatArray,
        green_and_nir: tuple[FloatArray, FloatArray] | None = None,
    ) -> BlockComponents:
        """Trace one block. The arrays, `[H + 2, W + 2]`, cover it with a halo of one pixel."""
        padded_values = values
        # The bottom and right halo belong to the next block, unless the grid ends there.
        if block.row_off + block.height < self.grid.height:
            values = values[:-1]
        if block.col_off + block.width < self.grid.width:
            values = values[:, :-1]
        is_foreground = values > self.threshold
        if not is_foreground.any():
            return EMPTY_BLOCK
        labels, label_count = label_components(is_foreground)
        border = BorderLabels.from_labels(
            labels[: block.height + 1, : block.width + 1], label_count, pad_window(block, 1)
        )
        interior = np.s_[1 : block.height + 1, 1 : block.width + 1]
        runs = Runs.from_mask(is_foreground[interior])
        pixel_counts, logit_sums, peak_logits = _compute_label_statistics(
            values[interior][is_foreground[interior]],
            runs.lengths,
            runs.sample(labels[interior]) - 1,
            label_count,
        )
        shore_statistics: FloatArray = np.zeros((label_count, len(ShoreStatistic)))
        if self.measure_shores:
            shore_statistics = compute_shore_statistics(
                padded_values, self.threshold, labels[interior], label_count, green_and_nir
            )
        # Components below `min_pixels` are dropped now to save memory, unless they may continue
        # in an adjacent block. Index 0 is the background.
        is_kept = np.concatenate([[False], pixel_counts >= self.min_pixels])
        is_kept[border.labels] = True
        new_labels = np.cumsum(is_kept)
        # Contours run between pixel centres, so they are traced up to the halo's.
        if not self.follow_pixels:
            runs = Runs.from_mask(is_foreground)
        run_labels = runs.sample(labels[interior] if self.follow_pixels else labels)
        runs, run_labels = runs[is_kept[run_labels]], run_labels[is_kept[run_labels]]
        if self.follow_pixels:
            outlines = trace_pixel_edges(runs, run_labels, (block.col_off, block.row_off))
        else:
            origin = block.col_off - 1, block.row_off - 1
            outlines = trace_contours(runs, run_labels, origin, values, self.threshold)
        return BlockComponents(
            border=BorderLabels(
                int(is_kept[1:].sum()), border.pixel_ids, new_labels[border.labels]
            ),
            pixel_counts=pixel_counts[is_kept[1:]],
            logit_sums=logit_sums[is_kept[1:]],
            peak_logits=peak_logits[is_kept[1:]],
            shore_statistics=shore_statistics[is_kept[1:]],
            outlines=outlines.relabel(new_labels - 1),
        )

    def merge_blocks(self, blocks: Sequence[BlockComponents]) -> Components:
        """Merge one or more traced blocks into components, sorted by top row and left column."""
        component_ids = merge_labels([block.border for block in blocks])
        label_pixel_counts = np.concatenate([block.pixel_counts for block in blocks])
        label_logit_sums = np.concatenate([block.logit_sums for block in blocks])
        label_peak_logits = np.concatenate([block.peak_logits for block in blocks])
        pixel_counts = np.bincount(component_ids, label_pixel_counts).astype(int)
        mean_logit = np.bincount(component_ids, label_logit_sums) / np.maximum(pixel_counts, 1)
        peak_logit = np.full(len(pixel_counts), -np.inf)
        np.maximum.at(peak_logit, component_ids, label_peak_logits)
        shore_statistics = np.zeros((len(pixel_counts), len(ShoreStatistic)))
        label_statistics = np.concatenate([block.shore_statistics for block in blocks])
        np.add.at(shore_statistics, component_ids, label_statistics)

        kept_ids = np.where(pixel_counts[component_ids] >= self.min_pixels, component_ids, -1)
        label_stops = np.cumsum([block.border.label_count for block in blocks])
        outlines = Outlines.concatenate(
            [
                block.outlines.relabel(ids)
                for block, ids in zip(blocks, np.split(kept_ids, label_stops[:-1]), strict=True)
            ]
        )
        outlines = stitch_outlines(outlines, self.follow_pixels)
        polygons, ids = outlines.build_geometries(self.grid.transform)
        return Components(
            polygons, pixel_counts[ids], mean_logit[ids], peak_logit[ids], shore_statistics[ids]
        )


def _compute_label_statistics(
    values: FloatArray, run_lengths: IntArray, run_labels: IntArray, label_count: int
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the pixel count, logit sum and peak logit of each label, as arrays `[label_count]`.

    `values` are those of the runs' pixels, in order. `run_labels` start at 0.
    """
    pixel_counts = np.bincount(run_labels, run_lengths, label_count).astype(int)
    if len(values) and not np.ptp(values):  # as in a mask
        (value,) = _compute_logits(values[:1])
        return pixel_counts, pixel_counts * value, np.where(pixel_counts, value, -np.inf)
    logits, labels = _compute_logits(values), run_labels.repeat(run_lengths)
    peak_logits = np.full(label_count, -np.inf)
    np.maximum.at(peak_logits, labels, logits)
    return pixel_counts, np.bincount(labels, logits, minlength=label_count), peak_logits


def _compute_logits(probabilities: FloatArray) -> FloatArray:
    return logit(probabilities.astype(float).clip(LOGIT_EPSILON, 1 - LOGIT_EPSILON))
