"""Outlines from points without SAM: the delineator, the command and the dock's queries."""

import time
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import shapely
from factories import (
    DEFAULT_CRS,
    DEFAULT_TRANSFORM,
    make_pixel_box,
    read_layer,
    read_provenance,
    write_scene,
)
from geopandas import GeoDataFrame
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from rasterio.windows import Window
from scipy import ndimage

from tarnmap.common.errors import InputError, LimitError, ParameterError
from tarnmap.common.provenance import InventorySettings, SceneSpec
from tarnmap.core.delineation import embeddings, weights
from tarnmap.core.delineation.delineator import Delineator
from tarnmap.core.delineation.framing import WINDOW_SIZES, list_outline_windows, select_window
from tarnmap.core.delineation.lake_window import LakeWindow
from tarnmap.core.delineation.masks import dilate_mask, erode_mask
from tarnmap.core.delineation.pond_network import predict_pond
from tarnmap.core.delineation.shoreline import snap_shoreline
from tarnmap.core.geodesy import reproject
from tarnmap.core.runtime.runner import run_job
from tarnmap.core.scene.loader import open_scene
from tarnmap.jobs.queries import DelineateQuery, EncodeLakesQuery

ROCK = np.array([0.10, 0.13, 0.15, 0.22])[:, None, None]
WATER = np.array([0.10, 0.11, 0.05, 0.01])[:, None, None]
ICE = np.array([0.55, 0.55, 0.52, 0.40])[:, None, None]
OPEN_WATER = make_pixel_box(40, 50, 90, 80)
FROZEN_END = make_pixel_box(90, 50, 120, 80)


def make_point(column, row):
    return shapely.Point(DEFAULT_TRANSFORM @ (column + 0.5, row + 0.5))


def compute_iou(first, second):
    return first.intersection(second).area / first.union(second).area


def write_points(path, points, crs=DEFAULT_CRS, **columns):
    frame = GeoDataFrame(columns, geometry=points, crs=DEFAULT_CRS)
    pyogrio.write_dataframe(frame.to_crs(crs), path)
    return path


@pytest.fixture(autouse=True)
def hide_cached_weights(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    assert weights.find_weights() is None


@pytest.fixture(scope="module")
def delineator(tmp_path_factory):
    """No network, on a lake with a frozen end, a long lake, a pond and a corner without data."""
    reflectance = ROCK + np.random.default_rng(0).normal(0, 0.002, (4, 200, 400))
    reflectance[:, 50:80, 40:90] = WATER
    reflectance[:, 50:80, 90:120] = ICE
    reflectance[:, 150:170, 20:380] = WATER
    reflectance[:, 20:24, 60:65] = WATER
    reflectance[:, :10, :10] = 0
    path = write_scene(tmp_path_factory.mktemp("frozen") / "scene.tif", reflectance, nodata=0)
    with open_scene(SceneSpec(str(path))) as scene:
        yield Delineator(scene, None, None)


def test_include_point_grows_a_region_without_a_network(delineator):
    result = delineator.delineate_lake([make_point(60, 65)])
    assert compute_iou(result.outline, OPEN_WATER) > 0.98
    assert (result.method, result.is_provisional) == ("points", False)


@pytest.mark.parametrize(("left", "top"), [(60, 40), (0, 0), (114, 96)])
def test_pond_network_outlines_the_pond_at_the_point(tmp_path, left, top):
    reflectance = ROCK + np.random.default_rng(0).normal(0, 0.005, (4, 100, 120))
    reflectance[:, top : top + 4, left : left + 6] = WATER
    with open_scene(SceneSpec(str(write_scene(tmp_path / "scene.tif", reflectance)))) as scene:
        probability = predict_pond(LakeWindow(scene, None, scene.grid.window), (top + 2, left + 3))
    is_pond, is_predicted = reflectance[3] == WATER[3], probability > 0.5
    assert (is_pond & is_predicted).sum() > 0.8 * (is_pond | is_predicted).sum()


def test_pond_network_declines_a_lake_that_exceeds_its_tile(delineator):
    lake_window = LakeWindow(delineator.scene, None, delineator.scene.grid.window)
    assert predict_pond(lake_window, (160, 200)) is None


def test_window_grows_until_it_holds_the_lake(delineator):
    outline = delineator.delineate_lake([make_point(30, 160)]).outline
    assert compute_iou(outline, make_pixel_box(20, 150, 380, 170)) > 0.98


def test_second_include_point_adds_the_frozen_end(delineator):
    outline = delineator.delineate_lake([make_point(60, 65), make_point(105, 65)]).outline
    assert outline.geom_type == "Polygon"
    assert not outline.interiors
    assert compute_iou(outline, OPEN_WATER.union(FROZEN_END)) > 0.97


def test_completion_keeps_the_shoreline_away_from_the_change(delineator):
    drawn = OPEN_WATER.union(make_point(40, 65).buffer(33))
    outline = delineator.delineate_lake([make_point(105, 65)], outline=drawn).outline
    west = make_pixel_box(0, 0, 75, 200)
    assert outline.intersection(west).symmetric_difference(drawn.intersection(west)).area < 1e-3
    assert outline.geom_type == "Polygon"
    assert compute_iou(outline, drawn.union(FROZEN_END)) > 0.97


@pytest.mark.parametrize("include", [[], [make_point(60, 65)]])
def test_exclude_point_cuts_at_the_spectral_edge(delineator, include):
    whole = OPEN_WATER.union(FROZEN_END)
    outline = delineator.delineate_lake(include, [make_point(105, 65)], whole).outline
    assert outline.geom_type == "Polygon"
    assert compute_iou(outline, OPEN_WATER) > 0.97


def test_pond_beside_the_outline_is_added_without_sam(delineator, tmp_path):
    with closing(Delineator(delineator.scene, None, tmp_path / "missing")) as sam_delineator:
        outline = sam_delineator.delineate_lake([make_point(62, 22)], outline=OPEN_WATER).outline
    assert compute_iou(outline.difference(OPEN_WATER), make_pixel_box(60, 20, 65, 24)) > 0.9


def test_points_that_agree_with_the_outline_leave_it_unchanged(delineator):
    exclude = [make_point(20, 20), make_point(-500, 20)]
    result = delineator.delineate_lake([make_point(60, 65)], exclude, OPEN_WATER)
    assert result.outline.equals(OPEN_WATER)


@given(column=st.integers(25, 135), row=st.integers(35, 95))
def test_any_correction_gives_a_valid_outline_that_obeys_the_point(delineator, column, row):
    point = make_point(column, row)
    is_inside = OPEN_WATER.contains(point)
    include, exclude = ([], [point]) if is_inside else ([point], [])
    outline = delineator.delineate_lake(include, exclude, OPEN_WATER).outline
    assert outline.is_valid
    assert outline.contains(point) != is_inside


@pytest.mark.parametrize(
    ("include", "error_type", "message"),
    [
        ([make_point(-5, 20)], InputError, "outside the scene"),
        ([make_point(3, 3)], InputError, "no data"),
        ([], ParameterError, "inside the lake first"),
        ([make_point(60, 65)] * 65, LimitError, "at most 64"),
    ],
)
def test_unusable_points_are_refused(delineator, include, error_type, message):
    with pytest.raises(error_type, match=message):
        delineator.delineate_lake(include)


@pytest.mark.parametrize("size", [100, 600])
def test_uniform_scene_has_no_shoreline(tmp_path, size):
    path = write_scene(tmp_path / "uniform.tif", np.full((4, size, size), 0.2), scaling=(1e-4, 0))
    with open_scene(SceneSpec(str(path))) as scene, pytest.raises(InputError, match="No shoreline"):
        Delineator(scene, None, None).delineate_lake([make_point(50, 50)])


@given(st.data())
def test_window_holds_the_bounds_within_the_scene(data):
    scene_width, scene_height = (data.draw(st.integers(1, 5000)) for _ in range(2))
    width = data.draw(st.integers(1, min(scene_width, WINDOW_SIZES[-1])))
    height = data.draw(st.integers(1, min(scene_height, WINDOW_SIZES[-1])))
    left = data.draw(st.integers(0, scene_width - width))
    top = data.draw(st.integers(0, scene_height - height))
    bounds, extent = Window(left, top, width, height), Window(0, 0, scene_width, scene_height)
    for window in (select_window(bounds, extent), *list_outline_windows(bounds, extent)):
        assert window.intersection(bounds) == bounds
        assert window.intersection(extent) == window


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9)), st.integers(0, 4))
def test_morphology_equals_square_filters(mask, radius):
    assert (dilate_mask(mask, radius) == ndimage.maximum_filter(mask, 2 * radius + 1)).all()
    assert (erode_mask(mask, radius) == ndimage.minimum_filter(mask, 2 * radius + 1)).all()


@pytest.mark.parametrize("lake_width", [80, 200])
def test_point_that_doubles_a_lake_needs_only_prepared_windows(tmp_path, monkeypatch, lake_width):
    reflectance = np.tile(ROCK, (1, 60, 900))
    reflectance[:, 20:40, 300 : 300 + lake_width] = WATER
    encoded_windows = []
    monkeypatch.setattr(embeddings, "SamModel", lambda _: None)
    monkeypatch.setattr(embeddings.EmbeddingCache, "_encode_reflectance", encoded_windows.append)
    monkeypatch.setattr("tarnmap.core.delineation.delineator.SamPrompter", lambda *_: None)
    half = make_pixel_box(300, 20, 300 + lake_width // 2, 40)
    with (
        open_scene(SceneSpec(str(write_scene(tmp_path / "scene.tif", reflectance)))) as scene,
        closing(Delineator(scene, None, tmp_path)) as delineator,
    ):
        while delineator.prepare_lakes([half]):
            time.sleep(0.01)
        prepared_count = len(encoded_windows)
        outline = delineator.delineate_lake([make_point(295 + lake_width, 30)], (), half).outline
    assert len(encoded_windows) == prepared_count > 0
    assert outline.area == pytest.approx(2 * half.area, rel=0.03)


@pytest.mark.parametrize("offset", [-2, 0, 2])
def test_shoreline_snaps_to_mixed_pixels(offset):
    water_fraction = np.broadcast_to((20.7 - np.arange(40)).clip(0, 1), (30, 40))
    spectra = water_fraction * WATER + (1 - water_fraction) * ROCK
    mask = np.broadcast_to(np.arange(40) < 21 + offset, (30, 40)).copy()
    assert snap_shoreline(mask, spectra) == pytest.approx(water_fraction, abs=0.03)


@pytest.fixture(scope="module")
def expected_lakes(simulated_scene):
    """The centre and the area in km² of the two largest simulated lakes."""
    return [
        (make_point(96, 84), simulated_scene.lakes[55:115].sum() / 1e4),
        (make_point(110, 152), simulated_scene.lakes[135:170].sum() / 1e4),
    ]


def test_command_outlines_a_table_and_keeps_its_columns(
    run_cli, scene_paths, expected_lakes, tmp_path
):
    points = [point for point, _ in expected_lakes] + [make_point(97, 85), make_point(-90, 5)]
    degrees = GeoDataFrame(geometry=points, crs=DEFAULT_CRS).to_crs(4326).get_coordinates()
    rows = [f"Lake {index};{y};{x};007;9;accepted" for index, (x, y) in enumerate(degrees.values)]
    table = tmp_path / "lakes.csv"
    table.write_text("\n".join(["Name;Latitude;Longitude;code;AREA_KM2;status", *rows]))

    result = run_cli("delineate", scene_paths["image"], "--points", table, "-o", "out.gpkg")

    lakes = read_layer(result["output"])
    assert (result["lakes"], result["unused_points"]) == (2, 2)
    assert lakes["area_km2"] == pytest.approx([area for _, area in expected_lakes], rel=0.06)
    assert list(lakes["name"]) == ["Lake 0", "Lake 1"]
    assert list(lakes["code"]) == ["007"] * 2
    assert list(lakes["source_AREA_KM2"]) == ["9"] * 2
    assert list(lakes["status"]) == ["candidate"] * 2
    unused = read_layer(result["output"], "unused_points")
    assert list(unused["Name"]) == ["Lake 2", "Lake 3"]
    assert lakes["lake_id"][0] in unused["reason"][0]
    assert "outside the scene" in unused["reason"][1]
    assert read_provenance(result["output"])["coverage"] == "unknown"
    assert "--download-weights" in result["log"]
    assert not (tmp_path / "hub").exists()


def test_command_joins_points_with_one_lake_id(run_cli, scene_paths, expected_lakes, tmp_path):
    points = [point for point, _ in expected_lakes]
    path = write_points(tmp_path / "points.gpkg", points, "EPSG:3857", Lake_ID=["A", "A"])
    result = run_cli("delineate", scene_paths["image"], "--points", path, "-o", "out.gpkg")
    assert list(read_layer(result["output"])["lake_id"]) == ["A"]
    assert result["unused_points"] == 0
    assert result["area_km2"] == pytest.approx(sum(area for _, area in expected_lakes), rel=0.08)


def test_command_applies_exclude_points(run_cli, scene_paths, tmp_path):
    include, exclude = make_point(92, 84), make_point(106, 84)
    arguments = ["--points", write_points(tmp_path / "include.gpkg", [include])]
    arguments += ["--exclude", write_points(tmp_path / "exclude.gpkg", [exclude])]
    result = run_cli("delineate", scene_paths["image"], *arguments, "-o", "out.gpkg")
    (outline,) = read_layer(result["output"])["geometry"]
    assert outline.contains(include)
    assert not outline.contains(exclude)


@pytest.mark.parametrize(("radius_m", "lake_count"), [(100, 1), (10, 0)])
def test_point_on_land_moves_to_a_lake_within_the_radius(
    run_cli, simulated_scene, scene_paths, tmp_path, radius_m, lake_count
):
    shore_column = np.flatnonzero(simulated_scene.lakes[84]).max()
    path = write_points(tmp_path / "points.gpkg", [make_point(shore_column + 5, 84)])
    arguments = ["--points", path, "--search-radius", radius_m, "-o", "out.gpkg"]
    result = run_cli("delineate", scene_paths["image"], *arguments)
    assert (result["lakes"], result["unused_points"]) == (lake_count, 1 - lake_count)


def test_lake_at_the_scene_edge_is_marked_as_truncated(run_cli, simulated_scene, tmp_path):
    reflectance = simulated_scene.reflectance[:, :, :96]
    path = write_scene(tmp_path / "half.tif", reflectance, scaling=(1e-4, 0))
    points = write_points(tmp_path / "points.gpkg", [make_point(90, 84)])
    result = run_cli("delineate", path, "--points", points, "-o", "out.gpkg")
    assert list(read_layer(result["output"])["truncated_by"]) == ["edge"]


def test_command_refuses_points_outside_the_scene(run_cli_expecting_error, scene_paths, tmp_path):
    path = write_points(tmp_path / "points.gpkg", [make_point(-900, 5)])
    arguments = ["delineate", scene_paths["image"], "--points", path, "-o", "out.gpkg"]
    assert "None of the 1 points" in run_cli_expecting_error(*arguments)


def test_queries_use_the_inventory_crs(scene_paths, expected_lakes, tmp_path):
    point, area_km2 = expected_lakes[0]
    frame = GeoDataFrame(geometry=[point.buffer(30)], crs=DEFAULT_CRS).to_crs(4326)
    pyogrio.write_dataframe(frame, tmp_path / "lakes.gpkg", layer="lakes")
    settings = InventorySettings(scene=SceneSpec(str(scene_paths["image"])))
    review = {"inventory": str(tmp_path / "lakes.gpkg"), "settings": settings}
    centre = frame.geometry[0].centroid

    response = run_job(DelineateQuery(**review, include=[[centre.x, centre.y]], exclude=[]))

    outline = reproject(shapely.from_wkb(response["outline"]), frame.crs, frame.estimate_utm_crs())
    assert outline.area / 1e6 == pytest.approx(area_km2, rel=0.06)
    assert not response["is_provisional"]
    assert run_job(EncodeLakesQuery(**review, outlines=[response["outline"]]))["pending_count"] == 0
