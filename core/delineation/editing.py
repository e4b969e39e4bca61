"""The effect of one point on a lake within a window. Each returns a new `LakeState`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...common.errors import InputError
from ..array_types import BoolArray, FloatArray
from ..scene.indices import compute_index
from .lake_window import MIN_WATER_PIXELS, THRESHOLD, LakeWindow
from .masks import (
    Pixel,
    build_point_mask,
    dilate_mask,
    erode_mask,
    fill_small_holes,
    remove_slivers,
    select_component,
    select_connected,
)
from .pond_network import predict_pond
from .proposals import SamPrompter
from .region_growing import find_local_basin, grow_region, split_off_region
from .shoreline import ITERATION_COUNT, snap_shoreline

POINT_TOLERANCE = 1  # pixels; how far a point may lie from a predicted lake
# A pond needs no SAM if the network is sure of it, or if it stands out from its surroundings.
MAX_POND_PIXELS = 150
MIN_POND_PROBABILITY = 0.9
MIN_POND_CONTRAST = 0.03  # reflectance
MIN_POND_LAND_FRACTION = 0.7  # of the surroundings, with a negative NDWI and a brighter NIR
SPECK_FACTOR = 3  # a prediction this much smaller than the grown region may be part of a lake
# An automatic addition needs this mean probability if it is darker, or larger, than the lake.
MIN_DARK_PROBABILITY = 0.2
MIN_LARGE_PROBABILITY = 0.02
SHADOW_BRIGHTNESS_RATIO = 0.8
PROTECTION_MARGIN = 0.2  # an exclude point spares predicted pixels that are this much more probable
MAX_REFINED_PIXELS = 500  # a larger lake rarely fits the pond network's tile
MAX_GAP_RADIUS = 2  # pixels; half the width of a gap that is closed between a lake and an addition
POINT_FRACTION = 0.75  # the least lake fraction at an include point
NO_SHORELINE_MESSAGE = "No shoreline was found around this point; draw the lake as a patch."

# Returns None if SAM is not available. It is called only when SAM is needed, as it may encode.
type PrompterFactory = Callable[[], SamPrompter | None]


@dataclass(frozen=True)
class LakeState:
    """A lake in a window."""

    fraction: FloatArray  # [H, W]; the shoreline is its contour at THRESHOLD
    uses_sam: bool = False

    @property
    def mask(self) -> BoolArray:
        """The lake's pixels."""
        return self.fraction > THRESHOLD


def select_predicted_lake(lake_window: LakeWindow, pixel: Pixel) -> BoolArray:
    """Return the network's lake at `pixel` or within `POINT_TOLERANCE` of it; it may be empty."""
    is_predicted = lake_window.probability > THRESHOLD
    seed = build_point_mask(is_predicted.shape, [pixel])
    return select_connected(
        is_predicted, seed if is_predicted[pixel] else dilate_mask(seed, POINT_TOLERANCE)
    )


def create_lake(lake_window: LakeWindow, pixel: Pixel, get_prompter: PrompterFactory) -> LakeState:
    """Return the lake at `pixel`: the network's, completed by SAM or else by region growing."""
    state = _predict_lake(lake_window, pixel)
    predicted = state.mask
    if predicted.sum() > MAX_POND_PIXELS:
        region, is_pond = predicted, False
    else:
        region, contrast = grow_region(lake_window, pixel)
        is_speck = region.sum() > max(MAX_POND_PIXELS, SPECK_FACTOR * int(predicted.sum()))
        is_certain = (state.fraction >= MIN_POND_PROBABILITY).any()
        if is_certain and (not is_speck or _is_enclosed_pond(lake_window, predicted)):
            return state
        is_pond = contrast >= MIN_POND_CONTRAST and _is_enclosed_pond(lake_window, region)
        if contrast == 0 and not lake_window.is_truncated(region):
            region = predicted
    prompter = None if is_pond else get_prompter()
    if prompter and (completed := prompter.complete_lake(pixel, predicted)).any():
        region = completed
    addition = region & ~predicted
    if predicted.sum() > MAX_POND_PIXELS:
        addition = _select_plausible_parts(lake_window, predicted, remove_slivers(addition))
    if not (predicted | addition).any():
        raise InputError(NO_SHORELINE_MESSAGE)
    fraction = _apply_change(lake_window, state, predicted | addition, [pixel])
    return LakeState(fraction, prompter is not None and bool(addition.any()))


def add_region(
    lake_window: LakeWindow,
    state: LakeState,
    include: Sequence[Pixel],
    get_prompter: PrompterFactory,
) -> LakeState:
    """Add the area around the last of `include`, unless the lake already contains it."""
    lake, pixel = state.mask, include[-1]
    if lake[pixel]:
        return state
    pond = select_predicted_lake(lake_window, pixel)
    if not pond.any():
        pond, _ = grow_region(lake_window, pixel)
    is_separate = not (dilate_mask(pond, MAX_GAP_RADIUS) & lake).any()
    if is_separate and pond.sum() >= MIN_WATER_PIXELS and _is_enclosed_pond(lake_window, pond):
        pond_state = create_lake(lake_window, pixel, lambda: None)
        is_replaced = dilate_mask(pond_state.mask) & ~lake
        return LakeState(np.where(is_replaced, pond_state.fraction, state.fraction), state.uses_sam)
    prompter = get_prompter()
    addition = prompter.propose_addition(lake, include) if prompter else np.zeros_like(lake)
    uses_sam = bool(addition.any())
    predicted = select_component(
        remove_slivers((lake_window.probability > THRESHOLD) & ~lake), pixel
    )
    if predicted.sum() > MAX_POND_PIXELS:
        unpredicted = remove_slivers(addition & ~predicted)
        addition = _select_plausible_parts(lake_window, lake | predicted, unpredicted)
    addition = addition | predicted
    if not addition.any():
        addition, contrast = grow_region(lake_window, pixel, lake)
        if contrast == 0:
            addition = find_local_basin(lake_window, pixel, lake)
    combined = lake | addition
    gap = erode_mask(dilate_mask(combined, MAX_GAP_RADIUS), MAX_GAP_RADIUS) & ~combined
    gap &= dilate_mask(lake, 2 * MAX_GAP_RADIUS) & dilate_mask(addition, 2 * MAX_GAP_RADIUS)
    combined |= gap
    combined |= fill_small_holes(combined) & ~fill_small_holes(lake)  # islands stay
    return LakeState(
        _apply_change(lake_window, state, combined, include), state.uses_sam or uses_sam
    )


def remove_region(
    lake_window: LakeWindow,
    state: LakeState,
    include: Sequence[Pixel],
    exclude: Sequence[Pixel],
    get_prompter: PrompterFactory,
) -> LakeState:
    """Remove the area around the last of `exclude`, and any part that this cuts off."""
    lake, pixel = state.mask, exclude[-1]
    if not lake[pixel]:
        return state
    include = [item for item in include if item not in exclude]
    kept_pixels = include or [_find_kept_pixel(lake, exclude)]
    prompter = get_prompter()
    removal = (
        prompter.propose_removal(lake, kept_pixels, exclude) if prompter else np.zeros_like(lake)
    )
    uses_sam = bool(removal.any())
    if not uses_sam:
        removal = split_off_region(lake_window, lake, pixel, kept_pixels)
    probability = lake_window.probability
    is_protected = probability > max(probability[pixel] + PROTECTION_MARGIN, THRESHOLD)
    removal = select_component(removal & ~is_protected, pixel)
    other_parts = lake & ~select_component(lake, pixel)
    remainder = select_connected(lake & ~removal, build_point_mask(lake.shape, kept_pixels))
    fraction = _apply_change(lake_window, state, remainder | other_parts, kept_pixels)
    for item in exclude:
        fraction[item] = min(fraction[item], 1 - POINT_FRACTION)
    return LakeState(fraction, state.uses_sam or uses_sam)


def _predict_lake(lake_window: LakeWindow, pixel: Pixel) -> LakeState:
    """Return the predicted lake at `pixel`, if any. The pond network refines a small one."""
    probability = np.nan_to_num(lake_window.probability)
    lake = select_predicted_lake(lake_window, pixel)
    if lake.sum() <= MAX_REFINED_PIXELS and (pond := predict_pond(lake_window, pixel)) is not None:
        probability = (probability + pond) / 2 if lake[pixel] else pond
        lake = select_component(probability > THRESHOLD, pixel)
    return LakeState(_keep_connected(probability, lake))


def _keep_connected(fraction: FloatArray, seeds: BoolArray) -> FloatArray:
    """Set the components above `THRESHOLD` that do not overlap `seeds` to 0."""
    mask = fraction > THRESHOLD
    return np.where(mask & ~select_connected(mask, seeds), 0, fraction)


def _select_plausible_parts(
    lake_window: LakeWindow, predicted: BoolArray, addition: BoolArray
) -> BoolArray:
    """Drop the parts of `addition` that are more likely terrain shadow than more of the lake."""
    labels, label_count = ndimage.label(addition)
    green, selected = lake_window.reflectance["green"], predicted.copy()
    shadow_limit = SHADOW_BRIGHTNESS_RATIO * np.median(green[predicted])
    for label in range(1, label_count + 1):
        part = labels == label
        probability = lake_window.probability[part].mean()
        is_shadow = np.median(green[part]) < shadow_limit and probability < MIN_DARK_PROBABILITY
        is_leak = part.sum() > predicted.sum() and probability < MIN_LARGE_PROBABILITY
        if not is_shadow and not is_leak:
            selected |= part
    return select_connected(selected, predicted) & ~predicted


def _is_enclosed_pond(lake_window: LakeWindow, region: BoolArray) -> bool:
    """Return whether `region` is small and lies in land, not in a larger body of water or ice."""
    if region.sum() > MAX_POND_PIXELS:
        return False
    surroundings = dilate_mask(region, 3) & ~dilate_mask(region)
    ndwi = compute_index("ndwi", lake_window.reflectance)
    nir = lake_window.reflectance["nir"]
    is_land = (ndwi[surroundings] < 0) & (nir[surroundings] > np.median(nir[region]))
    return bool(is_land.sum() >= MIN_POND_LAND_FRACTION * surroundings.sum())


def _find_kept_pixel(lake: BoolArray, exclude: Sequence[Pixel]) -> Pixel:
    """Return a pixel that is both deep in `lake` and far from `exclude`."""
    distance = ndimage.distance_transform_edt(~build_point_mask(lake.shape, exclude))
    row, column = ndimage.maximum_position(ndimage.distance_transform_edt(lake) * distance**0.5)
    return int(row), int(column)


def _apply_change(
    lake_window: LakeWindow, state: LakeState, lake: BoolArray, include: Sequence[Pixel]
) -> FloatArray:
    """Return the fraction of `lake`: snapped near where it differs from `state`, else unchanged."""
    is_changed = lake ^ state.mask
    if not is_changed.any():
        return state.fraction.copy()
    snapped = snap_shoreline(lake, lake_window.spectra)
    for pixel in include:
        if lake[pixel]:
            snapped[pixel] = max(snapped[pixel], POINT_FRACTION)
    fraction = np.where(dilate_mask(is_changed, ITERATION_COUNT + 1), snapped, state.fraction)
    # Snapping can detach single pixels from a shore.
    seeds = erode_mask(lake) | build_point_mask(lake.shape, include) | (lake & state.mask)
    return _keep_connected(fraction, seeds)
