"""`tarnmap map` and its single steps."""

import json
import subprocess
import sys

import numpy as np
import pytest
import shapely
from factories import (
    make_pixel_box,
    read_layer,
    read_provenance,
    read_raster,
    to_digital_numbers,
    write_polygons,
    write_raster,
    write_scene,
)
from PIL import Image
from skimage.filters import threshold_otsu
from small_scene import simulate_scene

from tarnmap.cli.main import main
from tarnmap.common.provenance import SceneSpec
from tarnmap.core.pipeline import map_scene
from tarnmap.core.raster import blocks
from tarnmap.core.scene.loader import open_scene
from tarnmap.core.scene.source import BAND_NAMES
from tarnmap.core.segmentation import segmenters


def test_map_detects_measures_and_names_lakes(run_cli, scene_paths, simulated_scene):
    result = run_cli("map", scene_paths["image"], "--dem", scene_paths["dem"], "-o", "lakes.gpkg")
    lakes = read_layer("lakes.gpkg")
    assert result["lakes"] == 3
    assert result["area_km2"] == pytest.approx(simulated_scene.lakes.sum() * 1e-4, rel=0.04)
    assert lakes["elevation_m"][lakes["area_km2"].argmax()] == pytest.approx(
        simulated_scene.elevation[84, 96], abs=3
    )
    assert all(name.startswith("GL0868") and name.endswith("N") for name in lakes["lake_id"])
    assert set(lakes["status"]) == {"candidate"}
    assert (lakes["confidence"] > 0.8).all()
    assert (lakes["area_error_km2"] < lakes["area_km2"] / 2).all()
    assert "tarnnet runs on the" in result["log"]
    provenance = read_provenance("lakes.gpkg")
    assert provenance["format_version"] == "2"
    assert json.loads(provenance["settings"])["dem"] == str(scene_paths["dem"])


def test_map_accepts_four_bands(run_cli, tmp_path, simulated_scene):
    scene_path = write_scene(tmp_path / "four_bands.tif", simulated_scene.reflectance[:4])
    assert run_cli("map", scene_path, "-o", "lakes.gpkg")["lakes"] == 3


def test_map_validates_classification_inputs_before_segmenting(
    run_cli, run_cli_expecting_error, tmp_path, simulated_scene, monkeypatch
):
    values = to_digital_numbers(simulated_scene.reflectance[[1, 3]])
    scene_path = write_raster(tmp_path / "two_bands.tif", values, ("green", "nir"))
    arguments = ("map", scene_path, "--model", "ndwi", "-o", "lakes.gpkg")
    with monkeypatch.context() as patches:
        patches.setattr(
            segmenters, "compute_water_mask", lambda *_: pytest.fail("segmentation started")
        )
        message = run_cli_expecting_error(*arguments, "--glaciers", "missing.gpkg")
    assert "missing.gpkg does not exist" in message
    assert "--no-types" in message
    assert run_cli(*arguments)["lakes"] > 0


@pytest.mark.parametrize("size", [1, 120])
def test_scene_without_lakes_gives_empty_layer(run_cli, tmp_path, size):
    reflectance = simulate_scene(200, lake_count=0).reflectance[:, :size, 60 : 60 + size]
    scene_path = write_scene(tmp_path / "land.tif", reflectance, scaling=(1e-4, 0))
    assert run_cli("map", scene_path, "-o", "lakes.gpkg", "--picture", "lakes.png")["lakes"] == 0
    assert len(read_layer("lakes.gpkg")["lake_id"]) == 0


def test_segment_then_outline_equals_map(run_cli, scene_paths):
    dem_option = ("--dem", scene_paths["dem"])
    run_cli("map", scene_paths["image"], *dem_option, "-o", "map.gpkg")
    run_cli("segment", scene_paths["image"], *dem_option, "-o", "probability.tif")
    run_cli("outline", "probability.tif", *dem_option, "-o", "outline.gpkg")
    expected, actual = read_layer("map.gpkg"), read_layer("outline.gpkg")
    for name in ("lake_id", "area_km2", "confidence", "elevation_m", "method", "scene"):
        assert list(actual[name]) == list(expected[name])


def test_segment_rejects_ndwi(run_cli_expecting_error, scene_paths):
    arguments = ("segment", scene_paths["image"], "--model", "ndwi", "-o", "probability.tif")
    assert "tarnmap otsu" in run_cli_expecting_error(*arguments)


def test_cloud_mask_uses_swir_even_if_segmenter_does_not(tmp_path):
    """Both halves are flagged as cloud, but the left one is too dark in SWIR1 to be cloud."""
    reflectance = np.full((5, 40, 40), 0.4)
    reflectance[4, :, :20] = 0.02
    cloud_codes = np.ones((1, 40, 40), "uint16")
    values = np.concatenate([to_digital_numbers(reflectance), cloud_codes])
    scene_path = write_raster(tmp_path / "scene.tif", values, (*BAND_NAMES[:5], "cloud"))

    class LandSegmenter:
        name, is_binary, calibration, provenance = "land", True, None, {}

        def predict_with_cloud(self, window):
            return 0 * scene.read(window, ["green"])["green"], None

    with open_scene(SceneSpec(str(scene_path), scale=1e-4)) as scene:
        unseen = map_scene(scene, None, LandSegmenter()).unseen
    assert list(unseen["reason"]) == ["cloud"]
    assert unseen.geometry[0].equals(make_pixel_box(20, 0, 40, 40))


@pytest.mark.parametrize("option", ["--extent", "--area"])
def test_area_of_interest_keeps_intersecting_lakes_whole(
    run_cli, scene_paths, tmp_path, monkeypatch, option
):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 16)
    area_of_interest = make_pixel_box(95, 83, 97, 85)
    west, south, east, north = area_of_interest.bounds
    option_values = {
        "--extent": f"{west},{east},{south},{north} [EPSG:32645]",
        "--area": write_polygons(tmp_path / "area.gpkg", [area_of_interest]),
    }
    run_cli("map", scene_paths["image"], option, option_values[option], "-o", "subset.gpkg")
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 512)
    run_cli("map", scene_paths["image"], "-o", "all.gpkg")
    largest_area_km2 = read_layer("all.gpkg")["area_km2"].max()
    assert read_layer("subset.gpkg")["area_km2"] == pytest.approx([largest_area_km2])
    assert read_layer("subset.gpkg", "footprint")["geometry"][0].equals(area_of_interest)


@pytest.mark.parametrize(
    ("index_name", "band_indices"),
    [("ndwi", [1, 3]), ("MNDWI", [1, 4]), ("ndvi", [3, 2]), ("ndsi", [1, 4])],
)
def test_index_matches_formula(run_cli, scene_paths, index_name, band_indices):
    run_cli("index", scene_paths["image"], "--index", index_name, "-o", "index.tif")
    first, second = read_raster(scene_paths["image"])[band_indices].astype(float)
    expected = (first - second) / (first + second)
    np.testing.assert_allclose(read_raster("index.tif"), expected, atol=1e-5)


def test_zero_and_negative_reflectance_is_valid_data(run_cli, tmp_path, simulated_scene):
    values = to_digital_numbers(simulated_scene.reflectance).astype("int16")
    values[3, 80:84, 90:94] = 0
    values[3, 84:88, 90:94] = -60
    values[1:4, 0, 0] = (0, 1, 0)
    scene_path = write_raster(tmp_path / "dark.tif", values, BAND_NAMES, nodata=0)
    run_cli("index", scene_path, "-o", "index.tif")
    assert (np.abs(read_raster("index.tif")) <= 1).all()
    run_cli("map", scene_path, "-o", "lakes.gpkg")
    dark_area = make_pixel_box(90, 80, 94, 88)
    assert shapely.contains(read_layer("lakes.gpkg")["geometry"], dark_area).any()


@pytest.mark.parametrize("fill_value", [0, np.nan, -9999, 65535])
def test_undeclared_fill_is_excluded_from_lakes_and_histogram(
    run_cli, tmp_path, simulated_scene, fill_value
):
    values = to_digital_numbers(simulated_scene.reflectance).astype("float32")
    nodata_mask = np.zeros((200, 200), bool)
    nodata_mask[:, :50] = nodata_mask[::20] = nodata_mask[1::20] = True
    green, nir = values[1, ~nodata_mask], values[3, ~nodata_mask]
    values[:, nodata_mask] = fill_value
    scene_path = write_raster(tmp_path / "gaps.tif", values, BAND_NAMES)

    result = run_cli("otsu", scene_path, "-o", "mask.tif")
    expected_threshold = threshold_otsu((green - nir) / (green + nir))
    assert result["threshold"] == pytest.approx(expected_threshold, abs=0.01)
    assert np.array_equal(read_raster("mask.tif") == 255, nodata_mask)

    run_cli("map", scene_path, "-o", "lakes.gpkg")
    rows, columns = np.nonzero(nodata_mask)
    x, y = simulated_scene.grid.transform @ (columns + 0.5, rows + 0.5)
    lakes = shapely.union_all(read_layer("lakes.gpkg")["geometry"])
    assert lakes.area > 0
    assert not shapely.contains_xy(lakes, x, y).any()
    assert set(read_layer("lakes.gpkg", "unseen")["reason"]) == {"no data"}


def test_ndwi_lake_area_equals_otsu_mask_area(run_cli, scene_paths):
    image_path = scene_paths["image"]
    run_cli("otsu", image_path, "-o", "mask.tif")
    result = run_cli("map", image_path, "--model", "ndwi", "--min-pixels", 1, "-o", "lakes.gpkg")
    mask_area_km2 = (read_raster("mask.tif") == 1).sum() * 1e-4
    assert result["area_km2"] == pytest.approx(mask_area_km2, rel=0.002)


def test_picture_contains_yellow_outlines(run_cli, scene_paths):
    run_cli("map", scene_paths["image"], "-o", "lakes.gpkg", "--picture", "lakes.png")
    red, green, blue = np.asarray(Image.open("lakes.png").convert("RGB")).T
    assert ((red > 230) & (green > 200) & (blue < 60)).sum() > 300


def test_models_and_doctor_describe_installation(capsys):
    assert main(["models"]) == main(["doctor"]) == 0
    stdout = capsys.readouterr().out
    assert stdout.startswith("tarnnet")
    assert "tarnnet runs on the" in stdout


def test_help_does_not_import_numpy():
    code = (
        "import sys; from tarnmap.cli.main import build_parser; "
        "build_parser(); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
