"""What classification needs of a scene's pixels, recorded while the scene is mapped."""

from rasterio.windows import Window

from ..array_types import BoolArray
from ..raster.windows import crop_or_pad, pad_window
from ..scene.reader import Scene
from .lake_pixels import WATER_BANDS, LakePixels
from .land_cover import CoverRecord


class Recording:
    """Classification reads from `scene` whatever is not recorded here.

    `has_cover` requires that every block of the scene is recorded.
    """

    def __init__(self, scene: Scene, has_cover: bool = False) -> None:
        self._scene = scene
        self.lake_pixels = LakePixels(scene)
        self.cover = CoverRecord(scene.grid) if has_cover else None

    def record(self, padded_block: Window, is_lake: BoolArray) -> None:
        """Record a block. `is_lake` covers `padded_block`, which has a halo of one pixel."""
        if not (self.cover or is_lake.any()):
            return
        block = pad_window(padded_block, -1)
        reflectance = {
            name: crop_or_pad(values, padded_block, block)
            for name, values in self._scene.read(padded_block, WATER_BANDS).items()
        }
        self.lake_pixels.record(block, reflectance, crop_or_pad(is_lake, padded_block, block))
        if self.cover:
            self.cover.record(block, reflectance)
