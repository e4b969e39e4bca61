"""Snow, ice and bare ground, sampled from a scene at the resolution of the analysis grid."""

from dataclasses import dataclass, replace

import numpy as np
from rasterio.windows import Window

from ..array_types import BoolArray, FloatArray
from ..progress import Progress
from ..raster.blocks import list_blocks, map_blocks
from ..raster.grid import Grid
from ..raster.windows import intersect_windows
from ..scene.indices import compute_index
from ..scene.reader import BandReader, Reflectance, Scene
from .context import compute_analysis_factor

LAND_COVER_BANDS = ("green", "nir", "swir1")  # swir1 is optional
BLOCK_SIZE_CELLS = 256

MIN_ICE_NDSI = 0.5
MIN_ICE_NIR = 0.08
MIN_ICE_NIR_GREEN_RATIO = 0.45
MIN_ICE_GREEN_WITHOUT_SWIR = 0.3
MIN_SNOW_NIR = 0.4  # exposed glacier ice absorbs more NIR than snow does
MIN_SNOW_NIR_GREEN_RATIO = 0.75
MIN_CLOUD_GREEN = 0.45
MAX_CLOUD_NDSI = 0.3


def open_scene_bands(scene: Scene, names: tuple[str, ...], grid: Grid) -> Scene:
    """Open those of the bands `names` that `scene` has on `grid`, from overviews if possible."""
    bands = {name: band for name, band in scene.source.bands.items() if name in names}
    source = replace(scene.source, bands=bands, quality=None)
    return Scene(source, reader=BandReader(source, grid, use_overviews=True))


def detect_cloud(reflectance: Reflectance) -> BoolArray:
    """Detect opaque cloud, which unlike snow does not darken from green to the infrared."""
    green = reflectance["green"]
    if "swir1" not in reflectance:
        return (green > MIN_CLOUD_GREEN) & (reflectance["nir"] >= green)
    return (green > MIN_CLOUD_GREEN) & (compute_index("ndsi", reflectance) < MAX_CLOUD_NDSI)


@dataclass(frozen=True)
class LandCover:
    """The cover of each cell outside the lakes. Arrays are `[row, column]`."""

    is_observed: BoolArray  # false without data, under opaque cloud, and where nothing was read
    is_ice: BoolArray  # snow or exposed ice
    is_snow: BoolArray
    vegetation_index: FloatArray  # (NIR - green) / (NIR + green) of ice-free land, otherwise NaN

    @classmethod
    def from_samples(
        cls, samples: CoverSamples, is_lake: BoolArray, is_needed: BoolArray
    ) -> LandCover:
        """Keep the cells of `is_needed`, so that the result is independent of what was read."""
        is_observed, is_ice, is_snow = samples.masks & is_needed
        is_bare = is_observed & ~is_lake & ~is_ice
        vegetation_index = np.where(is_bare, samples.vegetation_index, np.float32("nan"))
        return cls(is_observed, is_ice & ~is_lake, is_snow & ~is_lake, vegetation_index)


class CoverSamples:
    """The cover at the centre of each cell of `grid`; a cell is unobserved until it is sampled."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.masks = np.zeros((3, grid.height, grid.width), bool)  # as `LandCover` has them
        self.vegetation_index = np.full((grid.height, grid.width), np.nan, np.float32)

    @classmethod
    def from_scene(
        cls, scene: Scene, grid: Grid, is_needed: BoolArray, progress: Progress
    ) -> CoverSamples:
        """Sample `scene` on `grid`, reading only the blocks that have a cell in `is_needed`."""
        scene_window = grid.get_bounding_window(scene.grid.footprint)
        windows = [
            window
            for block in list_blocks(grid, BLOCK_SIZE_CELLS)
            if (window := intersect_windows(block, scene_window))
            and is_needed[window.toslices()].any()
        ]
        samples = cls(grid)
        with open_scene_bands(scene, LAND_COVER_BANDS, grid) as coarse_scene:
            for window, reflectance in map_blocks(coarse_scene.read, windows, progress):
                samples.store(window.toslices(), reflectance)
        return samples

    def store(self, cells: tuple[slice, slice], reflectance: Reflectance) -> None:
        """Classify `cells` by their LAND_COVER_BANDS. Threads may store disjoint cells."""
        self.masks[:, *cells], self.vegetation_index[cells] = _classify_cells(reflectance)


class CoverRecord:
    """The cover of a whole scene, kept from mapping so that classification need not decode it."""

    def __init__(self, scene_grid: Grid) -> None:
        self._factor = compute_analysis_factor(scene_grid, scene_grid.window)
        self._samples = CoverSamples(scene_grid.coarsen(self._factor))

    def record(self, block: Window, reflectance: Reflectance) -> None:
        """Sample `reflectance`, which covers `block`. Thread-safe for disjoint blocks."""
        cells, pixels = [], []
        for start, stop in block.toranges():
            centres = np.arange(self._factor // 2, stop, self._factor)
            cells.append(slice(int(np.searchsorted(centres, start)), len(centres)))
            pixels.append(centres[cells[-1]] - start)
        names = [name for name in LAND_COVER_BANDS if name in reflectance]
        sample = {name: reflectance[name][np.ix_(*pixels)] for name in names}
        self._samples.store((cells[0], cells[1]), sample)

    def resample(self, grid: Grid) -> CoverSamples | None:
        """Return the nearest samples on `grid`, which is aligned with the scene; None if finer."""
        source, samples = self._samples, CoverSamples(grid)
        scale, _, left, _, _, top = (~source.grid.transform @ grid.transform)[:6]
        if round(scale, 6) < 1:
            return None
        cells, source_cells = [], []
        for start, count, size in (
            (top, grid.height, source.grid.height),
            (left, grid.width, source.grid.width),
        ):
            indices = np.floor((start + scale * (np.arange(count) + 0.5)).round(6)).astype(int)
            cells.append(slice(*np.searchsorted(indices, (0, size))))
            source_cells.append(indices[cells[-1]])
        rows, columns = source_cells
        samples.masks[:, *cells] = source.masks.take(rows, 1).take(columns, 2)
        samples.vegetation_index[*cells] = source.vegetation_index.take(rows, 0).take(columns, 1)
        return samples


def _classify_cells(reflectance: Reflectance) -> tuple[BoolArray, FloatArray]:
    """Return the stacked masks of `LandCover`, and the vegetation index."""
    green, nir = reflectance["green"], reflectance["nir"]
    # Snow and ice are dark in SWIR but, unlike water, not in NIR.
    is_ice = (nir > MIN_ICE_NIR) & (nir > MIN_ICE_NIR_GREEN_RATIO * green)
    if "swir1" in reflectance:
        is_ice &= compute_index("ndsi", reflectance) > MIN_ICE_NDSI
    else:
        is_ice &= (green > MIN_ICE_GREEN_WITHOUT_SWIR) & (nir < green)
    has_data = ~np.isnan(sum(reflectance.values()))
    is_snow = is_ice & (nir > MIN_SNOW_NIR) & (nir > MIN_SNOW_NIR_GREEN_RATIO * green)
    masks = np.stack([has_data & ~detect_cloud(reflectance), is_ice, is_snow])
    return masks, -compute_index("ndwi", reflectance)
