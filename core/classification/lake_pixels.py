"""The reflectance of lake pixels, kept from mapping so that classification need not decode it."""

import threading

import numpy as np
from rasterio.windows import Window

from ..array_types import BoolArray, IntArray
from ..raster.windows import get_absolute_window, get_relative_window
from ..scene.reader import Reflectance, Scene

WATER_BANDS = ("green", "red", "nir", "swir1")  # red and swir1 are optional
MAX_PIXEL_COUNT = 4_000_000  # 80 MB; the blocks beyond it are read from the scene again


class LakePixels:
    """Reads WATER_BANDS at masked pixels, from memory if they were recorded. Thread-safe."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._blocks: dict[Window, tuple[IntArray, Reflectance]] = {}  # flat indices and values
        self._pixel_count = 0
        self._lock = threading.Lock()

    def record(self, block: Window, reflectance: Reflectance, mask: BoolArray) -> None:
        """Keep the pixels of `mask`, up to MAX_PIXEL_COUNT in all. The arrays cover `block`."""
        indices = np.flatnonzero(mask)
        with self._lock:
            if not 0 < len(indices) <= MAX_PIXEL_COUNT - self._pixel_count:
                return
            self._pixel_count += len(indices)
        positions = np.divmod(indices, block.width)
        pixels = {name: values[positions] for name, values in reflectance.items()}
        self._blocks[block] = indices.astype(np.int32), pixels

    def read(self, block: Window, window: Window, mask: BoolArray) -> Reflectance:
        """Return one value per pixel of a non-empty `mask`, which covers `window` in `block`."""
        offset = get_relative_window(block, window)
        rows, columns = np.divmod(np.flatnonzero(mask), window.width)
        indices = (rows + offset.row_off) * block.width + columns + offset.col_off
        if block in self._blocks:
            recorded_indices, reflectance = self._blocks[block]
            positions = np.searchsorted(recorded_indices, indices)
            if np.array_equal(recorded_indices.take(positions, mode="clip"), indices):
                return {name: values[positions] for name, values in reflectance.items()}
        return self._read_from_scene(block, indices)

    def _read_from_scene(self, block: Window, indices: IntArray) -> Reflectance:
        rows, columns = np.divmod(indices, block.width)
        top, left = int(rows.min()), int(columns.min())
        bounds = Window(left, top, int(columns.max()) + 1 - left, int(rows.max()) + 1 - top)
        reflectance = self._scene.read(get_absolute_window(block, bounds), WATER_BANDS)
        return {name: values[rows - top, columns - left] for name, values in reflectance.items()}
