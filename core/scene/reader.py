"""Reads a scene's bands on one grid, as digital numbers or as reflectance."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

import numpy as np
from rasterio.windows import Window

from ...common.sensors import FULL_16_BIT
from ..array_types import BoolArray, FloatArray, IntArray
from ..raster.grid import Grid
from ..raster.io import Raster, mask_nodata
from ..raster.windows import crop_or_pad, intersect_windows
from .quality import CLEAR, CLOUD_MASK_BANDS, compute_cloud_mask
from .source import BAND_NAMES, DATE_TAG, NAME_TAG, NOTES_TAG, SENSOR_TAG, Scaling, SceneSource

type Reflectance = dict[str, FloatArray]  # band name: [row, column], with NaN for no data
type DigitalNumbers = dict[str, FloatArray]  # the same, before scaling

MAIN_BANDS = ("blue", "green", "red", "nir")
VALID_REFLECTANCE_RANGE = (-0.25, 3.2)  # values outside it are undeclared fill values
MIN_TOA_BLUE = 0.01  # lower top-of-atmosphere values are compression noise in the nodata collar
MAX_OFFSET_FOR_ZERO_NODATA = -0.01  # with a lower offset, a digital number of 0 cannot be valid
UINT16_FILL = 65_535
MAX_NEGATIVE_FILL = -9999


class BandReader:
    """The open files of a scene, warped to `grid` or else to the grid of the reference band.

    Coarser bands are resampled by nearest neighbour, which preserves the provider's values.
    With `use_overviews`, a coarse `grid` is read from overviews, whose values are averages; the
    codes of a quality layer are not.
    """

    def __init__(
        self, source: SceneSource, grid: Grid | None = None, *, use_overviews: bool = False
    ) -> None:
        self.source = source
        paths = {band.path for band in source.bands.values()}
        if source.quality:
            paths.add(source.quality.path)
        with ExitStack() as stack:
            self.rasters = {path: stack.enter_context(Raster(path)) for path in sorted(paths)}
            self.grid = grid or self.rasters[source.reference_band.path].grid
            for path, raster in self.rasters.items():
                if use_overviews and not (source.quality and source.quality.path == path):
                    raster.select_overview(self.grid)
                raster.warp_to(self.grid)
            self._exit_stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close all files."""
        self._exit_stack.close()

    def read(
        self, window: Window, names: Iterable[str], *, is_maximum_valid: bool = False
    ) -> DigitalNumbers:
        """Return those of the bands `names` that the scene has, with NaN for fill values.

        A 0 in only some of the main bands is a valid dark pixel, even if 0 is declared nodata.
        With `is_maximum_valid`, 65535 in all main bands is saturated snow and not fill.
        """
        bands = self.source.bands
        names_by_path = defaultdict(list)
        for name in dict.fromkeys(names):
            if name in bands:
                names_by_path[bands[name].path].append(name)
        digital_numbers = {}
        for path, file_band_names in names_by_path.items():
            raster = self.rasters[path]
            arrays = raster.read(window, [bands[name].index for name in file_band_names])
            for name, values in zip(file_band_names, arrays, strict=True):
                nodata = raster.dataset.nodatavals[bands[name].index - 1]
                if nodata:
                    mask_nodata(values, nodata)
                elif nodata == 0 and name in MAIN_BANDS and raster.grid != raster.native_grid:
                    np.nan_to_num(values, copy=False)  # warping converted every 0 to NaN
                digital_numbers[name] = values
        _mask_fill_values(digital_numbers, is_maximum_valid)
        return digital_numbers


def _mask_fill_values(digital_numbers: DigitalNumbers, is_maximum_valid: bool) -> None:
    """Set every band to NaN where all main bands hold the same common fill value."""
    main_bands = [digital_numbers[name] for name in MAIN_BANDS if name in digital_numbers]
    first, *others = main_bands or digital_numbers.values()
    is_fill = (first == 0) | (first <= MAX_NEGATIVE_FILL)
    if not is_maximum_valid:
        is_fill |= first == UINT16_FILL
    if not is_fill.any():
        return
    for values in others:
        is_fill &= values == first
    for values in digital_numbers.values():
        values[is_fill] = np.nan


class _WindowCache(threading.local):
    window: Window | None = None
    reflectance: Reflectance | None = None


class Scene:
    """An open scene that returns reflectance; several threads can read it.

    Every band of `source` needs a scaling; see `scaling.resolve_scaling`. The files are opened on
    `grid`, unless `reader` already has them open.
    """

    def __init__(
        self, source: SceneSource, grid: Grid | None = None, *, reader: BandReader | None = None
    ) -> None:
        self._scalings: dict[str, Scaling] = {}
        for name, band in source.bands.items():
            if band.scaling is None:
                raise ValueError(f"Band {name} of `source` has no scaling; call resolve_scaling.")
            self._scalings[name] = band.scaling
        self.source = source
        self._reader = reader or BandReader(source, grid)
        self.grid = self._reader.grid
        self._cache = _WindowCache()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    @property
    def tags(self) -> dict[str, str]:
        """The provenance tags of a raster that is derived from this scene."""
        tags = {NAME_TAG: self.source.name, NOTES_TAG: " ".join(self.source.notes)}
        if self.source.acquired:
            tags[DATE_TAG] = self.source.acquired.isoformat()
        if self.source.sensor:
            tags[SENSOR_TAG] = self.source.sensor
        return tags

    @property
    def band_indexes(self) -> dict[Raster, list[int]]:
        """The open files, each with the 1-based indexes of its bands and quality layer."""
        indexes = defaultdict(list)
        for layer in (*self.source.bands.values(), self.source.quality):
            if layer:
                indexes[self._reader.rasters[layer.path]].append(layer.index)
        return indexes

    def require_bands(self, names: Iterable[str], purpose: str) -> None:
        """Raise InputError if any of `names` is missing; `purpose` names what needs them."""
        self.source.require_bands(names, purpose)

    def read(self, window: Window, names: Iterable[str] | None = None) -> Reflectance:
        """Return those of the bands `names` (default: all) that the scene has.

        A pixel without data in any of MAIN_BANDS is NaN in every band, whichever are requested.
        """
        bands = self.source.bands
        names = [name for name in (bands if names is None else names) if name in bands]
        cache = self._cache
        if cache.window == window and cache.reflectance and cache.reflectance.keys() >= set(names):
            reflectance = cache.reflectance
        elif cache.window and intersect_windows(window, cache.window) == cache.window:
            cloud_mask_bands = CLOUD_MASK_BANDS if self.source.quality else ()
            reflectance = self._read_reflectance(window, [*names, *cloud_mask_bands])
            cache.reflectance = {
                name: crop_or_pad(values, window, cache.window)
                for name, values in reflectance.items()
            }
        else:
            reflectance = self._read_reflectance(window, names)
        return {name: reflectance[name] for name in names}

    def read_valid_mask(self, window: Window) -> BoolArray:
        """Return `[row, column]`, True where the scene has data."""
        name = next(name for name in BAND_NAMES if name in self.source.bands)
        return ~np.isnan(self.read(window, [name])[name])

    def read_cloud_mask(self, window: Window) -> IntArray:
        """Return `[row, column]` of CLEAR, CLOUD or SHADOW; all CLEAR without a quality layer."""
        quality = self.source.quality
        if not quality:
            return np.full((window.height, window.width), CLEAR, np.uint8)
        codes = self._reader.rasters[quality.path].read(window, [quality.index])[0]
        return compute_cloud_mask(codes, quality.scheme, self.read(window, CLOUD_MASK_BANDS))

    @contextmanager
    def cache_window(self, window: Window) -> Iterator[None]:
        """Let this thread's reads of `window` reuse an earlier read that contains it.

        That read also loads the bands for `read_cloud_mask`, so no pixel is read twice. Arrays
        that are returned within the context may be shared and must not be modified.
        """
        cache = self._cache
        if cache.window == window:
            yield
            return
        previous_state = cache.window, cache.reflectance
        cache.window, cache.reflectance = window, None
        try:
            yield
        finally:
            cache.window, cache.reflectance = previous_state

    def _read_reflectance(self, window: Window, names: Iterable[str]) -> Reflectance:
        """Return `names` and the main bands, which determine where the scene has data."""
        scale = next(iter(self._scalings.values())).scale
        is_stretched = math.isclose(scale, FULL_16_BIT.scale, rel_tol=1e-4)
        bands = self._reader.read(window, [*MAIN_BANDS, *names], is_maximum_valid=is_stretched)
        is_missing = np.zeros((window.height, window.width), bool)
        for name, values in bands.items():
            is_invalid = self._scale_in_place(name, values)
            if not is_invalid.any():
                continue
            if name in MAIN_BANDS:
                is_missing |= is_invalid
            else:
                values[is_invalid] = np.nan
        if is_missing.any():
            for values in bands.values():
                values[is_missing] = np.nan
        return bands

    def _scale_in_place(self, name: str, values: FloatArray) -> BoolArray | np.bool_:
        """Convert digital numbers to reflectance; return the invalid pixels, or scalar False."""
        scaling = self._scalings[name]
        minimum, maximum = VALID_REFLECTANCE_RANGE
        if name == "blue" and self.source.top_of_atmosphere:
            minimum = MIN_TOA_BLUE
        is_zero_fill = self.source.zero_is_nodata or scaling.offset < MAX_OFFSET_FOR_ZERO_NODATA
        is_invalid = values == 0 if is_zero_fill else np.False_
        with np.errstate(over="ignore"):
            values *= scaling.scale
        if scaling.offset:
            values += scaling.offset
        # Most blocks are entirely valid and skip the per-pixel test. NaN fails both tests.
        if not minimum <= values.min() <= values.max() <= maximum:
            is_invalid = is_invalid | ~((values >= minimum) & (values <= maximum))
        return is_invalid
