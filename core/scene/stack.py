"""Writes a stack: one int16 GeoTIFF of reflectance with named bands."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from rasterio.windows import Window

from ...common.errors import NoDataError
from ..array_types import IntArray
from ..progress import Progress
from ..raster.blocks import list_blocks, map_blocks
from ..raster.grid import Grid
from ..raster.io import create_raster
from .reader import Scene
from .source import BAND_NAMES, NAME_TAG

SCALE = 1e-4
NODATA = -32768
CLOUD_BAND = "cloud"


def list_stack_bands(scene: Scene) -> list[str]:
    """Return the band names of the stack of `scene`, in order."""
    names = [name for name in BAND_NAMES if name in scene.source.bands]
    if scene.source.quality:
        names.append(CLOUD_BAND)
    return names


def read_stack_values(scene: Scene, window: Window, names: Sequence[str]) -> IntArray:
    """Return the bands `names` as int16 `[band, row, column]`, in units of SCALE.

    Pixels without data, and bands that `scene` lacks, are NODATA.
    """
    stack = np.full((len(names), window.height, window.width), NODATA, np.int16)
    with scene.cache_window(window):
        reflectance = scene.read(window, names)
        for band, name in zip(stack, names, strict=True):
            if name == CLOUD_BAND:
                np.copyto(band, scene.read_cloud_mask(window), where=scene.read_valid_mask(window))
            elif name in reflectance:
                band[...] = np.fmax(np.rint(reflectance[name] / SCALE), NODATA)  # replaces NaN
    return stack


def write_stack(
    path: str,
    grid: Grid,
    names: Sequence[str],
    read: Callable[[Window], IntArray],
    tags: Mapping[str, str],
    progress: Progress,
) -> None:
    """Write the `[band, row, column]` blocks from `read`; raise NoDataError if all are NODATA."""
    has_data = False
    with create_raster(path, grid, names, "int16", NODATA) as dataset:
        dataset.scales = [SCALE if name in BAND_NAMES else 1 for name in names]
        dataset.update_tags(**tags)
        for window, values in map_blocks(read, list_blocks(grid), progress):
            has_data = has_data or bool((values[0] != NODATA).any())
            dataset.write(values, window=window)
    if not has_data:
        raise NoDataError(tags[NAME_TAG])


def write_scene_stack(path: str, scene: Scene, progress: Progress) -> None:
    """Write all of `scene` as a stack, with its provenance tags."""
    names = list_stack_bands(scene)
    read = partial(read_stack_values, scene, names=names)
    write_stack(path, scene.grid, names, read, scene.tags, progress)
