"""Simulates the valley's surface on one date: land cover, ice and lakes.

Spectra and albedo are surface reflectance, with the bands of BAND_NAMES on the first axis.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..array_types import BoolArray, FloatArray
from .fields import NoiseGenerator, blend_fields, compute_gradient, compute_ramp
from .layout import RESOLUTION_M, Acquisition
from .terrain import Terrain, Trough


def _build_spectrum(*values: float) -> FloatArray:
    return np.array(values, np.float32)[:, None, None]


ROCK = _build_spectrum(0.095, 0.115, 0.13, 0.155, 0.22, 0.19)
DEBRIS = _build_spectrum(0.165, 0.19, 0.205, 0.22, 0.265, 0.23)
SEDIMENT = _build_spectrum(0.22, 0.25, 0.265, 0.28, 0.31, 0.27)
DRY_GRASS = _build_spectrum(0.055, 0.08, 0.105, 0.19, 0.27, 0.18)
SHRUBS = _build_spectrum(0.025, 0.048, 0.045, 0.2, 0.16, 0.085)
SNOW = _build_spectrum(0.72, 0.72, 0.71, 0.62, 0.07, 0.06)
GLACIER_ICE = _build_spectrum(0.46, 0.48, 0.45, 0.33, 0.03, 0.025)
LAKE_ICE = _build_spectrum(0.33, 0.36, 0.32, 0.2, 0.018, 0.014)
RIVER_WATER = _build_spectrum(0.15, 0.18, 0.16, 0.1, 0.06, 0.05)
TURBID_WATER = _build_spectrum(0.135, 0.18, 0.115, 0.032, 0.006, 0.005)
POND_WATER = _build_spectrum(0.165, 0.205, 0.16, 0.055, 0.012, 0.01)
CLEAR_WATER = _build_spectrum(0.022, 0.045, 0.016, 0.006, 0.004, 0.003)

POND_THRESHOLD = 1.15  # in standard deviations of the depth of the depressions
TERMINUS_WIDTH_M = 120  # over which the glacier rises from its lake


@dataclass
class Surface:
    """The valley on one date, without illumination."""

    elevation: FloatArray
    albedo: FloatArray
    lake_fraction: FloatArray
    glacier_masks: list[BoolArray]

    def add_cover(self, spectrum: FloatArray, fraction: FloatArray) -> None:
        """Cover `fraction` of each pixel with `spectrum`."""
        self.albedo = blend_fields(self.albedo, spectrum, fraction)

    def add_lake(self, spectrum: FloatArray, fraction: FloatArray) -> None:
        """Cover `fraction` of each pixel with `spectrum`, and record it as lake."""
        self.add_cover(spectrum, fraction)
        self.lake_fraction = np.maximum(self.lake_fraction, fraction)


def simulate_surface(terrain: Terrain, acquisition: Acquisition, seed: int) -> Surface:
    """Simulate one date. Use one `seed` for all dates, so that the ground is the same."""
    noise = NoiseGenerator(seed)
    texture = 1 + 0.06 * noise.generate(6) + 0.05 * noise.generate(40, 0.8)
    albedo = _simulate_land(terrain, acquisition, noise) * texture
    surface = Surface(terrain.elevation, albedo, np.zeros_like(texture), [])
    bank_distance = terrain.river_distance - 9 - 7 * noise.generate(100, 0.8).clip(-1)
    surface.add_cover(DEBRIS * texture, compute_ramp(bank_distance, 8, -8))
    for index, trough in enumerate(terrain.troughs):
        lake_length_m = acquisition.lake_lengths_m[index]
        # The terminus is a concave calving front. This distance is positive on the glacier.
        terminus_distance = trough.axis.length_m - lake_length_m - trough.axis.along
        terminus_distance += 22 * noise.generate(35, 0.5) + trough.axis.across**2 / 900
        _add_glacier(surface, trough, terminus_distance, texture, noise)
        basin_fraction = compute_ramp(np.maximum(trough.edge_distance, terminus_distance), 5, -5)
        lake_noise = NoiseGenerator(seed + acquisition.day.toordinal() + index)
        if acquisition.is_drained[index]:
            _add_outburst(surface, trough, basin_fraction, lake_noise)
        else:
            position = -terminus_distance / (lake_length_m + trough.glacier.nodes[-1][3])
            frozen_fraction = acquisition.frozen_fractions[index]
            surface.add_lake(_simulate_water(position, frozen_fraction, lake_noise), basin_fraction)
    is_dry = 1 - surface.lake_fraction
    surface.add_cover(RIVER_WATER, 0.8 * is_dry * compute_ramp(terrain.river_distance, 10, 2))
    surface.add_lake(CLEAR_WATER, terrain.tarn_fraction)
    return surface


def _simulate_land(terrain: Terrain, acquisition: Acquisition, noise: NoiseGenerator) -> FloatArray:
    """Return the albedo of rock, scree, vegetation, moraines and snow."""
    elevation, gully_depth = terrain.elevation, terrain.gully_depth
    smooth_elevation = ndimage.gaussian_filter(elevation, 1.5)
    gradient = compute_gradient(smooth_elevation)
    northness = np.gradient(smooth_elevation, RESOLUTION_M, axis=0).clip(-1, 1)
    patches = noise.generate(90, 0.75)
    albedo = ROCK * (1 + 0.14 * noise.generate(300, 0.6))
    vegetation_height = elevation + 70 * patches + 260 * gradient + 45 * gully_depth
    albedo = blend_fields(albedo, DRY_GRASS, compute_ramp(vegetation_height, 5500, 5150))
    shrub_height = vegetation_height + 95 * noise.generate(50, 0.8) - 250 * northness
    albedo = blend_fields(albedo, SHRUBS, 0.85 * compute_ramp(shrub_height, 4850, 4580))
    scree = gully_depth + 0.8 * noise.generate_downslope(elevation, 12) + 0.5 * patches
    scree_fraction = compute_ramp(scree, 0.9, 2.6) * compute_ramp(gradient, 0.25, 0.5)
    albedo = blend_fields(albedo, DEBRIS, scree_fraction)
    for trough in terrain.troughs:
        is_fresh = compute_ramp(trough.edge_distance + 25 * patches, 170, 60)
        albedo = blend_fields(
            albedo, DEBRIS * 1.1, trough.moraine_fraction * (0.3 + 0.7 * is_fresh)
        )
    snow_height = elevation - acquisition.snowline_m + 260 * northness + 15 * gully_depth
    snow_height += 45 * patches + 40 * scree - 900 * np.maximum(gradient - 0.95, 0)
    return blend_fields(albedo, SNOW, compute_ramp(snow_height, -70, 70))


def _add_glacier(
    surface: Surface,
    trough: Trough,
    terminus_distance: FloatArray,
    texture: FloatArray,
    noise: NoiseGenerator,
) -> None:
    """Add snow, bare ice with medial moraines, and a debris-covered tongue with ponds."""
    axis, debris_start_m = trough.axis, trough.glacier.debris_start_m
    inside_distance = np.minimum(-trough.edge_distance, terminus_distance)
    across_fraction = axis.across / axis.half_width + 0.03 * noise.generate(90, 0.5)
    stripes = np.cos(9 * across_fraction + 1) + 0.6 * np.cos(23 * across_fraction)
    position = axis.along / debris_start_m + 0.04 * noise.generate(50, 0.8)
    debris_position = position + 0.13 * stripes + 0.3 * across_fraction**2
    debris_fraction = compute_ramp(debris_position, 0.95, 1.25)
    crevasses = np.sin(axis.along / 7 + 4 * noise.generate(60, 0.4) - 14 * across_fraction**2)
    crevasse_fraction = compute_ramp(crevasses, 0.4, 1) * compute_ramp(noise.generate(110), -0.4, 1)
    albedo = blend_fields(GLACIER_ICE * texture, SNOW, compute_ramp(position, 0.62, 0.42))
    albedo *= 1 - 0.4 * crevasse_fraction * compute_ramp(position, 0, 0.5)
    albedo = blend_fields(albedo, DEBRIS * texture * (1 + 0.05 * stripes), debris_fraction)
    surface.add_cover(albedo, compute_ramp(inside_distance, -5, 5))
    surface.glacier_masks.append(inside_distance > 0)

    depth = noise.generate(36, 0.35) - 3 * compute_ramp(inside_distance, 110, 30)
    reach_start, reach_end = trough.glacier.pond_reach_m
    depth -= 3 * compute_ramp(np.maximum(reach_start - axis.along, axis.along - reach_end), -150, 0)
    is_pond = ndimage.binary_opening(depth > POND_THRESHOLD, np.ones((3, 3)))
    pond_fraction = compute_ramp(depth, POND_THRESHOLD - 0.1, POND_THRESHOLD + 0.1)
    pond_fraction *= ndimage.binary_dilation(is_pond, iterations=2)
    hummocks = 3.6 * noise.generate(22, 0.55) * compute_ramp(depth, POND_THRESHOLD, 0.5)
    relief = debris_fraction * (hummocks - 4 * depth.clip(0, POND_THRESHOLD))
    relief += 5 * (1 - debris_fraction) * noise.generate(70, 0.35)
    thickness = (22 + relief) * compute_ramp(inside_distance, 0, TERMINUS_WIDTH_M) ** 0.6
    surface.elevation = surface.elevation + thickness
    surface.add_lake(POND_WATER * (1 + 0.15 * noise.generate(150)), pond_fraction)


def _simulate_water(
    position: FloatArray, frozen_fraction: float, noise: NoiseGenerator
) -> FloatArray:
    """Return a glacial lake's albedo. `position` is 0 at the terminus, and 1 at the dam."""
    silt = compute_ramp(position + 0.1 * noise.generate(90, 0.4), 0.5, -0.1)
    albedo = blend_fields(TURBID_WATER, POND_WATER, 0.7 * silt)
    ice_position = position + 0.05 * noise.generate(80, 0.55) + frozen_fraction - 1
    cracks = compute_ramp(np.abs(noise.generate(110, 0.3)), 0.09, 0)
    ice = LAKE_ICE * (1 + 0.06 * noise.generate(70, 0.6)) * (1 + 0.25 * cracks)
    if frozen_fraction:
        albedo = blend_fields(albedo, ice, compute_ramp(ice_position, 0, 0.012))
    icebergs = compute_ramp(noise.generate(8) - 6 * position, 1.5, 2.1)
    return blend_fields(albedo, GLACIER_ICE, icebergs)


def _add_outburst(
    surface: Surface, trough: Trough, basin_fraction: FloatArray, noise: NoiseGenerator
) -> None:
    """Add the exposed bed of a drained lake, and the flood's deposits along its river."""
    sediment = SEDIMENT * (1 + 0.1 * noise.generate(25, 0.9))
    deposit_distance = trough.river_distance - 18 * noise.generate(70, 0.75)
    surface.add_cover(sediment, np.maximum(basin_fraction, compute_ramp(deposit_distance, 55, 35)))
    bed_depth = 18 * compute_ramp(-trough.edge_distance, 0, 120) + 0.6 * noise.generate(15)
    surface.elevation = surface.elevation - ndimage.gaussian_filter(basin_fraction, 2) * bed_depth
