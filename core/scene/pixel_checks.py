"""Tests a reading of a scene against the spectra of water, snow, vegetation and rock.

Each function takes sampled reflectance. All thresholds are reflectance or fractions of pixels.
"""

import math

import numpy as np

from ..array_types import BoolArray, FloatArray
from .samples import Pixels

INFRARED_BANDS = ("nir", "swir1", "swir2")
DARK_PERCENTILE = 0.05
BRIGHT_PERCENTILE = 99

# Atmospheric correction overshoots more in the visible bands than in the infrared.
MIN_DARK_VALUES = {"nir": -0.03, "swir1": -0.01}
TOO_DARK_REFLECTANCE, MAX_TOO_DARK_FRACTION = -0.04, 0.02
MAX_BRIGHT_VALUE = 2.2  # sunlit snow slopes reach 1.6
# Only snow and cloud are this bright in the infrared, and they are as bright in green.
TOO_BRIGHT_INFRARED, MAX_TOO_BRIGHT_FRACTION = 0.9, 0.05

MIN_REFERENCE_PIXEL_COUNT = 10
MAX_WATER_NIR, MAX_WATER_SWIR, MIN_WATER_CONTRAST = 0.05, 0.025, 0.01
MAX_SHADOW_SWIR = 0.015
MAX_VEGETATION_RED, MIN_VEGETATION_NIR = 0.06, 0.25

MAX_CONFLICT_FRACTION = 0.03


def compute_dark_value(values: FloatArray) -> float:
    """Return the lowest of `values`, apart from outliers."""
    index = math.ceil((len(values) - 1) * DARK_PERCENTILE / 100)
    return float(np.partition(values, index)[index])


def compute_bright_value(pixels: Pixels) -> float:
    """Return the highest value of any band, apart from outliers."""
    return max(_compute_percentile(values, BRIGHT_PERCENTILE) for values in pixels.values())


def _compute_percentile(values: FloatArray, percent: float) -> float:
    """Return `np.percentile`, with a partition at one index, which is several times as fast."""
    index, fraction = divmod((len(values) - 1) * percent / 100, 1)
    upper_values = np.partition(values, int(index))[int(index) :]
    lower, upper = np.sort(upper_values)[:2][[0, -1]].tolist()
    return lower + fraction * (upper - lower)


def is_too_dark(reflectance: Pixels) -> bool:
    """Return whether more pixels are negative than atmospheric correction explains."""
    return has_negative_band(reflectance) or any(
        compute_dark_value(reflectance[name]) < minimum
        for name, minimum in MIN_DARK_VALUES.items()
        if name in reflectance
    )


def has_negative_band(reflectance: Pixels) -> bool:
    """Return whether a substantial part of any band is far below zero."""
    return any(
        np.mean(values < TOO_DARK_REFLECTANCE) > MAX_TOO_DARK_FRACTION
        for values in reflectance.values()
    )


def is_too_bright(reflectance: Pixels) -> bool:
    """Return whether land would be as bright as snow, or snow brighter than it can be."""
    if compute_bright_value(reflectance) > MAX_BRIGHT_VALUE:
        return True
    if "green" not in reflectance:
        return False
    return any(
        np.mean((values > TOO_BRIGHT_INFRARED) & (values > 1.25 * reflectance["green"]))
        > MAX_TOO_BRIGHT_FRACTION
        for name, values in reflectance.items()
        if name in INFRARED_BANDS
    )


def has_dark_reference(reflectance: Pixels, is_clear: BoolArray | bool = True) -> bool:
    """Return whether the `is_clear` pixels include a surface that confirms where zero lies.

    Water, ice and shadow are nearly black in the infrared, and dense vegetation is in red.
    """
    if not {"green", "nir"} <= reflectance.keys():
        return False
    green, nir = reflectance["green"], reflectance["nir"]
    is_reference = (nir < MAX_WATER_NIR) & (green > nir + MIN_WATER_CONTRAST)
    if "swir1" in reflectance:
        swir = reflectance["swir1"]
        is_reference &= swir < MAX_WATER_SWIR
        is_reference |= (swir < MAX_SHADOW_SWIR) & (green > swir)
    if "red" in reflectance:
        is_reference |= (reflectance["red"] < MAX_VEGETATION_RED) & (nir > MIN_VEGETATION_NIR)
    return bool(np.count_nonzero(is_reference & is_clear) >= MIN_REFERENCE_PIXEL_COUNT)


def find_band_conflict(
    reflectance: Pixels, max_fraction: float = MAX_CONFLICT_FRACTION
) -> str | None:
    """Return what contradicts the band names in over `max_fraction` of the pixels, or None."""
    missing = np.full_like(next(iter(reflectance.values())), np.nan)
    blue, green, red, nir, swir = (
        reflectance.get(name, missing) for name in ("blue", "green", "red", "nir", "swir1")
    )
    # A comparison with a missing band is False.
    conflicts = {
        "water would be bright in NIR": (swir < 0.02) & (nir > 2 * green + 0.06),
        "snow would be bright in SWIR": (green > 0.4) & (swir > 1.5 * nir),
        "snow would be dark in a visible band": (nir > 0.45)
        & (np.fmax(blue, green) > 0.45)
        & (np.fmin(np.fmin(blue, green), red) < 0.25 * np.fmax(blue, green)),
        "snow would be dark in NIR": (np.fmin(green, red) > 0.45)
        & (nir < 0.25 * np.fmin(green, red)),
        "vegetation would be dark in NIR": (nir > 0.02) & (nir < 0.15) & (swir > 3 * nir + 0.05),
        "vegetation would be bright in red": red > 2.2 * green + 0.06,
        "vegetation would be bright in green": (green > 2 * np.maximum(blue, red) + 0.06)
        | ((green > 2 * red + 0.1) & (nir >= red) & (swir >= red)),
    }
    fractions = {conflict: np.mean(mask) for conflict, mask in conflicts.items()}
    conflict = max(fractions, key=lambda name: fractions[name])
    return conflict if fractions[conflict] > max_fraction else None
