"""Computes the median composite of many scenes, in memory that is independent of their count."""

import logging
import tempfile
from collections.abc import Sequence
from io import BufferedRandom
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rasterio.windows import Window

from ...common.errors import InputError, LimitError, NoDataError
from ..array_types import GeometryArray, IntArray
from ..geodesy import reproject
from ..progress import Progress
from ..raster.grid import Grid
from ..raster.io import MAX_RASTER_PIXELS
from ..raster.windows import intersect_windows
from ..vector.aoi import clip_to_grid
from .quality import CLEAR, CLOUD, SHADOW
from .reader import MAIN_BANDS, BandReader, Scene
from .resolver import resolve_reflectance
from .source import (
    BAND_NAMES,
    DATE_TAG,
    NAME_TAG,
    NOTES_TAG,
    REQUIRED_BANDS,
    SENSOR_TAG,
    SceneSource,
)
from .stack import CLOUD_BAND, NODATA, read_stack_values, write_stack

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

log = logging.getLogger(__name__)

CLEAR_COUNT_BAND = "clear_looks"
MAX_STRIP_VALUE_COUNT = 1_000_000
EXCLUDED_VALUE = np.iinfo(np.int16).max  # sorts after every valid value


def write_composite(
    path: str,
    sources: Sequence[SceneSource],
    extent: GeoDataFrame | None,
    progress: Progress,
    *,
    scale: float | None = None,
    offset: float | None = None,
) -> tuple[Grid, int]:
    """Write the median of `sources` within `extent`; return its grid and the count of scenes used.

    The scaling of `sources` need not be resolved; `scale` and `offset` override it in all of them.
    Scenes without data in `extent` are skipped.
    """
    sources, scene_grids = _resolve_sources(
        sources, extent, scale, offset, progress.subrange(0, 0.1)
    )
    grid, footprints = _build_composite_grid(scene_grids, extent)
    # A pixel that lacks one of the main bands is nodata, so all scenes must have those.
    names = [
        name
        for name in BAND_NAMES
        if (all if name in MAIN_BANDS else any)(name in source.bands for source in sources)
    ]
    names.append(CLOUD_BAND)
    write_progress = progress.subrange(0.1, 1)
    last_fraction = 0.0

    def report_progress(fraction: float) -> None:
        nonlocal last_fraction
        last_fraction = fraction
        write_progress.report(fraction)

    def compute_block(window: Window) -> IntArray:
        block_footprint = grid.subgrid(window).footprint
        block_sources = [
            source
            for source, footprint in zip(sources, footprints, strict=True)
            if footprint.intersects(block_footprint)
        ]
        # Spool next to the output, because the system's temporary directory may be in memory.
        with tempfile.TemporaryFile(dir=Path(path).parent) as spool:
            for source in block_sources:
                write_progress.report(last_fraction)  # allows cancellation between scenes
                with Scene(source, grid) as scene:
                    values = read_stack_values(scene, window, names)
                spool.write(values.transpose(1, 0, 2).tobytes())
            shape = (len(block_sources), window.height, len(names), window.width)
            return _compute_spooled_median(spool, shape)

    output_names = [*names, CLEAR_COUNT_BAND]
    tags = _build_tags(sources)
    write_stack(path, grid, output_names, compute_block, tags, Progress(report_progress))
    return grid, len(sources)


def _resolve_sources(
    sources: Sequence[SceneSource],
    extent: GeoDataFrame | None,
    scale: float | None,
    offset: float | None,
    progress: Progress,
) -> tuple[list[SceneSource], list[Grid]]:
    """Return the resolved sources that have data in `extent`, and their grids cropped to it."""
    resolved_sources, grids = [], []
    for source in progress.track(sources, len(sources)):
        with BandReader(source) as reader:
            source.require_bands(REQUIRED_BANDS, "a composite")
            try:
                window = _crop_to_extent(reader.grid, extent, source.name)
                resolved_sources.append(resolve_reflectance(reader, scale, offset, window))
            except NoDataError:
                log.warning("%s has no data in the extent and is skipped.", source.name)
                continue
            grids.append(reader.grid.subgrid(window))
    if not resolved_sources:
        raise InputError("No scene has data in this extent; choose another extent or scenes.")
    return resolved_sources, grids


def _crop_to_extent(grid: Grid, extent: GeoDataFrame | None, name: str) -> Window:
    """Return the window of `grid` that covers `extent`; raise NoDataError if there is none."""
    if extent is None:
        return grid.window
    polygons = clip_to_grid(extent, grid).geometry.to_numpy()
    if len(polygons):
        window = intersect_windows(grid.get_bounding_window(polygons), grid.window)
        if window:
            return window
    raise NoDataError(name)


def _build_composite_grid(
    grids: Sequence[Grid], extent: GeoDataFrame | None
) -> tuple[Grid, GeometryArray]:
    """Return the finest of `grids`, extended over all of them, and their footprints in its CRS."""
    finest = min(grids, key=lambda grid: round(grid.resolution_m))
    footprints = np.array(
        [reproject(grid.footprint, grid.projection, finest.projection) for grid in grids]
    )
    grid = finest.subgrid(finest.get_bounding_window(footprints))
    grid = grid.subgrid(_crop_to_extent(grid, extent, "The composite"))
    if grid.width * grid.height > MAX_RASTER_PIXELS:
        raise LimitError("The scenes are too far apart for one composite; give an extent.")
    return grid, footprints


def _compute_spooled_median(spool: BufferedRandom, shape: tuple[int, int, int, int]) -> IntArray:
    """Reduce the int16 `[scene, row, band, column]` in `spool`, one strip of rows at a time."""
    scene_count, height, band_count, width = shape
    result = np.full((band_count + 1, height, width), NODATA, np.int16)
    if not scene_count:
        return result
    strip_height = max(MAX_STRIP_VALUE_COUNT // (scene_count * band_count * width), 1)
    row_byte_count = band_count * width * result.itemsize
    for top in range(0, height, strip_height):
        row_count = min(strip_height, height - top)
        strip = np.empty((scene_count, row_count, band_count, width), np.int16)
        for scene_index, scene_rows in enumerate(strip):
            spool.seek((scene_index * height + top) * row_byte_count)
            spool.readinto(scene_rows)
        result[:, top : top + row_count] = compute_best_median(strip.transpose(0, 2, 1, 3))
    return result


def compute_best_median(observations: IntArray) -> IntArray:
    """Return each pixel's median over its clear observations, else shadowed, else cloudy ones.

    `observations` is `[observation, band, row, column]`, with the cloud mask as the last band.
    The result is `[band, row, column]`: the medians, the cloud-mask class that was used and the
    count of clear observations. Missing values are NODATA in both.
    """
    bands, cloud_mask = observations[:, :-1], observations[:, -1]
    classes = [CLEAR, SHADOW, CLOUD]
    best_class = np.select([(cloud_mask == code).any(axis=0) for code in classes], classes, NODATA)
    is_selected = (cloud_mask == best_class.astype(np.int16))[:, None] & (bands != NODATA)
    counts = is_selected.sum(axis=0, dtype=np.int32)
    candidates = np.where(is_selected, bands, EXCLUDED_VALUE).reshape(len(bands), -1)
    sorted_values = candidates.T.copy()
    sorted_values.sort()
    offsets = np.arange(0, sorted_values.size, len(bands)).reshape(counts.shape)
    lower = sorted_values.take(offsets + np.maximum(counts - 1, 0) // 2)
    upper = sorted_values.take(offsets + counts // 2)
    medians = np.where(counts, np.rint(np.add(lower, upper, dtype=np.float32) / 2), NODATA)
    clear_counts = (cloud_mask == CLEAR).sum(axis=0, dtype=np.int32)
    return np.concatenate([medians, [best_class, clear_counts]], dtype=np.int16, casting="unsafe")


def _build_tags(sources: Sequence[SceneSource]) -> dict[str, str]:
    name = sources[0].name if len(sources) == 1 else f"Median of {len(sources)} scenes"
    notes = " ".join(note for source in sources for note in source.notes)
    tags = {NAME_TAG: name, NOTES_TAG: notes}
    if len(sensors := {source.sensor for source in sources}) == 1 and (sensor := sensors.pop()):
        tags[SENSOR_TAG] = sensor
    dates = sorted(source.acquired for source in sources if source.acquired)
    if dates:
        tags[DATE_TAG] = dates[len(dates) // 2].isoformat()
        if dates[0] != dates[-1]:
            tags[NAME_TAG] += f", {dates[0]} to {dates[-1]}"
    return tags
