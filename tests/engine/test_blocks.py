"""Polygonization and edge detection, and their independence of block boundaries."""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import contourpy
import numpy as np
import pytest
import shapely
from affine import Affine
from factories import DEFAULT_TRANSFORM, read_layer, read_raster, warp_raster, write_raster
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.features import rasterize, shapes
from scipy import ndimage

from tarnmap.core.polygonize.polygonizer import Polygonizer
from tarnmap.core.raster import blocks
from tarnmap.core.raster.components import label_components
from tarnmap.core.raster.grid import Grid
from tarnmap.core.raster.windows import crop_or_pad, pad_window
from tarnmap.core.runtime.runner import run_job
from tarnmap.jobs import imagery, mapping


@st.composite
def probability_arrays(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    shape = draw(st.tuples(st.integers(1, 40), st.integers(1, 40)))
    noise = ndimage.gaussian_filter(rng.standard_normal(shape), draw(st.sampled_from([0, 1, 2])))
    values = (0.5 + 0.4 * noise / (noise.std() or 1)).clip(0, 1)
    values = values.round(draw(st.sampled_from([0, 1, 6])))
    values[rng.random(shape) < draw(st.sampled_from([0, 0.05]))] = np.nan
    return values.astype("float32")


def polygonize_in_blocks(values, block_size, transform=DEFAULT_TRANSFORM, **options):
    grid = Grid(CRS.from_epsg(32645), transform, values.shape[1], values.shape[0])
    polygonizer = Polygonizer(grid, **options)
    traced_blocks = [
        polygonizer.trace_block(block, crop_or_pad(values, grid.window, pad_window(block, 1)))
        for block in blocks.list_blocks(grid, block_size)
    ]
    return polygonizer.merge_blocks(traced_blocks)


@settings(max_examples=150)
@given(probability_arrays(), st.integers(2, 17), st.booleans(), st.sampled_from([0.2, 0.5, 0.7]))
def test_polygons_are_valid_cover_their_pixels_and_ignore_block_size(
    values, block_size, follow_pixels, threshold
):
    options = {"threshold": threshold, "min_pixels": 3, "follow_pixels": follow_pixels}
    expected = polygonize_in_blocks(values, 64, **options)
    actual = polygonize_in_blocks(values, block_size, **options)
    labels, _ = ndimage.label(values > threshold, np.ones((3, 3)))
    expected_mask = (labels > 0) & (np.bincount(labels.ravel())[labels] >= 3)
    assert len(expected) == len(actual) == len(np.unique(labels[expected_mask]))
    assert shapely.is_valid(actual.polygons).all()
    assert shapely.equals_identical(expected.polygons, actual.polygons).all()
    assert list(expected.pixel_counts) == list(actual.pixel_counts)
    np.testing.assert_allclose(expected.mean_logit, actual.mean_logit)
    if len(actual):
        actual_mask = rasterize(actual.polygons, values.shape, transform=DEFAULT_TRANSFORM)
        assert np.array_equal(actual_mask, expected_mask)
    if follow_pixels:
        assert list(shapely.area(actual.polygons)) == list(actual.pixel_counts * 100)


@settings(max_examples=100)
@given(probability_arrays())
def test_labels_equal_scipy_labels(values):
    expected_labels, expected_count = ndimage.label(values > 0.5, np.ones((3, 3)))
    labels, label_count = label_components(values > 0.5)
    assert label_count == expected_count
    assert np.array_equal(labels, expected_labels)


@settings(max_examples=100)
@given(probability_arrays(), st.integers(2, 41), st.sampled_from([0.2, 0.5, 0.7]))
def test_pixel_edges_equal_gdal_polygons(values, block_size, threshold):
    mask = values > threshold
    expected = [shapely.geometry.shape(shape) for shape, _ in shapes(mask.astype("uint8"), mask)]
    options = {"threshold": threshold, "follow_pixels": True}
    polygons = polygonize_in_blocks(values, block_size, Affine.identity(), **options).polygons
    assert shapely.equals_identical(polygons, shapely.normalize(polygons)).all()
    actual = shapely.get_parts(polygons)
    assert sorted(shapely.to_wkb(actual)) == sorted(part.normalize().wkb for part in expected)


@settings(max_examples=100)
@given(probability_arrays(), st.integers(2, 41))
def test_contours_equal_marching_squares(values, block_size):
    values = np.nan_to_num(values)
    values[abs(values - 0.5) < 0.01] = 0.6
    heights = np.pad(values, 1) - 0.5
    generator = contourpy.contour_generator(z=heights, fill_type="OuterOffset")
    rings = [
        np.split(points - 0.5, offsets[1:-1])
        for points, offsets in zip(*generator.filled(0, np.inf), strict=True)
    ]
    expected = shapely.MultiPolygon([(exterior, holes) for exterior, *holes in rings])
    polygons = polygonize_in_blocks(values, block_size, Affine.identity()).polygons
    assert shapely.equals_identical(polygons, shapely.normalize(polygons)).all()
    actual = shapely.MultiPolygon(list(shapely.get_parts(polygons)))
    assert len(actual.geoms) == len(expected.geoms)
    assert actual.symmetric_difference(expected).area <= expected.length / 4096


def test_contour_has_subpixel_accuracy_and_keeps_island():
    radius = np.hypot(*(np.indices((40, 40)) + 0.5 - 20.3))
    annulus = np.clip(0.5 + np.minimum(12.4 - radius, radius - 4.2) / 3, 0, 1)
    (lake,) = polygonize_in_blocks(annulus, 16).polygons
    (island,) = lake.interiors
    centre = shapely.Point(DEFAULT_TRANSFORM @ (20.3, 20.3))
    assert np.abs(centre.distance(shapely.points(lake.exterior.coords)) - 124).max() < 0.5
    assert np.abs(centre.distance(shapely.points(island.coords)) - 42).max() < 0.5


def test_stitching_keeps_polygon_inside_hole():
    mask = np.ones((16, 16), np.float32)
    mask[2:6, 2:6] = mask[10, 10] = 0
    mask[2, 2] = mask[3, 3] = 1  # connected only diagonally
    (lake,) = polygonize_in_blocks(mask, 8, follow_pixels=True).polygons
    assert lake.is_valid
    assert sorted(len(part.interiors) for part in lake.geoms) == [0, 2]
    assert lake.area == 100 * mask.sum()


def run_with_block_size(block_size, job_class, **parameters):
    """Run a job and return the contents of its outputs."""
    with TemporaryDirectory() as directory, patch.object(blocks, "BLOCK_SIZE", block_size):
        raster_path = str(Path(directory, "output.tif"))
        vector_path = str(Path(directory, "output.gpkg"))
        if job_class is mapping.MapLakes:
            run_job(job_class(output=vector_path, **parameters))
            return [read_layer(vector_path, name) for name in ("lakes", "suggestions")]
        if job_class is mapping.CannyEdges:
            run_job(job_class(output=raster_path, lines=vector_path, **parameters))
            return read_raster(raster_path), read_layer(vector_path, "edges")["geometry"]
        run_job(job_class(output=raster_path, **parameters))
        return read_raster(raster_path)


@pytest.fixture(scope="module")
def geographic_dem(scene_paths, tmp_path_factory):
    path = tmp_path_factory.mktemp("dem") / "dem.tif"
    return str(warp_raster(scene_paths["dem"], path, "EPSG:4326"))


@settings(max_examples=4)
@given(block_size=st.integers(9, 45).map(lambda factor: 4 * factor))
def test_rasters_and_lakes_ignore_block_size(scene_paths, geographic_dem, block_size):
    scene = {"input": str(scene_paths["image"])}
    for job_class, parameters in [
        (mapping.Segment, scene | {"dem": geographic_dem}),
        (mapping.NdwiOtsu, scene),
        (mapping.SpectralIndex, scene),
        (imagery.PrepareScene, scene),
        (imagery.Slope, {"input": geographic_dem}),
    ]:
        actual = run_with_block_size(block_size, job_class, **parameters)
        expected = run_with_block_size(512, job_class, **parameters)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    for model in ("tarnnet", "ndwi"):
        parameters = scene | {"dem": geographic_dem, "model": model}
        actual_layers = run_with_block_size(block_size, mapping.MapLakes, **parameters)
        expected_layers = run_with_block_size(512, mapping.MapLakes, **parameters)
        for actual, expected in zip(actual_layers, expected_layers, strict=True):
            assert list(actual["lake_id"]) == list(expected["lake_id"])
            np.testing.assert_allclose(actual["area_km2"], expected["area_km2"], atol=1e-7)
            np.testing.assert_allclose(actual["confidence"], expected["confidence"], atol=2e-4)


@settings(max_examples=15)
@given(probability_arrays(), st.integers(5, 17))
def test_edges_ignore_block_size(values, block_size):
    values[0, 0] = 0
    with TemporaryDirectory() as directory:
        path = str(write_raster(Path(directory, "input.tif"), values))
        edges, lines = run_with_block_size(block_size, mapping.CannyEdges, input=path)
        expected_edges, expected_lines = run_with_block_size(64, mapping.CannyEdges, input=path)
    assert np.array_equal(edges, expected_edges)
    assert len(lines) == len(expected_lines)
    assert shapely.union_all(lines).equals(shapely.union_all(expected_lines))


def test_mask_edge_is_one_closed_line_and_nodata_has_no_edge(run_cli, tmp_path):
    mask = (np.hypot(*(np.indices((60, 60)) - 30)) < 15).astype("uint8")
    mask[:, :6] = 255
    mask_path = write_raster(tmp_path / "mask.tif", mask, nodata=255)
    run_cli("edges", mask_path, "-o", "edges.tif", "--lines", "lines.gpkg")
    (line,) = read_layer("lines.gpkg", "edges")["geometry"]
    assert line.is_closed
    assert line.length == pytest.approx(2 * np.pi * 150, rel=0.08)
    assert (read_raster("edges.tif")[:, :6] == 255).all()


def test_hysteresis_keeps_only_weak_edges_connected_to_strong_ones(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 16)
    values = np.zeros((60, 100), "float32")
    values[20:] = np.linspace(0.6, 0.22, 100)
    values[40:] += 0.22
    run_cli("edges", write_raster(tmp_path / "steps.tif", values), "-o", "edges.tif")
    edges = read_raster("edges.tif")
    assert edges[18:22, 5:95].any(axis=0).all()
    assert not edges[30:].any()
