"""A band in a temporary file, which lets a second pass skip decoding without holding memory."""

import tempfile
import weakref

import numpy as np
from rasterio.windows import Window

from ..array_types import IntArray
from .grid import Grid
from .windows import crop_or_pad


class ScratchBand:
    """Unsigned 16-bit values on `grid`, initially 0. Threads may write disjoint windows."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        # A full disk raises OSError here; writing to a sparse mapping would kill the process.
        self._file.writelines([bytes(2 * grid.width)] * grid.height)
        self._file.flush()

    def write(self, window: Window, values: IntArray) -> None:
        """Store `values[row, column]` at `window`, which lies inside the grid."""
        self._map_file()[window.toslices()] = values

    def read(self, window: Window, fill: int) -> IntArray:
        """Return `[row, column]`, with `fill` outside the grid."""
        return np.array(crop_or_pad(self._map_file(), self.grid.window, window, fill))

    def _map_file(self) -> np.memmap:
        """Map the file for one access, since mapped pages count as the process's memory."""
        return np.memmap(self._file, np.uint16, "r+", shape=(self.grid.height, self.grid.width))
