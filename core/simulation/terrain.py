"""Builds the simulated valley's relief: valleys, gullies, rivers, moraines and lake basins."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..array_types import FloatArray
from .fields import COLUMNS, ROWS, AxisFields, NoiseGenerator, blend_fields, compute_ramp
from .layout import GLACIERS, RESOLUTION_M, SHAPE, TARNS, VALLEYS, Glacier, Tarn

WALL_GRADIENT = 0.78
FLOOR_GRADIENT = 0.06  # towards the river
FOOTSLOPE_WIDTH_M = 220
RIM_WIDTH_M = 330
# The width and the depth of each generation of gullies.
GULLY_SIZES_M = ((110, 110), (45, 36), (18, 11), (8, 3.5))
MORAINE_CREST_M = 65  # from the edge of the trough
MORAINE_GRADIENT = 0.5
OUTLET_BANK_GRADIENT = 0.6
TARN_BASIN_WIDTH_M = 150


@dataclass(frozen=True)
class Trough:
    """A glacier's trough, which holds its ice and its lake."""

    glacier: Glacier
    axis: AxisFields
    edge_distance: FloatArray  # metres, negative inside
    moraine_fraction: FloatArray
    river_distance: FloatArray  # metres to the river below the dam


@dataclass(frozen=True)
class Terrain:
    """The parts of the valley that do not change between dates. Arrays are `[row, column]`."""

    elevation: FloatArray
    gully_depth: FloatArray  # in standard deviations; positive in gullies
    river_offsets: list[FloatArray]  # metres to the right of each river of VALLEYS
    river_distance: FloatArray
    troughs: list[Trough]
    tarn_fraction: FloatArray


def build_terrain(noise: NoiseGenerator) -> Terrain:
    """Build the landforms of `layout`."""
    valleys = [AxisFields.from_nodes(nodes) for nodes in VALLEYS]
    meander = 42 * noise.generate(110, 0.55)
    river_offsets = [
        np.where(valley.distance < 400, np.copysign(valley.distance, valley.across) + meander, 1e3)
        for valley in valleys
    ]
    # A river widens downstream, and ends at the mouth of its valley.
    river_distances = [
        np.abs(offset)
        + 24 * compute_ramp(valley.along, 5000, 0) ** 3
        + 3 * np.maximum(valley.along - valley.length_m, 0)
        for valley, offset in zip(valleys, river_offsets, strict=True)
    ]
    elevation, gully_depth = _build_mountains(valleys, river_offsets, noise)
    tarn_fraction = np.zeros(SHAPE, np.float32)
    for tarn in TARNS:
        elevation, fraction = _add_tarn(elevation, tarn, noise)
        tarn_fraction += fraction
    troughs = []
    for glacier, river_distance in zip(GLACIERS, river_distances, strict=False):
        elevation, trough = _add_trough(elevation, glacier, river_distance, noise)
        troughs.append(trough)
    river_distances[: len(troughs)] = [trough.river_distance for trough in troughs]
    river_distance = np.min(river_distances, axis=0)
    return Terrain(elevation, gully_depth, river_offsets, river_distance, troughs, tarn_fraction)


def _build_mountains(
    valleys: list[AxisFields], river_offsets: list[FloatArray], noise: NoiseGenerator
) -> tuple[FloatArray, FloatArray]:
    """Return the elevation of intersecting valley walls, and the depth of their gullies."""
    spur_factor = 1 + 0.2 * noise.generate(260, 0.35)
    elevations, wall_heights = [], []
    for valley, offset in zip(valleys, river_offsets, strict=True):
        wall_distance = np.maximum(valley.distance * spur_factor - valley.half_width, 0)
        wall_height = WALL_GRADIENT * wall_distance**2 / (wall_distance + FOOTSLOPE_WIDTH_M)
        floor_height = FLOOR_GRADIENT * np.minimum(np.abs(offset), 300)
        elevations.append(valley.elevation + floor_height + wall_height)
        wall_heights.append(wall_height)
    elevation = ndimage.gaussian_filter(np.min(elevations, axis=0), 1.5)
    ruggedness = compute_ramp(np.min(wall_heights, axis=0), 0, 350)
    elevation -= 2 * WALL_GRADIENT * ruggedness * _compute_rim_distance(noise)
    elevation += 22 * ruggedness * noise.generate(120, 0.5)
    river_distance = np.abs(river_offsets).min(axis=0)
    elevation += 6 * compute_ramp(river_distance, 20, 250) * noise.generate(70, 0.62)
    gully_depth = np.zeros(SHAPE, np.float32)
    for width_m, depth_m in GULLY_SIZES_M:
        depth = np.abs(noise.generate_downslope(elevation, width_m)) - 0.8
        elevation -= depth_m * depth * ruggedness ** (width_m / 200 + 0.5) * 0.8
        gully_depth += depth
    return elevation, gully_depth / gully_depth.std()


def _compute_rim_distance(noise: NoiseGenerator) -> FloatArray:
    """Return the distance beyond a ridge near the border, which keeps catchments in the DEM."""
    border_px = np.min([ROWS, COLUMNS, ROWS[::-1], COLUMNS[:, ::-1]], axis=0)
    return np.maximum(RIM_WIDTH_M + 70 * noise.generate(250, 0.4) - border_px * RESOLUTION_M, 0)


def _add_tarn(
    elevation: FloatArray, tarn: Tarn, noise: NoiseGenerator
) -> tuple[FloatArray, FloatArray]:
    """Return `elevation` with a level basin for `tarn`, and the water fraction."""
    distance = np.hypot((COLUMNS * RESOLUTION_M - tarn.x) / 1.4, ROWS * RESOLUTION_M - tarn.y)
    shore_distance = distance - tarn.radius_m * (
        1 + 0.22 * noise.generate(0.5 * tarn.radius_m, 0.45)
    )
    level = elevation[round(tarn.y / RESOLUTION_M), round(tarn.x / RESOLUTION_M)]
    basin_weight = compute_ramp(shore_distance, TARN_BASIN_WIDTH_M, 0)
    return blend_fields(elevation, level, basin_weight), compute_ramp(shore_distance, 5, -5)


def _add_trough(
    elevation: FloatArray, glacier: Glacier, river_distance: FloatArray, noise: NoiseGenerator
) -> tuple[FloatArray, Trough]:
    """Return `elevation` with the surface of `glacier`, its moraines and the outlet."""
    axis = AxisFields.from_nodes(glacier.nodes)
    moraine_weight = compute_ramp(axis.along / glacier.debris_start_m, 0.6, 1.1)
    is_near_dam = compute_ramp(axis.along - axis.length_m, -250, 100)
    roughness = 0.05 + 0.12 * (1 - moraine_weight) + 0.09 * is_near_dam
    edge_distance = axis.distance - axis.half_width * (1 + roughness * noise.generate(90, 0.55))
    crest_height = glacier.moraine_height_m * moraine_weight * (1 - 0.5 * is_near_dam)
    surface = axis.elevation + np.minimum(
        crest_height * compute_ramp(edge_distance, 0, MORAINE_CREST_M),
        crest_height - MORAINE_GRADIENT * (edge_distance - MORAINE_CREST_M),
    )
    hummock_height = (0.8 + 2.2 * is_near_dam) * noise.generate(22, 0.5)
    surface += compute_ramp(edge_distance, 0, 40) * hummock_height
    river_distance = np.where(axis.along > axis.length_m, river_distance, 1e3)
    outlet_height = OUTLET_BANK_GRADIENT * np.maximum(river_distance - 12, 0)
    surface = np.minimum(surface, axis.elevation + outlet_height)
    moraine_fraction = moraine_weight * compute_ramp(surface - elevation, -12, 12)
    moraine_fraction = np.maximum(moraine_fraction, compute_ramp(edge_distance, 70, 20))
    trough_weight = compute_ramp(edge_distance, 140, 0)
    elevation = blend_fields(np.maximum(elevation, surface), surface, trough_weight)
    return elevation, Trough(glacier, axis, edge_distance, moraine_fraction, river_distance)
