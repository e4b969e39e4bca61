"""Detects lakes, suggestions and unseen areas in one pass over a scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
import shapely
from rasterio.windows import Window

from ...common.schema import CLOUD_REASON
from ..array_types import BoolArray, GeometryArray
from ..observation import Observation
from ..progress import Progress
from ..raster.blocks import list_blocks, map_blocks
from ..raster.grid import Grid
from ..raster.streaming import BandIndexes, open_stream
from ..raster.windows import align_window, crop_or_pad, pad_window, scale_window
from .calibration import Candidates, split_by_confidence
from .polygonizer import EMPTY_BLOCK, BlockComponents, Components, Polygonizer

LOW_THRESHOLD_FRACTION = 0.25  # suggestions are traced at this fraction of the shore threshold
UNSEEN_CELL_SIZE = 4  # pixels; unseen areas are traced on a grid coarsened by this factor
NO_DATA_REASON = "no data"


@dataclass(frozen=True)
class Detections:
    """The result of `LakeDetector.detect`, in the grid's CRS."""

    lakes: Candidates
    suggestions: Candidates
    unseen: dict[str, GeometryArray]  # by reason
    has_data: bool


@dataclass(frozen=True)
class _TracedBlock:
    high_threshold: BlockComponents
    low_threshold: BlockComponents
    unseen: dict[str, BlockComponents]  # by reason
    has_data: bool


@dataclass(frozen=True)
class LakeDetector:
    """Polygonizes lake probability, or a mask if `is_binary`, and scores the components."""

    grid: Grid
    read: Callable[[Window], Observation]
    threshold: float
    min_pixels: int
    is_binary: bool
    calibration: Sequence[float] | None = None
    band_indexes: BandIndexes = field(default_factory=dict)  # the files that `read` decodes

    def detect(self, area_of_interest: shapely.Geometry | None, progress: Progress) -> Detections:
        """Detect all lakes, or only those that intersect `area_of_interest`, each of them whole."""
        traced_blocks: list[_TracedBlock] = []
        next_blocks, remaining_blocks = self._split_blocks(list_blocks(self.grid), area_of_interest)
        block_progress = progress
        while True:
            with open_stream(self.band_indexes, next_blocks) as stream:
                results = map_blocks(stream.track(self._trace_block), next_blocks, block_progress)
                traced_blocks += [traced for _, traced in results]
            high_components, low_components = self._merge_blocks(traced_blocks, area_of_interest)
            if not remaining_blocks:
                break
            # A component that reaches an unprocessed block is followed into it.
            polygons = [*high_components.polygons, *low_components.polygons]
            next_blocks, remaining_blocks = self._split_blocks(
                remaining_blocks, shapely.geometrycollections([area_of_interest, *polygons])
            )
            if not next_blocks:
                break
            block_progress = progress.subrange(1, 1)  # still checks for cancellation
        lakes, suggestions = split_by_confidence(high_components, low_components, self.calibration)
        return Detections(
            lakes,
            suggestions,
            unseen=self._merge_unseen(traced_blocks),
            has_data=any(traced.has_data for traced in traced_blocks),
        )

    @cached_property
    def _high_polygonizer(self) -> Polygonizer:
        return Polygonizer(
            self.grid,
            self.threshold,
            self.min_pixels,
            self.is_binary,
            measure_shores=not self.is_binary,
        )

    @cached_property
    def _low_polygonizer(self) -> Polygonizer:
        return Polygonizer(self.grid, self.threshold * LOW_THRESHOLD_FRACTION, self.min_pixels)

    @cached_property
    def _unseen_polygonizer(self) -> Polygonizer:
        return Polygonizer(self.grid.coarsen(UNSEEN_CELL_SIZE), follow_pixels=True)

    def _split_blocks(
        self, blocks: list[Window], geometry: shapely.Geometry | None
    ) -> tuple[list[Window], list[Window]]:
        """Return the blocks within two pixels of `geometry` (all, for None), and the others."""
        if geometry is None:
            return blocks, []
        tree = shapely.STRtree(
            [self.grid.subgrid(pad_window(block, 2)).footprint for block in blocks]
        )
        is_near = np.zeros(len(blocks), bool)
        is_near[tree.query(shapely.get_parts(geometry), "intersects")[1]] = True
        return list(compress(blocks, is_near)), list(compress(blocks, ~is_near))

    def _trace_block(self, block: Window) -> _TracedBlock:
        values, cloud_mask, green_and_nir = self.read(pad_window(block, 1))
        nodata_mask = np.isnan(values[1:-1, 1:-1])
        unseen = {NO_DATA_REASON: self._trace_unseen(block, nodata_mask), CLOUD_REASON: EMPTY_BLOCK}
        if cloud_mask is not None:
            unseen[CLOUD_REASON] = self._trace_unseen(block, cloud_mask[1:-1, 1:-1])
        high_threshold = self._high_polygonizer.trace_block(block, values, green_and_nir)
        low_threshold = EMPTY_BLOCK
        if not self.is_binary:
            low_threshold = self._low_polygonizer.trace_block(block, values)
        return _TracedBlock(high_threshold, low_threshold, unseen, has_data=not nodata_mask.all())

    def _trace_unseen(self, block: Window, unseen_mask: BoolArray) -> BlockComponents:
        """Trace the coarse cells that contain an unseen pixel, ignoring adjacent blocks."""
        if not unseen_mask.any():
            return EMPTY_BLOCK
        aligned = align_window(block, UNSEEN_CELL_SIZE)
        cells = scale_window(aligned, 1 / UNSEEN_CELL_SIZE)
        pixels_by_cell = crop_or_pad(unseen_mask, block, aligned, fill=0).reshape(
            cells.height, UNSEEN_CELL_SIZE, cells.width, UNSEEN_CELL_SIZE
        )
        is_cell_unseen = pixels_by_cell.any(axis=1).any(axis=2).astype(np.float32)
        return self._unseen_polygonizer.trace_block(cells, np.pad(is_cell_unseen, 1))

    def _merge_blocks(
        self, traced_blocks: list[_TracedBlock], area_of_interest: shapely.Geometry | None
    ) -> tuple[Components, Components]:
        """Return the high- and low-threshold components that intersect `area_of_interest`."""
        high = self._high_polygonizer.merge_blocks(
            [block.high_threshold for block in traced_blocks]
        )
        low = self._low_polygonizer.merge_blocks([block.low_threshold for block in traced_blocks])
        if area_of_interest is None:
            return high, low
        return (
            high[shapely.intersects(area_of_interest, high.polygons)],
            low[shapely.intersects(area_of_interest, low.polygons)],
        )

    def _merge_unseen(self, traced_blocks: list[_TracedBlock]) -> dict[str, GeometryArray]:
        unseen = {}
        for reason in (NO_DATA_REASON, CLOUD_REASON):
            blocks = [traced.unseen[reason] for traced in traced_blocks]
            polygons = self._unseen_polygonizer.merge_blocks(blocks).polygons
            # They were traced without a halo, so they are still split at block boundaries.
            unseen[reason] = shapely.get_parts(shapely.disjoint_subset_union_all(polygons))
        return unseen
