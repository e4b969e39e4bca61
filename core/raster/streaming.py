"""Decodes each file block once during a pass over overlapping windows.

GDAL's LRU cache needs three whole rows of blocks for that. This cache knows which windows are
pending, and keeps only the decoded pixels that they will read.
"""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import rasterio
from rasterio.enums import Interleaving, MaskFlags
from rasterio.windows import Window

from ..array_types import FloatArray
from .blocks import LazyBand, list_blocks
from .io import JPEG2000_DRIVER, Raster, mask_nodata
from .sampling import SAMPLE_WINDOW_SIZE
from .windows import align_window, crop_or_pad, repeat_pixels, scale_window

type BandIndexes = Mapping[Raster, Sequence[int]]  # the 1-based bands that a pass may read

# A read may extend this far beyond its window. One that extends farther decodes blocks again.
MARGIN = 128  # pixels
CACHE_BYTES = 192 * 2**20
GDAL_CACHE_BYTES = 32 * 2**20  # during a pass; for the DEM and the blocks being decoded
SLICE_HEIGHT, SLICE_WIDTH = 128, 512  # pixels; the unit of eviction
MAX_FILE_BLOCK_PIXELS = 4096**2
DRIVERS = ("GTiff", JPEG2000_DRIVER)  # a VRT's blocks, for example, are not the units of decoding


class _Span(NamedTuple):
    """A slice's extent along one axis, and that of the file blocks that contain it."""

    start: int
    stop: int
    block_start: int
    block_stop: int


class _SliceKey(NamedTuple):
    reader: _SliceReader
    band_index: int
    rows: _Span
    columns: _Span


class BlockStream:
    """The decoded slices that the pending `windows` will read. Thread-safe."""

    def __init__(self, windows: Sequence[Window]) -> None:
        self._indices = {window: index for index, window in enumerate(windows)}
        ranges = np.reshape([window.toranges() for window in windows], (-1, 4))
        self._ranges = ranges + np.array([-MARGIN, MARGIN, -MARGIN, MARGIN])
        self._is_pending = np.ones(len(windows), bool)
        self._slices: dict[_SliceKey, np.ndarray] = {}
        self._pending_indices: dict[_SliceKey, list[int]] = {}  # of the windows that overlap it
        self._lock = threading.Lock()

    def track[Result](self, function: Callable[[Window], Result]) -> Callable[[Window], Result]:
        """Wrap `function`, so that its return evicts the slices that only its window needed."""

        def process_window(window: Window) -> Result:
            result = function(window)
            self._complete_window(self._indices[window])
            return result

        return process_window

    def get_slices(self, keys: Sequence[_SliceKey]) -> dict[_SliceKey, np.ndarray]:
        """Return the cached slices among `keys`."""
        with self._lock:
            return {key: self._slices[key] for key in keys if key in self._slices}

    def add_slices(self, slices: Mapping[_SliceKey, np.ndarray]) -> None:
        """Cache `slices`. Above CACHE_BYTES, evict those whose next use is last."""
        top, bottom, left, right = self._ranges.T
        with self._lock:
            for key, values in slices.items():
                factor, rows, columns = key.reader.factor, key.rows, key.columns
                overlaps = (top < rows.stop * factor) & (bottom > rows.start * factor)
                overlaps &= (left < columns.stop * factor) & (right > columns.start * factor)
                if indices := np.flatnonzero(overlaps & self._is_pending).tolist():
                    self._slices[key], self._pending_indices[key] = values, indices
            excess_bytes = sum(values.nbytes for values in self._slices.values()) - CACHE_BYTES
            if excess_bytes > 0:
                keys = sorted(self._slices, key=lambda key: self._pending_indices[key][0])
                while excess_bytes > 0:
                    excess_bytes -= self._evict_slice(keys.pop()).nbytes

    def _complete_window(self, index: int) -> None:
        with self._lock:
            self._is_pending[index] = False
            for key, indices in list(self._pending_indices.items()):
                if index in indices:
                    indices.remove(index)
                if not indices:
                    self._evict_slice(key)

    def _evict_slice(self, key: _SliceKey) -> np.ndarray:
        del self._pending_indices[key]
        return self._slices.pop(key)


class _SliceReader:
    """Reads one raster through a stream, on a grid `factor` times as fine as its native one."""

    def __init__(
        self, stream: BlockStream, raster: Raster, band_indexes: Sequence[int], factor: int
    ) -> None:
        dataset = raster.dataset
        self.factor = factor
        self._stream, self._raster = stream, raster
        # Decoding a pixel-interleaved block yields every band.
        self._interleaved_indexes = (
            band_indexes if dataset.interleaving != Interleaving.band else ()
        )
        block_height, block_width = dataset.block_shapes[0]
        self._rows = _list_spans(dataset.height, block_height, SLICE_HEIGHT)
        self._columns = _list_spans(dataset.width, block_width, SLICE_WIDTH)
        self._lock = threading.Lock()  # a second thread waits, instead of decoding the same block

    def read(self, window: Window, indexes: Sequence[int]) -> FloatArray:
        """Return what `Raster.read` does, for a `window` inside the grid."""
        if self.factor == 1:
            return self._read_native(window, indexes)
        aligned = align_window(window, self.factor)
        values = self._read_native(scale_window(aligned, 1 / self.factor), indexes)
        if (nodata := self._raster.dataset.nodata) is not None:
            mask_nodata(values, nodata)  # as warping does
        return crop_or_pad(repeat_pixels(values, self.factor), aligned, window)

    def _read_native(self, window: Window, indexes: Sequence[int]) -> FloatArray:
        (top, bottom), (left, right) = window.toranges()
        spans = list(
            product(
                _select_spans(self._rows, top, bottom), _select_spans(self._columns, left, right)
            )
        )
        slices = self._load_slices(
            [_SliceKey(self, index, *span) for span in spans for index in indexes]
        )
        values = np.empty((len(indexes), window.height, window.width), np.float32)
        for rows, columns in spans:
            source_rows, target_rows = _get_overlap(rows, top, bottom)
            source_columns, target_columns = _get_overlap(columns, left, right)
            for band, index in zip(values, indexes, strict=True):
                source = slices[_SliceKey(self, index, rows, columns)]
                band[target_rows, target_columns] = source[source_rows, source_columns]
        return values

    def _load_slices(self, keys: Sequence[_SliceKey]) -> dict[_SliceKey, np.ndarray]:
        """Return the slices of `keys`, which are in row-major order; decode the missing ones."""
        slices = self._stream.get_slices(keys)
        if len(slices) == len(keys):
            return slices
        with self._lock:
            slices |= self._stream.get_slices(keys)
            missing_keys = [key for key in keys if key not in slices]
            for _, group in groupby(missing_keys, lambda key: key.rows.block_start):
                decoded = self._decode_blocks(list(group))
                self._stream.add_slices(decoded)
                slices |= {key: decoded[key] for key in missing_keys if key in decoded}
        return slices

    def _decode_blocks(self, keys: Sequence[_SliceKey]) -> dict[_SliceKey, np.ndarray]:
        """Decode the blocks that contain `keys`, all in one row, and return all their slices."""
        indexes = sorted({*self._interleaved_indexes, *(key.band_index for key in keys)})
        top, bottom = keys[0].rows.block_start, keys[0].rows.block_stop
        missing_starts = {key.columns.block_start for key in keys}
        slices = {}
        # Adjacent blocks are read in one call, which is one HTTP request.
        runs = groupby(self._columns, lambda span: span.block_start in missing_starts)
        for run in (list(spans) for is_missing, spans in runs if is_missing):
            left, right = run[0].start, run[-1].stop
            window = Window(left, top, right - left, bottom - top)
            bands = self._raster.read_native(window, indexes)
            for rows, columns in product(_select_spans(self._rows, top, bottom), run):
                region = _get_overlap(rows, top, bottom)[1], _get_overlap(columns, left, right)[1]
                for index, band in zip(indexes, bands, strict=True):
                    slices[_SliceKey(self, index, rows, columns)] = band[region].copy()
        return slices


def _list_spans(length: int, block_size: int, slice_size: int) -> list[_Span]:
    """Divide an axis into slices: parts of a large file block, or groups of small ones."""
    step = block_size * max(slice_size // block_size, 1)
    spans = []
    for block_start in range(0, length, step):
        block_stop = min(block_start + step, length)
        for start in range(block_start, block_stop, slice_size):
            spans.append(_Span(start, min(start + slice_size, block_stop), block_start, block_stop))
    return spans


def _select_spans(spans: Sequence[_Span], start: int, stop: int) -> list[_Span]:
    return [span for span in spans if span.start < stop and span.stop > start]


def _get_overlap(span: _Span, start: int, stop: int) -> tuple[slice, slice]:
    """Return the intersection with `[start, stop)`, relative to `span.start` and to `start`."""
    first, last = max(span.start, start), min(span.stop, stop)
    return slice(first - span.start, last - span.start), slice(first - start, last - start)


def _get_upsampling_factor(raster: Raster) -> int | None:
    """Return the integer ratio of `grid` to `native_grid`, or None if it cannot be streamed."""
    dataset, grid, native_grid = raster.dataset, raster.grid, raster.native_grid
    if (
        dataset.driver not in DRIVERS
        or math.prod(dataset.block_shapes[0]) > MAX_FILE_BLOCK_PIXELS
        or MaskFlags.per_dataset in dataset.mask_flag_enums[0]
    ):
        return None
    if grid == native_grid:
        return 1
    if dataset.count > 1 and dataset.nodata is not None:
        return None  # warping masks a pixel only if it is nodata in every band
    factor = round(math.sqrt(abs(native_grid.transform.determinant / grid.transform.determinant)))
    return factor if factor > 1 and grid.coarsen(factor) == native_grid else None


@contextmanager
def open_stream(band_indexes: BandIndexes, windows: Sequence[Window]) -> Iterator[BlockStream]:
    """Serve the rasters' reads from a cache, for one pass over `windows` in their order.

    The rasters share a grid, and resample to it by nearest neighbour. No value changes.
    """
    stream = BlockStream(windows)
    factors = {raster: _get_upsampling_factor(raster) for raster in band_indexes}
    with ExitStack() as stack:
        for raster, factor in factors.items():
            if factor and len(windows) > 1:
                reader = _SliceReader(stream, raster, band_indexes[raster], factor)
                raster.stream_reader = reader.read
                stack.callback(partial(setattr, raster, "stream_reader", None))
                # Blocks that were sampled at opening are still in GDAL's cache.
                for window, indexes in raster.pop_recent_reads():
                    if max(window.width, window.height) <= SAMPLE_WINDOW_SIZE:
                        reader.read(window, indexes)
        if factors and all(raster.stream_reader for raster in factors):
            stack.enter_context(rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES))
        yield stream


@contextmanager
def stream_band(band_indexes: BandIndexes, band: LazyBand) -> Iterator[LazyBand]:
    """Yield `band`, which is computed from the rasters, for one pass over `list_blocks`."""
    with open_stream(band_indexes, list_blocks(band.grid)) as stream:
        yield LazyBand(band.grid, stream.track(band.read))
