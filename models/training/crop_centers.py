"""Selects the pixels that training crops are centered on."""

import numpy as np
from scipy import ndimage

from ...core.array_types import BoolArray, FloatArray, IntArray
from .sample import Sample

ERROR_AREA_EXPONENT = 2 / 3
# An object that is false or missed as a whole is an error at any size, so its area counts less.
ERROR_OBJECT_EXPONENT = 1 / 3
ERROR_OBJECT_REPEATS = 3
MIN_FOUND_PEAK = 0.9  # about the peak probability from which the object stage keeps a pond


def select_object_pixels(mask: BoolArray, exponent: float) -> IntArray:
    """Select `[N, 2]` positions: from each object, its area to the power of `exponent`."""
    labels, _ = ndimage.label(mask)
    positions = [np.empty((0, 2), int)]
    for rows, columns in ndimage.value_indices(labels, ignore_value=0).values():
        selected = np.linspace(0, len(rows) - 1, round(len(rows) ** exponent)).astype(int)
        positions.append(np.stack([rows[selected], columns[selected]], axis=1))
    return np.concatenate(positions)


def select_error_pixels(sample: Sample, probability: FloatArray) -> IntArray:
    """Select `[N, 2]` positions in the wrong areas, the false objects and the missed lakes."""
    is_labelled, is_lake, is_mapped = sample.weight > 0, sample.target > 0.5, probability > 0.5
    # The opening removes the single pixels along a shore.
    is_wrong = ndimage.binary_opening((is_mapped != is_lake) & is_labelled, np.ones((2, 2)))
    is_false = _find_disjoint_objects(is_mapped, is_lake | ~is_labelled)
    is_missed = _find_disjoint_objects(is_lake & is_labelled, probability > MIN_FOUND_PEAK)
    object_pixels = select_object_pixels(is_false | is_missed, ERROR_OBJECT_EXPONENT)
    area_pixels = select_object_pixels(is_wrong, ERROR_AREA_EXPONENT)
    return np.concatenate([area_pixels, object_pixels.repeat(ERROR_OBJECT_REPEATS, axis=0)])


def _find_disjoint_objects(mask: BoolArray, other: BoolArray) -> BoolArray:
    """Return the pixels of the objects of `mask` that share no pixel with `other`."""
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    return mask & ~np.isin(labels, labels[other & mask])
