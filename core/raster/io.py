"""Reads raster files on any grid, and writes tiled GeoTIFFs block by block."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import rasterio
from pyproj.exceptions import ProjError
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from ...common.errors import InputError, LimitError, NoDataError
from ...common.paths import get_display_name, is_local_path
from ...common.schema import MASK_UNKNOWN
from ..array_types import FloatArray
from ..progress import Progress
from .blocks import THREAD_COUNT, LazyBand, list_blocks, map_blocks
from .grid import Grid
from .remote import (
    ATTEMPT_COUNT,
    build_network_error,
    invalidate_cache,
    is_remote_path,
    open_url,
)
from .windows import crop_or_pad, intersect_windows

MAX_RASTER_PIXELS = 5_000_000_000  # about forty Sentinel-2 tiles
RECENT_READ_COUNT = 32
JPEG2000_DRIVER = "JP2OpenJPEG"


def open_dataset(path: str) -> DatasetReader:
    """Open a file, URL or VRT XML text; raise InputError if GDAL cannot."""
    if is_remote_path(path):
        return open_url(path)
    if is_local_path(path) and not Path(path).exists():
        raise InputError(f"{path} does not exist; check the path.")
    try:
        with rasterio.Env(GDAL_NUM_THREADS=THREAD_COUNT):  # a GeoTIFF keeps it for its decoding
            return rasterio.open(path)
    except RasterioError as error:
        raise InputError(
            f"{get_display_name(path)} is not a raster that GDAL can read, or is corrupt; "
            "choose another file or download it again."
        ) from error


class Raster:
    """An open raster file with thread-safe reads, on its native grid or warped to another."""

    def __init__(self, path: str) -> None:
        self.name = get_display_name(path)
        self.path = path
        self.dataset = self._view = open_dataset(path)
        self._open_datasets = [self.dataset]  # a replaced one stays open for other threads
        self._warp_options: dict[str, Any] = {}
        self._overview_level: int | None = None
        self._lock = threading.Lock()
        self._recent_reads: deque[tuple[Window, Sequence[int]]] = deque(maxlen=RECENT_READ_COUNT)
        # Set by `streaming.open_stream`.
        self.stream_reader: Callable[[Window, Sequence[int]], FloatArray] | None = None
        try:
            self.grid = self.native_grid = self._read_grid()
        except InputError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file, after any read in progress."""
        with self._lock:
            for dataset in reversed(self._open_datasets):
                dataset.close()

    @property
    def is_mask(self) -> bool:
        """Whether the first band holds unscaled integers rather than continuous values."""
        return np.issubdtype(self.dataset.dtypes[0], np.integer) and self.dataset.scales[0] == 1

    def _read_grid(self) -> Grid:
        dataset = self.dataset
        if not dataset.count:
            raise InputError(f"{self.name} is a container of rasters; choose one of its layers.")
        if not dataset.crs or dataset.transform.is_identity:
            raise InputError(
                f"{self.name} has no CRS or no geotransform; set them with Raster ▸ Projections ▸ "
                "Assign Projection, or export it again with its georeferencing."
            )
        if dataset.width * dataset.height > MAX_RASTER_PIXELS:
            raise LimitError(
                f"{self.name} has more than {MAX_RASTER_PIXELS:,} pixels; split it into tiles."
            )
        grid = Grid(dataset.crs, dataset.transform, dataset.width, dataset.height)
        try:
            is_valid = grid.resolution_m > 0
        except ProjError:
            is_valid = False
        if not is_valid:
            raise InputError(
                f"The coordinates of {self.name} cannot be converted from its CRS to longitude "
                "and latitude; assign the correct CRS."
            )
        return grid

    def warp_to(
        self, grid: Grid, resampling: Resampling = Resampling.nearest, nodata: float | None = None
    ) -> Self:
        """Make subsequent reads use `grid`. `nodata` applies if the file declares none."""
        self.grid = grid
        if grid != self.native_grid:
            declared_nodata = self.dataset.nodata
            self._warp_options = {
                "crs": grid.crs,
                "transform": grid.transform,
                "width": grid.width,
                "height": grid.height,
                "resampling": resampling,
                "src_nodata": nodata if declared_nodata is None else declared_nodata,
                "nodata": np.nan,
                "dtype": "float32",
                "UNIFIED_SRC_NODATA": "YES",
            }
            self._create_view()
        return self

    def select_overview(self, grid: Grid) -> Self:
        """Replace `dataset` by its coarsest overview or JPEG 2000 level that resolves `grid`."""
        max_factor = round(grid.resolution_m / self.native_grid.resolution_m, 1)
        factors = self.dataset.overviews(1)
        levels = [level for level, factor in enumerate(factors) if factor <= max_factor]
        if levels:
            self._overview_level = max(levels, key=factors.__getitem__)
            self._replace_dataset(self.dataset)
            self.grid = self.native_grid = self._read_grid()
        return self

    def _replace_dataset(self, dataset: DatasetReader) -> None:
        """Read from the open, full-resolution `dataset`, or from its selected overview."""
        self._open_datasets.append(dataset)
        if self._overview_level is not None:  # a WarpedVRT does not select overviews itself
            try:
                with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=is_remote_path(self.path)):
                    dataset = rasterio.open(dataset.name, overview_level=self._overview_level)
            except RasterioError:  # not chained, because the cause may contain a signed URL
                raise InputError(f"The overviews of {self.name} cannot be read; retry.") from None
            self._open_datasets.append(dataset)
        self.dataset = dataset
        self._create_view()

    def _create_view(self) -> None:
        self._view = self.dataset
        if self._warp_options:
            self._view = WarpedVRT(self.dataset, **self._warp_options)
            self._open_datasets.append(self._view)

    def read(self, window: Window, indexes: Sequence[int] = (1,)) -> FloatArray:
        """Return the unscaled values `[band, row, column]` of the 1-based band `indexes`.

        Pixels outside the file or under its mask band are NaN. The caller handles the declared
        nodata value, because 0 can be a valid pixel in imagery.
        """
        intersection = intersect_windows(window, self.grid.window)
        if not intersection:
            return np.full((len(indexes), window.height, window.width), np.nan, np.float32)
        if stream_reader := self.stream_reader:
            return crop_or_pad(stream_reader(intersection, indexes), intersection, window)
        with self._lock:
            values = self._read_with_retries(intersection, indexes)
            self._recent_reads.append((intersection, indexes))
        return crop_or_pad(values, intersection, window)

    def read_native(self, window: Window, indexes: Sequence[int]) -> np.ndarray:
        """Return `[band, row, column]` of a window of `native_grid`, as float32 or smaller."""
        with self._lock:
            return self._read_with_retries(window, indexes, is_native=True)

    def pop_recent_reads(self) -> list[tuple[Window, Sequence[int]]]:
        """Return and clear the arguments of the last reads outside a stream."""
        with self._lock:
            reads = list(self._recent_reads)
            self._recent_reads.clear()
        return reads

    def _read_with_retries(
        self, window: Window, indexes: Sequence[int], is_native: bool = False
    ) -> np.ndarray:
        """Read `window`. After a failure, open a remote file again, which renews its signature."""
        attempts_left = ATTEMPT_COUNT
        while True:
            try:
                if is_native:
                    dtype = self.dataset.dtypes[0]
                    dtype = dtype if dtype in ("uint8", "uint16", "int16") else "float32"
                    return self.dataset.read(list(indexes), window=window, out_dtype=dtype)
                values = self._view.read(list(indexes), window=window, out_dtype="float32")
                if MaskFlags.per_dataset in self._view.mask_flag_enums[indexes[0] - 1]:
                    values[:, self._view.read_masks(indexes[0], window=window) == 0] = np.nan
                return values
            except RasterioError as error:
                # No exception is chained, because the cause may contain a signed URL.
                paths = [self.path] if is_remote_path(self.path) else self.dataset.files
                remote_paths = list(filter(is_remote_path, paths))  # a VRT may have several
                if not remote_paths:
                    raise InputError(
                        f"{self.name} is truncated or corrupt; download or export it again."
                    ) from None
                for path in remote_paths:
                    invalidate_cache(path)
                attempts_left -= 1
                if not attempts_left:
                    raise build_network_error(self.path, error) from None
            self._replace_dataset(open_dataset(self.path))

    def get_band(self, index: int = 1) -> LazyBand:
        """Return band `index` with its scale and offset applied; nodata and infinity are NaN."""
        nodata = self.dataset.nodatavals[index - 1]
        scale, offset = self.dataset.scales[index - 1], self.dataset.offsets[index - 1]

        def read(window: Window) -> FloatArray:
            values = self.read(window, [index])[0]
            if nodata is not None:
                mask_nodata(values, nodata)
            values[np.isinf(values)] = np.nan
            return values if (scale, offset) == (1, 0) else values * scale + offset

        return LazyBand(self.grid, read)


def mask_nodata(values: FloatArray, nodata: float) -> None:
    """Set the float32 `values` that equal `nodata` to NaN, in place."""
    with np.errstate(over="ignore"):  # a float64 nodata value may exceed the float32 range
        values[values == np.float32(nodata)] = np.nan


@contextmanager
def open_mask(path: str, grid: Grid | None = None) -> Iterator[LazyBand]:
    """Open a single-band mask, on `grid` if given: 1 is lake, 0 land and NaN unknown.

    255 is unknown, whether or not it is declared as nodata; other positive values are lake. The
    declared nodata value is unknown too, except 0, which only makes land transparent in a viewer.
    """
    with Raster(path) as raster:
        if raster.dataset.count > 1:
            raise InputError(f"{raster.name} has several bands; choose a mask of 0 and 1.")
        nodata = raster.dataset.nodata
        band = raster.warp_to(grid or raster.grid).get_band()

        def read(window: Window) -> FloatArray:
            values = band.read(window)
            if nodata == 0:
                values = np.nan_to_num(values)
            mask_nodata(values, MASK_UNKNOWN)
            return np.sign(values.clip(0))

        yield LazyBand(band.grid, read)


@contextmanager
def create_raster(
    path: str, grid: Grid, band_names: Sequence[str], dtype: str, nodata: float
) -> Iterator[DatasetWriter]:
    """Create a tiled, compressed GeoTIFF, and verify on exit that it can be read back."""
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        crs=grid.crs,
        transform=grid.transform,
        width=grid.width,
        height=grid.height,
        count=len(band_names),
        dtype=dtype,
        nodata=nodata,
        tiled=True,
        interleave="band",
        compress="deflate",
        zlevel=1,
        predictor=3 if dtype == "float32" else 2,
        bigtiff="if_safer",
        num_threads=THREAD_COUNT,
    ) as dataset:
        dataset.descriptions = tuple(band_names)
        yield dataset
    # GDAL's buffered writes raise no error on a full disk; only reading back detects it.
    with rasterio.open(path, num_threads=THREAD_COUNT) as dataset:
        for window in list_blocks(grid):
            dataset.read(window=window)


def write_band(
    path: str,
    band: LazyBand,
    name: str,
    progress: Progress,
    *,
    as_mask: bool = False,
    tags: Mapping[str, str] | None = None,
) -> None:
    """Write `band` as float32 with nodata NaN, or with `as_mask` as uint8 with nodata 255.

    Raise NoDataError if every pixel is NaN.
    """
    dtype, nodata = ("uint8", MASK_UNKNOWN) if as_mask else ("float32", np.nan)
    has_data = False
    with create_raster(path, band.grid, [name], dtype, nodata) as dataset:
        dataset.update_tags(**(tags or {}))
        for window, values in map_blocks(band.read, list_blocks(band.grid), progress):
            is_missing = np.isnan(values)
            has_data = has_data or not is_missing.all()
            dataset.write(np.where(is_missing, nodata, values).astype(dtype), 1, window=window)
    if not has_data:
        raise NoDataError("The input")
