"""Arithmetic on integer pixel windows, which may extend beyond their grid."""

import numpy as np
from rasterio.windows import Window, intersect


def pad_window(window: Window, halo: int) -> Window:
    """Extend `window` by `halo` pixels on every side."""
    left, top, width, height = window.flatten()
    return Window(left - halo, top - halo, width + 2 * halo, height + 2 * halo)


def align_window(window: Window, step: int) -> Window:
    """Return the smallest window that contains `window` and has edges at multiples of `step`."""
    (top, bottom), (left, right) = window.toranges()
    left -= left % step
    top -= top % step
    right += -right % step
    bottom += -bottom % step
    return Window(left, top, right - left, bottom - top)


def scale_window(window: Window, factor: float) -> Window:
    """Multiply the offsets and size of `window` by `factor`, rounding to whole pixels."""
    return Window(*(round(value * factor) for value in window.flatten()))


def intersect_windows(first: Window, second: Window) -> Window | None:
    """Return the intersection of two windows, or None if they are disjoint."""
    return first.intersection(second) if intersect(first, second) else None


def get_relative_window(outer: Window, inner: Window) -> Window:
    """Return `inner` with offsets relative to the origin of `outer`."""
    left, top, width, height = inner.flatten()
    return Window(left - outer.col_off, top - outer.row_off, width, height)


def get_absolute_window(outer: Window, relative: Window) -> Window:
    """Add the offsets of `outer` to `relative`; the inverse of `get_relative_window`."""
    left, top, width, height = relative.flatten()
    return Window(left + outer.col_off, top + outer.row_off, width, height)


def crop_or_pad(
    values: np.ndarray, source: Window, target: Window, fill: float = np.nan
) -> np.ndarray:
    """Convert `values[..., row, column]` from window `source` to window `target`.

    Pixels outside `source` are set to `fill`. The result is a view if `source` contains `target`.
    """
    intersection = intersect_windows(source, target)
    if intersection == target:
        return values[_get_slices(source, target)]
    result = np.full((*values.shape[:-2], target.height, target.width), fill, values.dtype)
    if intersection:
        result[_get_slices(target, intersection)] = values[_get_slices(source, intersection)]
    return result


def repeat_pixels(values: np.ndarray, factor: int) -> np.ndarray:
    """Upsample `values[..., row, column]` by nearest neighbour."""
    return values.repeat(factor, axis=-1).repeat(factor, axis=-2)


def _get_slices(outer: Window, inner: Window) -> tuple:
    left, top, width, height = get_relative_window(outer, inner).flatten()
    return np.s_[..., top : top + height, left : left + width]
