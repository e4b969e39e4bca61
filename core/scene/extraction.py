"""Extracts the JPEG 2000 files of an archived scene for a pass over all of it.

To decode a tile, OpenJPEG seeks through all the tiles before it. In a zip, that adds a quarter
to the time of decoding it.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory, gettempdir

import rasterio.shutil
from rasterio._err import CPLE_BaseError  # it has no public name

from ...common.errors import InputError
from ..raster.blocks import THREAD_COUNT
from ..raster.io import JPEG2000_DRIVER
from .reader import Scene

ARCHIVE_PREFIXES = ("/vsizip/{", "/vsitar/{")


@contextmanager
def extract_scene(scene: Scene) -> Iterator[Scene]:
    """Yield `scene`, with temporary copies of its archived JPEG 2000 files if it has any."""
    archived_paths = [
        raster.path
        for raster in scene.band_indexes
        if raster.path.startswith(ARCHIVE_PREFIXES) and raster.dataset.driver == JPEG2000_DRIVER
    ]
    if not archived_paths:
        yield scene
        return
    with TemporaryDirectory(prefix="tarnmap-") as directory:

        def extract_file(index: int, path: str) -> tuple[str, str]:
            copy_path = Path(directory, str(index), PurePosixPath(path).name)
            copy_path.parent.mkdir()
            try:
                rasterio.shutil.copyfiles(path, copy_path)
            except CPLE_BaseError as error:
                raise InputError(
                    f"{copy_path.name} could not be extracted to {gettempdir()}; free disk space "
                    "there, or if the archive is corrupt, download it again."
                ) from error
            return path, str(copy_path)

        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            paths = dict(pool.map(extract_file, range(len(archived_paths)), archived_paths))
        source, quality = scene.source, scene.source.quality
        bands = {
            name: replace(band, path=paths.get(band.path, band.path))
            for name, band in source.bands.items()
        }
        if quality:
            quality = replace(quality, path=paths.get(quality.path, quality.path))
        with Scene(replace(source, bands=bands, quality=quality), scene.grid) as extracted_scene:
            yield extracted_scene
