"""Morphology on boolean masks `[H, W]`."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..array_types import BoolArray
from .lake_window import EIGHT_CONNECTIVITY

type Pixel = tuple[int, int]  # row, column

MAX_HOLE_FRACTION = 0.05  # of the mask's area; a smaller hole is ice or noise
INTERIOR_DEPTH = 3  # pixels from the shore


def build_point_mask(shape: tuple[int, ...], pixels: Sequence[Pixel]) -> BoolArray:
    """Return a mask that is true only at `pixels`."""
    mask = np.zeros(shape, bool)
    for pixel in pixels:
        mask[pixel] = True
    return mask


def dilate_mask(mask: BoolArray, radius: int = 1) -> BoolArray:
    """Dilate by a square that reaches `radius` pixels from its centre."""
    dilated = mask.copy()
    for view in (dilated, dilated.T):  # shifts are ten times faster than `ndimage.maximum_filter`
        for _ in range(radius):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return dilated


def erode_mask(mask: BoolArray, radius: int = 1) -> BoolArray:
    """Erode by a square; the array's edge does not erode."""
    return ~dilate_mask(~mask, radius)


def select_connected(mask: BoolArray, seeds: BoolArray) -> BoolArray:
    """Return the 8-connected components of `mask` that overlap `seeds`."""
    labels, label_count = ndimage.label(mask, EIGHT_CONNECTIVITY)
    is_selected = np.zeros(label_count + 1, bool)
    is_selected[labels[seeds & mask]] = True
    return is_selected[labels]


def select_component(mask: BoolArray, pixel: Pixel) -> BoolArray:
    """Return the 8-connected component of `mask` at `pixel`; it is empty if there is none."""
    return select_connected(mask, build_point_mask(mask.shape, [pixel]))


def remove_slivers(mask: BoolArray) -> BoolArray:
    """Remove the parts that are under three pixels wide."""
    return dilate_mask(erode_mask(mask), 2) & mask


def fill_small_holes(mask: BoolArray) -> BoolArray:
    """Fill the holes that are smaller than `MAX_HOLE_FRACTION` of the mask."""
    labels, _ = ndimage.label(~mask)
    is_small = np.bincount(labels.ravel()) < MAX_HOLE_FRACTION * mask.sum()
    is_small[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    return mask | is_small[labels]


def sample_spread_pixels(mask: BoolArray, existing: Sequence[Pixel], count: int) -> list[Pixel]:
    """Return up to `count` interior pixels by farthest-point sampling, away from `existing`."""
    interior = erode_mask(mask, INTERIOR_DEPTH - 1)
    candidates = np.argwhere(interior if interior.any() else mask)
    pixels = list(existing)
    for _ in range(min(count, len(candidates))):
        distances = np.linalg.norm(candidates[:, None] - np.array(pixels), axis=2).min(axis=1)
        row, column = candidates[distances.argmax()]
        pixels.append((int(row), int(column)))
    return pixels[len(existing) :]
