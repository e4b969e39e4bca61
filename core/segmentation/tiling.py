"""Sliding-window inference for any prediction function, in mapping and in training validation."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product

import numpy as np
from rasterio.windows import Window
from scipy import ndimage

from ..array_types import FloatArray
from ..raster.windows import align_window, crop_or_pad, intersect_windows, pad_window
from .card import ModelCard

DEFAULT_TILE_SIZE = 512  # for a model that is tiled only because its input is resampled
MAX_CACHED_PIXELS = 22_000_000  # the tiles of a row of blocks across a Sentinel-2 scene
MIN_CACHED_TILES = 9

# Maps inputs `[N, C, H, W]` to probabilities `[N, H, W]`.
type BatchPredictor = Callable[[FloatArray], FloatArray]


class SlidingWindowPredictor:
    """Blends the predictions of overlapping tiles. Thread-safe.

    Tile positions depend only on `extent`, so no value depends on the window that is read.
    `predict_tiles` returns one `[tile_size, tile_size]` array per window; it receives up to
    `batch_size` windows, which may extend beyond the right and bottom of `extent`.
    """

    def __init__(
        self,
        predict_tiles: Callable[[list[Window]], list[FloatArray]],
        extent: Window,
        tile_size: int,
        overlap: int,
        batch_size: int = 1,
    ) -> None:
        self._predict_tiles = predict_tiles
        self._extent = extent
        self._tile_size = tile_size
        self._overlap = min(overlap, tile_size // 2)
        self._batch_size = batch_size
        self._weights = _build_blend_weights(tile_size, self._overlap)
        self._cache: dict[tuple[int, int], Future[FloatArray]] = {}
        self._cache_lock = threading.Lock()

    def read(self, window: Window) -> FloatArray:
        """Return the blended prediction `[H, W]` of `window`, with NaN where no tile covers it."""
        weighted_sum, weight_sum = np.zeros((2, window.height, window.width), np.float32)
        (top, bottom), (left, right) = window.toranges()
        rows = self._list_offsets(top, bottom, self._extent.height)
        columns = self._list_offsets(left, right, self._extent.width)
        for row, column in product(rows, columns):
            prediction = self._get_prediction(row, column)
            tile = Window(column, row, self._tile_size, self._tile_size)
            if common := intersect_windows(tile, window):
                weights = crop_or_pad(self._weights, tile, common)
                weighted = weights * crop_or_pad(prediction, tile, common)
                # `common` is inside `window`, so these are views.
                crop_or_pad(weighted_sum, window, common)[...] += weighted
                crop_or_pad(weight_sum, window, common)[...] += weights
        return weighted_sum / np.where(weight_sum > 0, weight_sum, np.nan)

    def _get_prediction(self, row: int, column: int) -> FloatArray:
        future = self._request_tile(row, column)
        # While another thread predicts this tile, prefetch the next tiles in the row.
        width = self._extent.width
        for next_column in self._list_offsets(column + self._tile_size, width, width):
            if future.done():
                break
            self._request_tile(row, next_column)
        return future.result()

    def _request_tile(self, row: int, column: int) -> Future[FloatArray]:
        """Predict the tile's batch in this thread, unless it is cached or in progress."""
        with self._cache_lock:
            if (row, column) in self._cache:
                return self._cache[row, column]
            futures = self._reserve_batch(row, column)
        try:
            tiles = [Window(left, row, self._tile_size, self._tile_size) for left in futures]
            predictions = self._predict_tiles(tiles)
            for future, prediction in zip(futures.values(), predictions, strict=True):
                future.set_result(prediction)
        except Exception as error:
            for future in futures.values():
                future.set_exception(error)
        return futures[column]

    def _reserve_batch(self, row: int, column: int) -> dict[int, Future[FloatArray]]:
        """Cache a pending future for each column of the tile's batch; evict the oldest tiles."""
        columns = self._list_offsets(0, self._extent.width, self._extent.width)
        start = columns.index(column) // self._batch_size * self._batch_size
        futures = {left: Future[FloatArray]() for left in columns[start : start + self._batch_size]}
        self._cache |= {(row, left): future for left, future in futures.items()}
        capacity = max(MAX_CACHED_PIXELS // self._tile_size**2, MIN_CACHED_TILES)
        while len(self._cache) > capacity:
            del self._cache[next(iter(self._cache))]
        return futures

    def _list_offsets(self, start: int, stop: int, axis_size: int) -> list[int]:
        """Return the offsets, along one axis, of the tiles that intersect `[start, stop)`."""
        offsets = range(0, max(axis_size - self._overlap, 1), self._tile_size - self._overlap)
        return [offset for offset in offsets if offset < stop and offset + self._tile_size > start]


def _build_blend_weights(tile_size: int, overlap: int) -> FloatArray:
    """Return a tile's weights, which rise quadratically from 0 at its edges to 1 at `overlap`."""
    edge_distance = np.arange(tile_size, dtype=np.float32) + 0.5
    ramp = np.minimum(edge_distance / max(overlap, 1), 1) ** 2
    profile = np.minimum(ramp, ramp[::-1])
    return np.outer(profile, profile)


@dataclass(frozen=True)
class TileRunner:
    """Reads, pads and resamples tiles as a model's card requires, and runs the model on them."""

    predict_batch: BatchPredictor
    read_inputs: Callable[[Window], FloatArray]  # `[C, H, W]` of a window inside `extent`
    extent: Window
    card: ModelCard
    accepts_any_size: bool  # if so, edge tiles are padded only to a multiple of the stride
    zoom: float = 1  # model pixels per scene pixel, along one axis
    output_margin: int = 0  # model pixels that a prediction lacks on each side

    @property
    def model_tile_size(self) -> int:
        return self.card.tile_size or DEFAULT_TILE_SIZE

    def create_predictor(self, batch_size: int = 1) -> SlidingWindowPredictor:
        """Return a predictor whose tiles overlap by twice the card's `reach`."""
        return SlidingWindowPredictor(
            self._predict_tiles,
            self.extent,
            tile_size=round((self.model_tile_size - 2 * self.output_margin) / self.zoom),
            overlap=round(2 * self.card.reach / self.zoom),
            batch_size=batch_size,
        )

    def _predict_tiles(self, tiles: list[Window]) -> list[FloatArray]:
        predictions: list[FloatArray] = []
        for _, same_shape_inputs in groupby(map(self._read_tile_inputs, tiles), np.shape):
            predictions.extend(self.predict_batch(np.stack(list(same_shape_inputs))))
        size = tiles[0].width
        if size != self.model_tile_size - 2 * self.output_margin:
            return [_resize_square(prediction, size) for prediction in predictions]
        return [
            crop_or_pad(prediction, _get_array_window(prediction), Window(0, 0, size, size))
            for prediction in predictions
        ]

    def _read_tile_inputs(self, tile: Window) -> FloatArray:
        """Read a tile at the model's resolution, mirrored beyond the edge of `extent`."""
        tile = pad_window(tile, round(self.output_margin / self.zoom))
        inside = tile.intersection(self.extent)
        top, left = inside.row_off - tile.row_off, inside.col_off - tile.col_off
        inputs = np.pad(self.read_inputs(inside), ((0, 0), (top, 0), (left, 0)), "symmetric")
        is_resampled = tile.width != self.model_tile_size
        padded = tile
        if self.accepts_any_size and not is_resampled:
            padded = align_window(_get_array_window(inputs), self.card.stride)
        _, height, width = inputs.shape
        padding = ((0, 0), (0, padded.height - height), (0, padded.width - width))
        inputs = np.pad(inputs, padding, "symmetric")
        return _resize_square(inputs, self.model_tile_size) if is_resampled else inputs


def get_context_window(window: Window, extent: Window, card: ModelCard) -> Window:
    """Return the input window from which an untiled model predicts `window`.

    It includes the receptive field and is aligned to the stride, so adjacent windows agree
    without blending.
    """
    context = intersect_windows(pad_window(window, card.reach), extent) or window
    return align_window(context, card.stride)


def predict_array(
    predict_batch: BatchPredictor,
    inputs: FloatArray,
    card: ModelCard,
    *,
    accepts_any_size: bool = True,
) -> FloatArray:
    """Return the probability `[H, W]` of `inputs` `[C, H, W]`, tiled and padded as in mapping.

    An untiled model receives NaN beyond the array, as it does beyond a scene.
    """
    extent = _get_array_window(inputs)
    read_inputs = partial(crop_or_pad, inputs, extent)
    if card.tile_size:
        runner = TileRunner(predict_batch, read_inputs, extent, card, accepts_any_size)
        return runner.create_predictor().read(extent)
    context = get_context_window(extent, extent, card)
    return crop_or_pad(predict_batch(read_inputs(context)[None])[0], context, extent)


def _get_array_window(values: FloatArray) -> Window:
    height, width = values.shape[-2:]
    return Window(0, 0, width, height)


def _resize_square(values: FloatArray, size: int) -> FloatArray:
    """Resize the last two axes to `size` × `size` by bilinear interpolation."""
    zoom = size / values.shape[-1]
    resized = [
        ndimage.zoom(plane, zoom, order=1, mode="nearest", grid_mode=True)
        for plane in np.reshape(values, (-1, *values.shape[-2:]))
    ]
    return np.reshape(resized, (*values.shape[:-2], size, size))
