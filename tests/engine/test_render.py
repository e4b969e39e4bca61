"""Chips of a JPEG 2000 scene are read at full resolution, and large images at a reduced level."""

import numpy as np
import pytest
import rasterio.shutil
from factories import write_raster
from rasterio.windows import Window

from tarnmap.common.provenance import SceneSpec
from tarnmap.core.runtime.runner import engine_context
from tarnmap.core.scene.loader import open_scene
from tarnmap.core.visualization import render

SCENE_SIZE = 640
BAND_CODES = ("B02", "B03", "B04", "B08")


@pytest.fixture(scope="module")
def scene(scene_paths, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bands")
    with rasterio.open(scene_paths["image"]) as dataset:
        values = np.tile(dataset.read()[:4], (4, 4))[:, :SCENE_SIZE, :SCENE_SIZE]
    options = {"quality": 100, "reversible": True, "blockxsize": 256, "blockysize": 256}
    for code, band in zip(BAND_CODES, values, strict=True):
        source = write_raster(tmp_path_factory.mktemp("source") / "band.tif", band)
        rasterio.shutil.copy(source, directory / f"{code}.jp2", "JP2OpenJPEG", **options)
    with engine_context(), open_scene(SceneSpec(str(directory))) as opened_scene:
        yield opened_scene


@pytest.mark.parametrize("offset", [-20, 230, 620, 700])
def test_chip_equals_direct_read(scene, offset):
    window = Window(offset, offset, 50, 50)
    reflectance, step = render.read_scene_overview(scene, window, 160)
    assert step == 1
    for name, expected in scene.read(window).items():
        np.testing.assert_array_equal(reflectance[name], expected)


def test_large_window_is_read_from_a_reduced_level(scene, monkeypatch):
    expected, _ = render.read_scene_overview(scene, scene.grid.window, 320)
    monkeypatch.setattr(render, "MAX_FULL_DECODE_SIZE", 100)
    monkeypatch.setattr(scene, "read", lambda *_: pytest.fail("full resolution was read"))
    reflectance, step = render.read_scene_overview(scene, scene.grid.window, 320)
    assert step == 2
    # Beside snow, the wavelet's ringing clips a few dark pixels to 0, which is no data.
    is_valid = ~np.isnan(reflectance["nir"])
    assert is_valid.mean() > 0.999
    assert np.corrcoef(reflectance["nir"][is_valid], expected["nir"][is_valid])[0, 1] > 0.98
