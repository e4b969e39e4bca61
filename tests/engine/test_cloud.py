"""The network's cloud output, and its combination with a quality layer."""

import numpy as np
import pytest
import shapely
from factories import make_pixel_box, read_layer, to_digital_numbers, write_raster, write_scene
from scipy import ndimage
from small_scene import simulate_scene

from tarnmap.common.provenance import SceneSpec
from tarnmap.core.raster.windows import pad_window
from tarnmap.core.scene.indices import compute_index
from tarnmap.core.scene.loader import open_scene
from tarnmap.core.scene.source import BAND_NAMES
from tarnmap.core.segmentation.cloud import observe_window
from tarnmap.core.segmentation.segmenters import NdwiSegmenter

SNOW = (0.8, 0.8, 0.78, 0.7, 0.12, 0.1)
CLOUD = (0.6, 0.6, 0.6, 0.63, 0.45, 0.35)
SCL_CLOUD, SCL_VEGETATION = 9, 4


class ConstantCloudSegmenter:
    is_binary = False

    def __init__(self, cloud_probability):
        self.cloud_probability = cloud_probability

    def predict_with_cloud(self, window):
        zeros = np.zeros((window.height, window.width), np.float32)
        return zeros, zeros + self.cloud_probability


@pytest.mark.parametrize(
    ("spectrum", "quality_code", "cloud_probability", "expected"),
    [
        (SNOW, SCL_CLOUD, 0.01, False),
        (SNOW, SCL_CLOUD, 0.3, True),
        (CLOUD, SCL_CLOUD, 0.01, True),
        (CLOUD, SCL_VEGETATION, 0.7, False),
        (CLOUD, SCL_VEGETATION, 0.99, True),
        (CLOUD, None, 0.7, True),
        (CLOUD, None, 0.3, False),
    ],
)
def test_cloud_mask_combines_network_and_quality_layer(
    tmp_path, spectrum, quality_code, cloud_probability, expected
):
    reflectance = simulate_scene(size=96).reflectance
    reflectance[:, :20, :20] = np.reshape(spectrum, (6, 1, 1))
    values, names = to_digital_numbers(reflectance), BAND_NAMES
    if quality_code:
        values = np.concatenate([values, np.full((1, 96, 96), quality_code, "uint16")])
        names = (*names, "SCL")
    path = write_raster(tmp_path / "scene.tif", values, names)
    with open_scene(SceneSpec(str(path))) as scene:
        segmenter = ConstantCloudSegmenter(cloud_probability)
        assert observe_window(scene, segmenter, scene.grid.window).cloud_mask[10, 10] == expected


def test_cloud_is_unseen_without_a_quality_layer(run_cli, tmp_path):
    reflectance = simulate_scene(size=240).reflectance
    rows, columns = np.indices((240, 240))
    opacity = np.clip((60 - np.hypot(rows - 100, columns - 115)) / 12, 0, 1)
    texture = 1 + ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(240, 240)), 4)
    reflectance += opacity * (np.reshape(CLOUD, (6, 1, 1)) * texture - reflectance)
    run_cli("map", write_scene(tmp_path / "cloudy.tif", reflectance), "--no-types", "-o", "o.gpkg")
    unseen = shapely.union_all(read_layer("o.gpkg", "unseen")["geometry"])
    assert unseen.contains(make_pixel_box(90, 75, 140, 125))
    assert unseen.area < 100 * 1.5 * (opacity > 0).sum()


def test_cloud_free_scene_has_no_unseen_area(run_cli, scene_paths):
    run_cli("map", scene_paths["image"], "--no-types", "-o", "o.gpkg")
    unseen_area = shapely.area(read_layer("o.gpkg", "unseen")["geometry"]).sum()
    assert unseen_area < 0.01 * read_layer("o.gpkg", "footprint")["geometry"][0].area


def test_ndwi_gives_mask_and_cloud_without_a_second_read(tmp_path, monkeypatch):
    reflectance = simulate_scene(size=96).reflectance
    reflectance[:, :20, :20] = np.reshape(CLOUD, (6, 1, 1))
    quality = np.full((1, 96, 96), SCL_VEGETATION, "uint16")
    quality[:, :20, :20] = SCL_CLOUD
    values = np.concatenate([to_digital_numbers(reflectance), quality])
    values[:, -5:] = 0
    path = write_raster(tmp_path / "scene.tif", values, (*BAND_NAMES, "SCL"))
    with open_scene(SceneSpec(str(path))) as scene:
        window = pad_window(scene.grid.window, 1)
        ndwi = compute_index("ndwi", scene.read(window))
        segmenter = NdwiSegmenter(scene)
        monkeypatch.setattr(scene, "read", lambda *_: pytest.fail("the scene was read again"))
        observation = observe_window(scene, segmenter, window)
    # The margin counts a value that rounding has put just below the threshold as water.
    expected = np.heaviside(ndwi - segmenter.threshold + 1e-7, 1)
    np.testing.assert_array_equal(observation.probability, expected)
    np.testing.assert_array_equal(observation.cloud_mask, np.pad(quality[0] == SCL_CLOUD, 1))
