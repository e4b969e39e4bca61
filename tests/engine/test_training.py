from dataclasses import replace

import numpy as np
import pytest
from factories import make_pixel_box, read_layer, write_polygons, write_scene
from rasterio.crs import CRS
from small_scene import simulate_scene

from tarnmap.common.errors import CancelledError
from tarnmap.common.provenance import SceneSpec
from tarnmap.core.progress import Progress
from tarnmap.core.runtime.runner import run_job
from tarnmap.core.segmentation.model import load_model
from tarnmap.jobs.training import CLASSIFICATION_ARCHITECTURES, SEGMENTATION_ARCHITECTURES, Train

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from tarnmap.models.training import task  # noqa: E402
from tarnmap.models.training.artifacts import TrainingResult  # noqa: E402
from tarnmap.models.training.augmentation.radiometric import RadiometricAugmentation  # noqa: E402
from tarnmap.models.training.crop_centers import select_error_pixels  # noqa: E402
from tarnmap.models.training.cross_validation import (  # noqa: E402
    ALL_INPUTS,
    FoldPrediction,
    format_report,
)
from tarnmap.models.training.dataset import Augmentation, CropDataset  # noqa: E402
from tarnmap.models.training.export import export_model  # noqa: E402
from tarnmap.models.training.folds import get_fold_index  # noqa: E402
from tarnmap.models.training.imputation import impute_visible_bands  # noqa: E402
from tarnmap.models.training.optimizers import Muon  # noqa: E402
from tarnmap.models.training.registry import ARCHITECTURES, POND_ARCHITECTURE  # noqa: E402
from tarnmap.models.training.sample import BLUE, GREEN, NIR, RED, build_sample  # noqa: E402
from tarnmap.models.training.scenes import read_labelled_scene  # noqa: E402
from tarnmap.models.training.segmentation import fit_segmenter  # noqa: E402
from tarnmap.models.training.trainer import TrainingConfig  # noqa: E402
from tarnmap.models.training.validation import (  # noqa: E402
    UNCALIBRATED_WEIGHTS,
    ScenePrediction,
    fit_calibration,
)

SMALL_AND_UNTRAINED = ("--size", "small", "--no-pretrained")


@pytest.fixture(autouse=True)
def training_results(tmp_path_factory, monkeypatch):
    """Record the result that each training job exports."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    results = []
    write_artifacts = TrainingResult.write_artifacts

    def record_and_write(result, *arguments):
        results.append(result)
        write_artifacts(result, *arguments)

    monkeypatch.setattr(TrainingResult, "write_artifacts", record_and_write)
    return results


@pytest.fixture
def labelled_scene(scene_paths):
    (scene,) = read_labelled_scene(SceneSpec(str(scene_paths["image"])))
    return scene


def assert_onnx_matches_torch(network, model_path, *inputs):
    model = replace(load_model(model_path), is_exhaustive=True)
    with torch.no_grad():
        expected = network(*map(torch.from_numpy, inputs)).sigmoid().numpy()
    if model.card.diffusion_steps:
        actual = model.run_session(*inputs)[0]
    else:
        actual, _ = model.compute_scores(*inputs)
    np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize("name", SEGMENTATION_ARCHITECTURES)
def test_segmenter_learns_exports_and_maps(
    run_cli, scene_paths, training_results, name, monkeypatch
):
    monkeypatch.setattr(task, "BATCH_PIXELS", 2 * 128**2)
    options = ("--network", name, *SMALL_AND_UNTRAINED, "--steps", 24, "--held-out", 0)
    run_cli("train", scene_paths["image"].parent, *options, "-o", "n.onnx")
    (result,) = training_results
    losses = [record.loss for record in result.curve]
    assert np.mean(losses[-3:]) < np.mean(losses[:2])
    rng = np.random.default_rng(0)
    inputs = [rng.uniform(0, 0.4, (1, 6, 96, 96)).astype(np.float32)]
    inputs[0][:, [BLUE, RED, 4, 5], :40] = np.nan
    if result.card.diffusion_steps:
        inputs += [rng.standard_normal((1, 1, 96, 96), np.float32), np.float32([[0.4]])]
    assert_onnx_matches_torch(result.network, "n.onnx", *inputs)
    for output in ("a.gpkg", "b.gpkg"):
        run_cli("map", scene_paths["image"], "--model", "n.onnx", "--no-types", "-o", output)
    assert list(read_layer("a.gpkg")["area_km2"]) == list(read_layer("b.gpkg")["area_km2"])


@pytest.mark.parametrize(("name", "expected_count"), [("watnet", 3.4e6), ("deepwatermap", 37.2e6)])
def test_full_size_parameter_count_matches_the_paper(name, expected_count):
    with torch.device("meta"):
        network = ARCHITECTURES[name].build(False, False)
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    assert parameter_count == pytest.approx(expected_count, rel=0.03)


@pytest.mark.parametrize("name", ["watersegdiff", "unet", "deeplabv3plus", "mask2former"])
def test_full_size_network_outputs_finite_logits(name):
    network = ARCHITECTURES[name].build(False, False).eval()
    inputs = [torch.full((1, 6, 96, 96), 0.1)]
    if ARCHITECTURES[name].card.diffusion_steps:
        inputs += [torch.zeros(1, 1, 96, 96), torch.zeros(1, 1)]
    with torch.no_grad():
        logits = network(*inputs)
    assert logits.shape == (1, 1, 96, 96)
    assert logits.isfinite().all()


def test_bundled_tarnnet_matches_its_torch_weights():
    inputs = np.random.default_rng(0).uniform(0, 0.3, (1, 6, 64, 96)).astype(np.float32)
    with torch.no_grad():
        expected = ARCHITECTURES["tarnnet"].build(False, True).eval()(torch.from_numpy(inputs))
    model = replace(load_model("tarnnet"), is_exhaustive=True)
    np.testing.assert_allclose(model.predict_batch(inputs), expected.sigmoid()[:, 0], atol=1e-4)


def test_tarnnet_receptive_field_is_within_its_reach():
    model = replace(load_model("tarnnet"), is_exhaustive=True)
    reach, stride = model.card.reach, model.card.stride
    start = reach + 2 * stride
    center = np.s_[..., start : start + stride]
    inputs = np.random.default_rng(0).uniform(0, 0.3, (6, 32, 2 * start + stride)).astype("f4")
    expected = model.predict(inputs)[center]
    inputs[..., : start - reach] = inputs[..., start + stride + reach :] = 0.9
    np.testing.assert_array_equal(model.predict(inputs)[center], expected)


@pytest.mark.parametrize("name", CLASSIFICATION_ARCHITECTURES)
def test_classifier_trains_exports_and_assigns_types(
    run_cli, scene_paths, training_results, name, tmp_path
):
    lakes = [make_pixel_box(offset, offset, offset + 6, offset + 6) for offset in range(0, 160, 20)]
    lake_types = ["contemporary_glacial", "other"] * 4
    typed_path = write_polygons(tmp_path / "typed.gpkg", lakes, lake_type=lake_types)
    scene_options = ("--scene", scene_paths["image"], "--dem", scene_paths["dem"])
    options = ("--network", name, *SMALL_AND_UNTRAINED, "--steps", 2)
    run_cli("train", typed_path, *scene_options, *options, "-o", "c.onnx")
    chips = np.random.default_rng(0).random((1, 5, 256, 256), np.float32)
    assert_onnx_matches_torch(training_results[0].network, "c.onnx", chips)
    untyped_path = write_polygons(tmp_path / "untyped.gpkg", lakes[:2])
    result = run_cli("classify", untyped_path, *scene_options, "--model", "c.onnx", "-o", "o.gpkg")
    assert result["unknown"] == 0


def test_fine_tuning_on_the_west_improves_the_east(run_cli, tmp_path):
    """The scene has red saline ponds, which tarnnet classifies as land."""
    reflectance = simulate_scene(size=240, lake_count=0).reflectance
    pond_spectrum = np.reshape([0.1, 0.1, 0.3, 0.32, 0.1, 0.08], (6, 1, 1))
    ponds = []
    for row in range(20, 220, 45):
        for column in range(60, 180, 30):
            reflectance[:, row : row + 12, column : column + 10] = pond_spectrum
            ponds.append(make_pixel_box(column, row, column + 10, row + 12))
    scene_path = write_scene(tmp_path / "saline.tif", reflectance)
    write_polygons(tmp_path / "review.gpkg", ponds, status=["accepted"] * len(ponds))
    options = ("--scene", scene_path, "--held-out", 0.5, "--steps", 100)
    result = run_cli("train", "review.gpkg", *options, "-o", "mine.onnx")
    assert result["score_before"] < 0.6 < 0.8 < result["score"]
    assert f"{result['score_before']:.3f}" in (tmp_path / "mine.card.md").read_text("utf-8")
    assert (tmp_path / "mine.curve.png").stat().st_size > 10_000
    assert load_model("mine.onnx").card.calibration != load_model("tarnnet").card.calibration


def test_interrupted_job_resumes_from_its_checkpoint(run_cli, scene_paths, training_results):
    def cancel_halfway(fraction):
        if fraction > 0.5:
            raise CancelledError

    directory = scene_paths["image"].parent
    with pytest.raises(CancelledError):
        run_job(Train(input=str(directory), steps=8, output="n.onnx"), Progress(cancel_halfway))
    result = run_cli("train", directory, "--steps", 8, "-o", "n.onnx")
    assert "Resuming from step 5" in result["log"]
    assert [record.step for record in training_results[0].curve] == list(range(1, 9))


def test_training_requires_a_labelled_lake(run_cli_expecting_error, tmp_path):
    assert "labels contain no lake" in run_cli_expecting_error("train", tmp_path, "-o", "n.onnx")


def test_augmented_crops_have_valid_labels(labelled_scene):
    dataset = CropDataset([labelled_scene], 96, {})
    augment = RadiometricAugmentation()
    for seed in range(30):
        crop = dataset.create_crop(np.random.default_rng(seed), list(Augmentation))
        inputs = augment(crop.inputs[None], crop.haze[None])[0]
        assert inputs.shape == (7, 96, 96)
        assert crop.target.min() >= 0
        assert crop.target.max() <= 1
        assert inputs[[GREEN, NIR]][:, crop.weight[0] > 0].isfinite().all()


def test_imputed_visible_bands_are_close_to_the_measured_ones(labelled_scene):
    complete = labelled_scene.sample
    bands = complete.bands.copy()
    bands[[BLUE, RED]] = np.nan
    unchanged, imputed = impute_visible_bands([complete, replace(complete, bands=bands)])
    assert unchanged is complete
    assert imputed.imputed_bands == (BLUE, RED)
    assert np.abs(imputed.bands - complete.bands).mean() < 0.005


def test_calibration_learns_to_reject_weak_false_positives(labelled_scene):
    is_lake = labelled_scene.sample.target > 0
    probability = np.where(is_lake, 0.999, 0.001)
    for row in range(0, len(probability) - 4, 8):
        if not is_lake[row : row + 4, :6].any():
            probability[row : row + 2, 1:4] = 0.7
    prediction = ScenePrediction(labelled_scene, probability)

    def count_artifacts(calibration):
        polygons = prediction.detect_lakes(calibration).lakes.components.polygons
        counts = prediction.evaluate_polygons(polygons).counts
        assert counts.detected_count == counts.scored_count
        return counts.artifact_count

    assert count_artifacts(UNCALIBRATED_WEIGHTS) > 10
    assert count_artifacts(fit_calibration([prediction])) == 0


def test_cross_validation_report_joins_scenes_in_different_crss(labelled_scene):
    probability = np.where(labelled_scene.sample.target > 0, 0.999, 0.001)
    other_scene = replace(
        labelled_scene, grid=replace(labelled_scene.grid, crs=CRS.from_epsg(32644))
    )
    predictions = [
        FoldPrediction(scene, probability, index, ALL_INPUTS)
        for index, scene in enumerate((labelled_scene, other_scene))
    ]
    report = "\n".join(format_report(predictions))
    assert "mIoU 1.000, found 6/6, 0 artifacts" in report
    assert "Areas within their error: 6 of 6" in report


def test_all_dates_of_a_site_share_a_fold():
    assert get_fold_index("hongu_2_2022-10-24") == get_fold_index("chamlang_tsho_2019-10-15") == 2
    assert get_fold_index("unlisted_2020") is None


@pytest.mark.parametrize("shape", [(16, 72), (72, 16)])
def test_muon_matches_the_torch_implementation(shape):
    torch.manual_seed(0)
    actual, expected = (torch.zeros(shape, requires_grad=True) for _ in range(2))
    optimizers = Muon([actual], 0.02, 0.1), torch.optim.Muon([expected], 0.02, 0.1)
    for _ in range(3):
        actual.grad = expected.grad = torch.randn(shape)
        for optimizer in optimizers:
            optimizer.step()
    assert (actual - expected).norm() < 0.05 * expected.norm()


def test_error_pixels_lie_in_wrong_areas_false_objects_and_missed_lakes():
    mask = np.zeros((64, 64), np.float32)
    mask[4:20, 4:20] = mask[30, 30:33] = 1
    mask[50:, 50:] = np.nan
    sample = build_sample(np.full((7, 64, 64), 0.1, np.float32), mask, mask * 0, 10)
    probability = sample.target.copy()
    assert not len(select_error_pixels(sample, probability))
    probability[3, 4:20] = probability[55:60, 55:60] = 1  # along a shore, and without a label
    assert not len(select_error_pixels(sample, probability))

    probability[12:20, 12:20] = 0
    assert len(select_error_pixels(sample, probability)) == 16
    probability[30, 30:33] = 0.6  # the object stage would reject it
    probability[40, 10:13] = 0.6
    rows = select_error_pixels(sample, probability)[:, 0]
    assert sorted(set(rows[rows >= 20])) == [30, 40]


def test_resumed_training_with_hard_examples_gives_the_same_weights(labelled_scene, tmp_path):
    architecture = ARCHITECTURES["tarnnet"]

    def train(checkpoint_name, max_fraction=1):
        def cancel_at_limit(fraction):
            if fraction > max_fraction:
                raise CancelledError

        torch.manual_seed(0)
        network, dataset = architecture.build(False, False), CropDataset([labelled_scene], 64, {})
        config, progress = TrainingConfig(3, tmp_path / checkpoint_name), Progress(cancel_at_limit)
        fit_segmenter(network, architecture, dataset, 8, config, progress, use_hard_examples=True)
        assert dataset.hard_examples
        return network.state_dict()

    expected = train("uninterrupted.pt")
    with pytest.raises(CancelledError):
        train("interrupted.pt", 0.5)
    torch.testing.assert_close(train("interrupted.pt"), expected)


def test_pond_network_learns_and_exports(labelled_scene, tmp_path):
    torch.manual_seed(0)
    network = POND_ARCHITECTURE.build(False, False)
    dataset = CropDataset([labelled_scene], 96, {})
    curve = fit_segmenter(network, POND_ARCHITECTURE, dataset, 2, TrainingConfig(40))
    losses = [record.loss for record in curve]
    assert np.mean(losses[-3:]) < np.mean(losses[:2])
    export_model(network, POND_ARCHITECTURE.card, tmp_path / "pond.onnx")
    size = POND_ARCHITECTURE.card.tile_size
    inputs = np.random.default_rng(0).uniform(0, 0.4, (1, 6, size, size)).astype(np.float32)
    assert_onnx_matches_torch(network, str(tmp_path / "pond.onnx"), inputs)
