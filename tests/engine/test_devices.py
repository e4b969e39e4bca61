"""GPU fallbacks, on real onnxruntime sessions that use the CPU where there is no GPU; tiling."""

import numpy as np
import pytest
from rasterio.windows import Window
from small_scene import simulate_scene

from tarnmap.common.provenance import SceneSpec
from tarnmap.core.scene.loader import open_scene
from tarnmap.core.segmentation.devices import GpuDevice
from tarnmap.core.segmentation.inputs import build_input_tensor
from tarnmap.core.segmentation.model import load_model
from tarnmap.core.segmentation.model_spec import resolve_model_path
from tarnmap.core.segmentation.segmenters import OnnxSegmenter
from tarnmap.core.segmentation.tiling import SlidingWindowPredictor, predict_array


class MemoryLimitedGpu(GpuDevice):
    max_batch_size = 2
    error_message = "Failed to allocate memory for requested buffer of size 1073741824"

    def _run_with_io_binding(self, feed):
        if len(feed["inputs"]) > self.max_batch_size:
            raise RuntimeError(self.error_message)
        return super()._run_with_io_binding(feed)


@pytest.fixture(scope="module")
def batch():
    bands = simulate_scene(size=160, lake_count=2).reflectance[:5]
    image = np.concatenate([bands, np.full((1, 160, 160), 5)], dtype=np.float32)
    return np.stack([np.roll(image, 9 * shift, axis=2) for shift in range(5)])


@pytest.fixture
def gpu():
    return MemoryLimitedGpu(resolve_model_path("unet").read_bytes())


@pytest.mark.parametrize("max_batch_size", [2, 0])
def test_out_of_memory_splits_batch_with_same_output(gpu, batch, max_batch_size):
    gpu.max_batch_size = max_batch_size
    expected = load_model("unet").run_session(batch)[0]
    assert np.abs(gpu.run_session({"inputs": batch})[0] - expected).max() < 0.05
    assert gpu.batch_pixel_count <= 2 * 160**2


def test_batch_split_slices_every_input_except_cell_bias(gpu, batch, monkeypatch):
    def return_signal(feed):
        if len(feed["inputs"]) > 2:
            raise RuntimeError(gpu.error_message)
        assert feed["cell_bias"].shape == (10, 10)
        return [feed["signal"]]

    monkeypatch.setattr(gpu, "_run_with_io_binding", return_signal)
    signal = np.arange(5.0)[:, None]
    feed = {"inputs": batch, "signal": signal, "cell_bias": np.zeros((10, 10))}
    assert np.array_equal(gpu.run_session(feed)[0], signal)


def test_gpu_error_falls_back_to_cpu_with_one_warning(gpu, batch, caplog):
    gpu.error_message = "cuDNN is unavailable"
    expected = load_model("unet").run_session(batch)[0]
    for _ in range(2):
        assert np.abs(gpu.run_session({"inputs": batch})[0] - expected).max() < 0.05
    assert caplog.text.count("cuDNN is unavailable") == 1


def test_model_error_is_not_logged_as_gpu_error(gpu, batch, caplog):
    with pytest.raises(Exception, match="invalid dimensions"):
        gpu.run_session({"inputs": batch[:1, :3]})
    assert not caplog.text


def test_half_precision_mask_matches_full_precision(gpu, batch):
    pytest.importorskip("onnx", reason="it comes with the cuda and train extras")
    expected = gpu.run_session({"inputs": batch})[0] > 0.5
    gpu.enable_half_precision()
    actual = gpu.run_session({"inputs": batch})[0] > 0.5
    assert (actual != expected).sum() < 0.01 * expected.sum()


@pytest.mark.parametrize("batch_size", [1, 3, 50])
def test_sliding_window_blends_exactly_and_predicts_each_tile_once(batch_size):
    values = np.random.default_rng(0).random((200, 400), np.float32)
    batches = []

    def predict_tiles(tiles):
        batches.append(tiles)
        return [values[tile.toslices()] for tile in tiles]

    extent = Window(0, 0, 300, 100)
    predictor = SlidingWindowPredictor(predict_tiles, extent, 64, 16, batch_size)
    assert predictor.read(extent) == pytest.approx(values[:100, :300])
    assert max(map(len, batches)) == min(batch_size, 6)
    assert sum(map(len, batches)) == 12


@pytest.mark.parametrize("model_name", ["tarnnet", "unet"])
def test_predict_array_matches_segmenter(scene_paths, model_name):
    model = load_model(model_name)
    assert model.accepts_any_size
    with open_scene(SceneSpec(str(scene_paths["image"]))) as scene:
        extent = scene.grid.window
        inputs = build_input_tensor(model.card.bands, scene.read(extent), None, extent)
        expected = OnnxSegmenter(scene, None, model).predict(extent)
    actual = predict_array(model.predict_batch, inputs, model.card)
    assert expected.max() > 0.9
    np.testing.assert_allclose(actual, expected, atol=1e-6)
