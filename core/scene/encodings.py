"""Finds the encodings that can explain a sample of digital numbers."""

from collections.abc import Sequence

from ...common import sensors
from ...common.sensors import Encoding
from ..array_types import BoolArray
from .pixel_checks import (
    compute_bright_value,
    compute_dark_value,
    has_dark_reference,
    is_too_bright,
    is_too_dark,
)
from .samples import Pixels

# Highest bright value of each group of encodings.
MAX_UNIT_VALUE = 3
MAX_PERCENT_VALUE = 160
MAX_8_BIT_VALUE = 255
MAX_TIMES_1000_VALUE = 1600

# Zero reflectance is 5000 in Landsat Level 1 and 7273 in Level 2.
MAX_LEVEL_1_DARK_VALUE = 6400
MIN_LEVEL_1_PATH_RADIANCE = 1000  # blue minus red dark value

# Path radiance keeps blue above this value in 8-bit Landsat numbers.
MIN_LANDSAT_8_BIT_BLUE = 30
MIN_LANDSAT_RESOLUTION_M = 20


def apply_encoding(values: Pixels, encoding: Encoding) -> Pixels:
    """Return the reflectance of the digital numbers `values`."""
    return {name: band * encoding.scale + encoding.offset for name, band in values.items()}


def is_8_bit(values: Pixels) -> bool:
    """Return whether `values` are 8-bit numbers, which resampling may have made fractional."""
    bright_value = compute_bright_value(values)
    if bright_value > MAX_8_BIT_VALUE:
        return False
    is_integer = all((band % 1 == 0).all() for band in values.values())
    minimum = MAX_UNIT_VALUE if is_integer else MAX_PERCENT_VALUE
    return minimum < bright_value


def list_fitting_encodings(
    values: Pixels,
    candidates: Sequence[Encoding],
    resolution_m: float,
    is_clear: BoolArray | bool = True,
) -> list[Encoding]:
    """Return those of `candidates` that the digital numbers `values` leave, most common first.

    Only the `is_clear` pixels can confirm an offset.
    """
    bright_value = compute_bright_value(values)
    if is_8_bit(values):
        return _list_8_bit_encodings(values, candidates, resolution_m)
    if bright_value <= MAX_UNIT_VALUE:
        group = [sensors.UNIT, sensors.UNIT_WITH_OFFSET]
    elif bright_value <= MAX_PERCENT_VALUE:
        group = [sensors.PERCENT]
    elif bright_value <= MAX_TIMES_1000_VALUE and sensors.TIMES_1000 in candidates:
        group = [sensors.TIMES_1000]
    else:
        return _list_16_bit_encodings(values, candidates, is_clear)
    fitting = _filter_encodings(values, group, candidates)
    return _select_confirmed(values, fitting, is_clear) or fitting


def _list_16_bit_encodings(
    values: Pixels, candidates: Sequence[Encoding], is_clear: BoolArray | bool
) -> list[Encoding]:
    common_group = [sensors.TIMES_10000, sensors.SENTINEL2_WITH_OFFSET]
    common = _filter_encodings(values, common_group, candidates)
    if confirmed := _select_confirmed(values, common, is_clear):
        return confirmed
    landsat_group = [sensors.LANDSAT_LEVEL_2, sensors.LANDSAT_LEVEL_1]
    landsat = _filter_encodings(values, landsat_group, candidates)
    # A smaller scale makes anything look like water, so it cannot outrank one that fits.
    if sensors.TIMES_10000 in common:
        return common + landsat
    others = landsat + _filter_encodings(values, [sensors.FULL_16_BIT], candidates)
    confirmed = _select_confirmed(values, others, is_clear)
    level = _detect_landsat_level(values)
    if level in confirmed:
        return [level]
    # Without SWIR, turbid water at Level 1 resembles clear water at Level 2.
    if confirmed and level in landsat and "swir1" not in values:
        return [*confirmed, level]
    return confirmed or common + others


def _select_confirmed(
    values: Pixels, encodings: Sequence[Encoding], is_clear: BoolArray | bool
) -> list[Encoding]:
    return [
        encoding
        for encoding in encodings
        if has_dark_reference(apply_encoding(values, encoding), is_clear)
    ]


def _filter_encodings(
    values: Pixels, group: Sequence[Encoding], candidates: Sequence[Encoding]
) -> list[Encoding]:
    """Return the encodings of `group` that are in `candidates` and give a possible reflectance."""
    fitting = []
    for encoding in group:
        if encoding in candidates:
            reflectance = apply_encoding(values, encoding)
            if not is_too_bright(reflectance) and not (
                encoding.offset and is_too_dark(reflectance)
            ):
                fitting.append(encoding)
    return fitting


def _detect_landsat_level(values: Pixels) -> Encoding | None:
    """Distinguish the processing levels: only Level 1 has path radiance, which raises blue."""
    if not {"blue", "red"} <= values.keys():
        return None
    dark_values = {name: compute_dark_value(band) for name, band in values.items()}
    is_dark = min(dark_values.values()) < MAX_LEVEL_1_DARK_VALUE
    if dark_values["blue"] - dark_values["red"] > (0 if is_dark else MIN_LEVEL_1_PATH_RADIANCE):
        return sensors.LANDSAT_LEVEL_1
    return sensors.LANDSAT_LEVEL_2


def _list_8_bit_encodings(
    values: Pixels, candidates: Sequence[Encoding], resolution_m: float
) -> list[Encoding]:
    group = [sensors.FULL_8_BIT, sensors.LANDSAT_8_BIT]
    if resolution_m < MIN_LANDSAT_RESOLUTION_M:
        group = [sensors.FULL_8_BIT]
    elif sensors.LANDSAT_8_BIT in candidates and "blue" in values:
        is_landsat = compute_dark_value(values["blue"]) >= MIN_LANDSAT_8_BIT_BLUE
        group = [sensors.LANDSAT_8_BIT if is_landsat else sensors.FULL_8_BIT]
    return [encoding for encoding in group if encoding in candidates]
