"""The window around a lake in which points are resolved, and the image of it that SAM encodes."""

import numpy as np
from rasterio.windows import Window

from ...common.errors import LimitError
from ..array_types import FloatArray
from ..scene.reader import Reflectance

# Few sizes and aligned offsets, so that similar outlines share a window and its embedding.
WINDOW_SIZES = (128, 192, 256, 384, 512, 768, 1024, 1536, 2400)
ALIGNMENT_DIVISOR = 8  # offsets are multiples of the size divided by this
CONTEXT_FACTOR = 1.6  # the smallest ratio of the window's size to the lake's
WIDE_CONTEXT_FACTOR = 3.2  # the same for an outline that points may double in any direction
MAX_DETAILED_WINDOW_SIZE = 256  # up to this size, SAM's masks resolve two pixels

IMAGE_BANDS = ("green", "nir", "swir1")
STRETCH_PERCENTILES = (1, 99)
MIN_STRETCH_RANGE = 0.05  # avoids amplifying noise in a uniform image
INDEX_OFFSET = 0.02  # reflectance; keeps the index stable in dark pixels


def select_window(bounds: Window, extent: Window, min_size: int = 0) -> Window:
    """Return a square window around `bounds`, shifted and clipped to lie within `extent`.

    Raises `LimitError` if `bounds` or `min_size` needs more than the largest window.
    """
    lake_size = max(bounds.width, bounds.height)
    if max(lake_size, min_size) > WINDOW_SIZES[-1]:
        raise LimitError(
            f"This lake needs a window larger than {WINDOW_SIZES[-1]} pixels; "
            "use Map lakes, or the patch or vertex tools."
        )
    required_size = max(CONTEXT_FACTOR * lake_size, min_size)
    size = next((size for size in WINDOW_SIZES if size >= required_size), WINDOW_SIZES[-1])
    step = size // ALIGNMENT_DIVISOR if size >= required_size else 1

    def get_offset(start: int, length: int, limit: int) -> int:
        centred = round((start + (length - size) / 2) / step) * step
        return max(min(centred, limit - size), 0)

    return Window(
        get_offset(bounds.col_off, bounds.width, extent.width),
        get_offset(bounds.row_off, bounds.height, extent.height),
        min(size, extent.width),
        min(size, extent.height),
    )


def list_outline_windows(bounds: Window, extent: Window) -> list[Window]:
    """Return the windows in which points correct an outline within `bounds`, smallest first.

    They do not depend on the points, so they can be encoded before the first click.
    """
    close_window = select_window(bounds, extent)
    wide_size = WIDE_CONTEXT_FACTOR * max(bounds.width, bounds.height)
    wide_window = select_window(bounds, extent, min(int(wide_size), WINDOW_SIZES[-1]))
    if wide_size <= MAX_DETAILED_WINDOW_SIZE or wide_window == close_window:
        return [wide_window]
    return [close_window, wide_window]


def render_sam_image(reflectance: Reflectance) -> FloatArray:
    """Return `[row, column, 3]` from 0 to 1, and 0.5 for no data: two bands and a water index.

    The index is nearly the same over open water, lake ice and shadow on either, which keeps a
    partly frozen or shaded lake one object.
    """
    green, nir = (reflectance[name].clip(0) for name in ("green", "nir"))
    swir = reflectance.get("swir1")
    infrared, other = (nir, green) if swir is None else (swir.clip(0), nir)
    index = (green - infrared) / (green + infrared + INDEX_OFFSET)
    return np.dstack([_stretch(channel) for channel in (np.sqrt(infrared), np.sqrt(other), index)])


def _stretch(values: FloatArray) -> FloatArray:
    valid_values = values[~np.isnan(values)]
    low, high = np.percentile(valid_values, STRETCH_PERCENTILES) if valid_values.size else (0, 1)
    stretched = (values - low) / max(high - low, MIN_STRETCH_RANGE)
    return np.nan_to_num(stretched.clip(0, 1), nan=0.5).astype(np.float32)
