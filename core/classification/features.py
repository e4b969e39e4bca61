"""Computation of each lake's features from a scene, a DEM and glacier outlines."""

from dataclasses import replace

import numpy as np
import rasterio
import shapely
from geopandas import GeoDataFrame

from ...common.errors import InputError, NoDataError, ParameterError
from ..array_types import GeometryArray
from ..memory import release_memory
from ..progress import Progress
from ..raster.grid import Grid
from ..raster.streaming import GDAL_CACHE_BYTES
from ..scene.reader import Scene
from ..terrain.dem import TERRAIN_RESOLUTION_M, Dem
from ..terrain.flow import FlowModel
from ..vector.aoi import build_local_grid, clip_to_grid
from ..vector.io import build_empty_features, build_features
from .context import MAX_CATCHMENT_DISTANCE_M, AnalysisGrid
from .drainage import LakeCells, build_catchment_mask, compute_drainage_features
from .glaciers import (
    ID_COLUMN,
    MAX_GLACIER_DISTANCE_M,
    read_nearby_glaciers,
    validate_glacier_source,
)
from .ice import COVERAGE_SEARCH_DISTANCE_M, IceMap, build_coverage_mask
from .lake_features import LakeFeatures
from .lake_pixels import LakePixels
from .land_cover import CoverRecord, CoverSamples, LandCover
from .proximity import compute_proximity_features, count_neighbours
from .recording import Recording
from .surroundings import (
    SNOW_RADIUS_M,
    LakeWindows,
    compute_cover_features,
    compute_terrain_features,
)
from .water import compute_water_features

REQUIRED_BANDS = ("green", "nir")
NEIGHBOUR_RADIUS_M = 600
DEBRIS_POND_RADIUS_M = 1500
# With a DEM, scene ice farther than this is needed only inside the catchments.
SCENE_ICE_SEARCH_DISTANCE_M = 5000


def validate_classification_inputs(scene: Scene | None, glacier_source: str | None) -> None:
    """Raise `TarnmapError` if these inputs cannot classify lakes. No pixels are read."""
    if not (scene or glacier_source):
        raise ParameterError(
            "Lake types need glacier outlines or a scene that shows the ice; "
            "give --glaciers or --scene."
        )
    if scene:
        scene.require_bands(REQUIRED_BANDS, "classifying lake types")
    if glacier_source:
        validate_glacier_source(glacier_source)


def compute_lake_features(
    lakes: GeoDataFrame,
    scene: Scene | None,
    dem_path: str | None,
    glacier_source: str | None,
    progress: Progress,
    recording: Recording | None = None,
) -> list[LakeFeatures]:
    """Compute the features of each row of `lakes`, which needs the column `area_km2`.

    Ice comes from `glacier_source` where it covers the ground, and elsewhere from `scene`.
    Spectral features are NaN without `scene`, and terrain features are NaN without `dem_path`.
    `recording`, made while mapping `scene`, saves reading its pixels.
    """
    validate_classification_inputs(scene, glacier_source)
    if not len(lakes):
        return []
    base_grid = scene.grid if scene else build_local_grid(lakes, TERRAIN_RESOLUTION_M)
    polygons = lakes.geometry.to_crs(base_grid.projection).to_numpy()
    if scene and not shapely.intersects(base_grid.footprint, polygons).any():
        raise InputError("The lakes lie outside the scene; choose the scene that shows them.")
    lake_grid = base_grid.subgrid(base_grid.get_bounding_window(polygons))
    glaciers = build_empty_features(base_grid.projection, ID_COLUMN)
    if glacier_source:
        glaciers = read_nearby_glaciers(glacier_source, lake_grid, COVERAGE_SEARCH_DISTANCE_M)

    footprints = [base_grid.footprint] if scene else []
    if dem_path and len(glaciers):
        # Without outlines, ice is known only inside the scene, so flow beyond it adds nothing.
        footprints.extend(_read_dem_footprint(dem_path, lake_grid))
    grid = AnalysisGrid.from_lakes(polygons, base_grid, np.array(footprints)).grid
    flow = _build_flow_model(dem_path, grid, progress.subrange(0, 0.5)) if dem_path else None
    cover_record = recording.cover if recording else None
    columns = _compute_grid_features(
        polygons, grid, scene, cover_record, flow, glaciers, progress.subrange(0.5, 0.8)
    )
    if scene:
        lake_pixels = recording.lake_pixels if recording else LakePixels(scene)
        columns |= compute_water_features(
            lake_pixels, scene.grid, polygons, progress.subrange(0.8, 1)
        )
    columns["area_km2"] = lakes["area_km2"].to_numpy()
    columns["neighbour_count"] = count_neighbours(
        polygons, grid, np.ones(len(lakes), bool), NEIGHBOUR_RADIUS_M
    )
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    features = [LakeFeatures(**dict(zip(columns, row, strict=True))) for row in rows]

    is_debris_pond = np.array([lake.resembles_debris_pond for lake in features])
    pond_counts = count_neighbours(polygons, grid, is_debris_pond, DEBRIS_POND_RADIUS_M)
    return [
        replace(lake, debris_pond_count=count)
        for lake, count in zip(features, pond_counts.tolist(), strict=True)
    ]


def _compute_grid_features(
    lakes: GeometryArray,
    grid: Grid,
    scene: Scene | None,
    cover_record: CoverRecord | None,
    flow: FlowModel | None,
    glaciers: GeoDataFrame,
    progress: Progress,
) -> dict[str, np.ndarray]:
    """Compute the features that come from the analysis grid `grid`."""
    lake_cells, windows = LakeCells.from_polygons(lakes, grid), LakeWindows(lakes, grid)
    elevation = flow.elevation if flow else None
    is_covered = build_coverage_mask(glaciers, grid)
    search_distance_m = SCENE_ICE_SEARCH_DISTANCE_M if flow else MAX_GLACIER_DISTANCE_M
    columns: dict[str, np.ndarray] = {"is_covered": lake_cells.reduce(np.fmax, is_covered) > 0}
    cover = None
    if scene:
        is_searched = windows.build_mask(search_distance_m)
        if flow:
            is_searched |= build_catchment_mask(lake_cells, flow)
        is_needed = (is_searched & ~is_covered) | windows.build_mask(SNOW_RADIUS_M)
        samples = cover_record.resample(grid) if cover_record else None
        samples = samples or CoverSamples.from_scene(scene, grid, is_needed, progress)
        cover = LandCover.from_samples(samples, lake_cells.build_mask(grid), is_needed)
        del samples
        columns |= compute_cover_features(windows, lake_cells, cover, elevation)
    ice = IceMap.from_sources(glaciers, is_covered, cover, elevation, grid)
    del cover  # lowers the peak memory
    columns |= compute_proximity_features(lakes, ice, grid, search_distance_m)
    if flow:
        columns |= compute_terrain_features(windows, lake_cells, flow.elevation)
        release_memory()
        columns |= compute_drainage_features(lake_cells, flow, ice)
    return columns


def _read_dem_footprint(dem_path: str, lake_grid: Grid) -> GeometryArray:
    """Return the DEM's footprint within catchment distance of the lakes, in their grid's CRS."""
    with Dem(dem_path) as dem:
        footprint = build_features(np.array([dem.grid.footprint]), dem.grid.projection)
    return clip_to_grid(footprint, lake_grid, MAX_CATCHMENT_DISTANCE_M).geometry.to_numpy()


def _build_flow_model(dem_path: str, grid: Grid, progress: Progress) -> FlowModel:
    with Dem(dem_path) as dem, rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES):  # it is read once
        try:
            return FlowModel.from_dem(dem.build_elevation_band(grid), progress)
        except NoDataError:
            raise InputError(
                f"The DEM {dem.name} does not reach the lakes; choose one that does."
            ) from None
