"""SAM's weights, graphs and background encoding."""

import threading
from contextlib import closing

import numpy as np
import onnx
import pytest
import rasterio
import shapely
from clicks import simulate_clicks
from rasterio.windows import Window
from scipy import ndimage

from tarnmap.common.errors import ModelError
from tarnmap.common.provenance import SceneSpec
from tarnmap.core.delineation import editing, embeddings, sam, weights
from tarnmap.core.delineation.delineator import Delineator
from tarnmap.core.progress import SILENT
from tarnmap.core.runtime.runner import run_job
from tarnmap.core.scene.loader import open_scene
from tarnmap.jobs.queries import DownloadWeightsQuery, WeightsStatusQuery

TIMEOUT_S = 120


@pytest.fixture(scope="module")
def weights_path():
    try:
        return weights.download_weights(SILENT)
    except ModelError as error:
        pytest.skip(f"the SAM weights cannot be had: {error}")


@pytest.fixture(scope="module")
def sam_model(weights_path):
    return sam.SamModel(weights_path)


@pytest.fixture
def scene(scene_paths):
    with open_scene(SceneSpec(str(scene_paths["image"]))) as scene:
        yield scene


@pytest.fixture
def empty_hub_cache(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.mark.parametrize("path", [sam.ENCODER_PATH, sam.DECODER_PATH])
def test_graphs_hold_no_weights(path):
    model = onnx.load(path, load_external_data=False)
    assert model.ir_version <= 9
    assert path.stat().st_size < 500_000
    assert any(tensor.external_data for tensor in model.graph.initializer)


@pytest.mark.usefixtures("empty_hub_cache")
def test_status_reports_missing_weights_without_downloading(tmp_path):
    assert run_job(WeightsStatusQuery())["is_available"] is False
    assert not (tmp_path / "hub").exists()


@pytest.mark.usefixtures("empty_hub_cache")
def test_offline_download_names_the_alternative(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="in a directory"):
        run_job(DownloadWeightsQuery())


def test_directory_without_the_pinned_file_is_refused(tmp_path):
    query = WeightsStatusQuery(weights_directory=str(tmp_path))
    with pytest.raises(ModelError, match=r"has no model\.safetensors"):
        run_job(query)
    with (tmp_path / weights.FILE_NAME).open("wb") as file:
        file.truncate(weights.BYTE_COUNT)
    with pytest.raises(ModelError, match="checksum"):
        run_job(query)


def test_directory_with_the_pinned_file_is_accepted(weights_path):
    assert run_job(WeightsStatusQuery(weights_directory=str(weights_path.parent)))["is_available"]


def test_new_request_replaces_those_that_have_not_started(scene, monkeypatch, tmp_path):
    started, released, widths = threading.Event(), threading.Event(), []

    class BlockingModel:
        def encode_image(self, image):
            started.set()
            assert released.wait(TIMEOUT_S)
            widths.append(image.shape[1])
            return {}

    monkeypatch.setattr(embeddings, "SamModel", lambda _: BlockingModel())
    first, second, third = (Window(0, 0, width, 10) for width in (10, 20, 30))
    with closing(embeddings.EmbeddingCache(scene, tmp_path)) as cache:
        cache.request_embeddings([first, second])
        assert started.wait(TIMEOUT_S)
        with pytest.raises(TimeoutError):
            cache.get_embedding(third, timeout_s=0)
        released.set()
        cache.get_embedding(third)
        cache.get_embedding(first)
    assert widths == [10, 30]


def test_point_is_provisional_until_its_window_is_encoded(
    scene, simulated_scene, sam_model, weights_path, monkeypatch
):
    released = threading.Event()
    monkeypatch.setattr(embeddings, "SamModel", lambda _: released.wait(TIMEOUT_S) and sam_model)
    monkeypatch.setattr(editing, "predict_pond", lambda *_: None)  # it would leave SAM no work
    include = [scene.grid.to_map(shapely.Point(96.5, 84.5))]
    with closing(Delineator(scene, None, weights_path)) as delineator:
        provisional = delineator.delineate_lake(include, wait=False)
        released.set()
        final = delineator.delineate_lake(include)
        assert delineator.delineate_lake(include, wait=False) == final
    assert (provisional.is_provisional, provisional.method) == (True, "points")
    assert (final.is_provisional, final.method) == (False, "points+sam2.1")
    expected_area_m2 = 100 * simulated_scene.lakes[55:115].sum()
    assert [provisional.outline.area, final.outline.area] == pytest.approx(
        [expected_area_m2] * 2, rel=0.05
    )


def test_sam_outlines_a_snow_covered_lake_without_a_network(
    sam_model, weights_path, monkeypatch, request
):
    prefix = request.getfixturevalue("data_directory") / "scenes/train_extended/hongu_1_2023-12-03"
    monkeypatch.setattr(embeddings, "SamModel", lambda _: sam_model)
    with rasterio.open(f"{prefix}_mask.tif") as dataset:
        target = dataset.read(1)
    labels, _ = ndimage.label(target == 1, np.ones((3, 3)))
    largest = labels == np.bincount(labels[labels > 0]).argmax()
    with (
        open_scene(SceneSpec(f"{prefix}_image.tif")) as scene,
        closing(Delineator(scene, None, weights_path)) as delineator,
    ):
        assert simulate_clicks(delineator, largest, target != 255, 1)[0] >= 0.85
