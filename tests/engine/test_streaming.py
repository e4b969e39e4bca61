"""Each file block is decoded once during mapping, and streaming changes no value."""

import shutil
import tempfile
import zipfile
from collections import Counter
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from factories import DEFAULT_TRANSFORM, read_layer, write_raster
from hypothesis import given
from hypothesis import strategies as st
from rasterio.io import DatasetReader
from rasterio.windows import Window

from tarnmap.cli.main import main
from tarnmap.common.errors import InputError
from tarnmap.common.provenance import SceneSpec
from tarnmap.core import pipeline
from tarnmap.core.classification import lake_pixels
from tarnmap.core.classification.features import compute_lake_features
from tarnmap.core.classification.land_cover import CoverRecord, CoverSamples
from tarnmap.core.classification.recording import Recording
from tarnmap.core.progress import SILENT
from tarnmap.core.raster import blocks, streaming
from tarnmap.core.raster.grid import Grid
from tarnmap.core.raster.io import Raster
from tarnmap.core.raster.windows import pad_window, repeat_pixels
from tarnmap.core.runtime.runner import engine_context
from tarnmap.core.scene.extraction import extract_scene
from tarnmap.core.scene.loader import open_scene
from tarnmap.core.segmentation.model_spec import parse_model_spec
from tarnmap.core.segmentation.segmenters import create_segmenter

SCENE_SIZE, BLOCK_SIZE = 640, 128
BAND_CODES = {"blue": "B02", "green": "B03", "red": "B04", "nir": "B08", "swir1": "B11"}


@pytest.fixture(scope="module")
def scene_files(scene_paths, tmp_path_factory):
    """The paths of one scene of 5 × 5 blocks, by format."""
    directory = tmp_path_factory.mktemp("formats")
    with rasterio.open(scene_paths["image"]) as dataset:
        values = np.tile(dataset.read()[:5], (4, 4))[:, :SCENE_SIZE, :SCENE_SIZE]
    values[4] = repeat_pixels(values[4, ::2, ::2], 2)  # as a band of 20 m is read
    tiling = {"blockxsize": BLOCK_SIZE, "blockysize": BLOCK_SIZE}
    options = {"names": BAND_CODES, "compress": "deflate"}
    paths = {
        "tiled": write_raster(directory / "tiled.tif", values, tiled=True, **options, **tiling),
        "striped": write_raster(directory / "striped.tif", values, **options),
        "jpeg2000": directory / "bands",
    }
    paths["jpeg2000"].mkdir()
    for index, (name, code) in enumerate(BAND_CODES.items(), start=1):
        source = f"vrt://{paths['tiled']}?bands={index}"
        source += "&outsize=50%,50%" if name == "swir1" else ""
        band_path = paths["jpeg2000"] / f"{code}.jp2"
        rasterio.shutil.copy(
            source, band_path, "JP2OpenJPEG", quality=100, reversible=True, **tiling
        )
    paths["zip"] = shutil.make_archive(directory / "bands", "zip", paths["jpeg2000"])
    return {name: str(path) for name, path in paths.items()}


@pytest.fixture(scope="module")
def expected_lakes(scene_files):
    """The lakes of the scene, mapped in one block and typed by reading it again."""
    path = str(Path(scene_files["tiled"]).with_name("expected.gpkg"))
    assert main(["map", scene_files["tiled"], "--quiet", "-o", path]) == 0
    return read_layer(path)


@pytest.fixture
def decode_counts(monkeypatch):
    """Count the requests to GDAL for each (path, band, block row, block column)."""
    counts = Counter()
    read = DatasetReader.read

    def read_and_count(dataset, indexes, window, **options):
        block_ranges = [
            range(start // size, (stop - 1) // size + 1)
            for (start, stop), size in zip(window.toranges(), dataset.block_shapes[0], strict=True)
        ]
        counts.update(product([dataset.name], indexes, *block_ranges))
        return read(dataset, indexes, window=window, **options)

    monkeypatch.setattr(DatasetReader, "read", read_and_count)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", BLOCK_SIZE)
    return counts


def count_file_blocks(scene):
    return sum(
        len(list(raster.dataset.block_windows(1))) * len(indexes)
        for raster, indexes in scene.band_indexes.items()
    )


@pytest.mark.parametrize(
    ("file_format", "model"),
    [("zip", "tarnnet"), ("jpeg2000", "watnet"), ("tiled", "tarnnet"), ("striped", "tarnnet")],
)
def test_mapping_with_types_requests_each_file_block_once(
    scene_files, decode_counts, monkeypatch, file_format, model
):
    monkeypatch.setattr(pipeline, "LARGE_SCENE_PIXEL_COUNT", 0)
    with engine_context(), open_scene(SceneSpec(scene_files[file_format])) as scene:
        decode_counts.clear()
        pipeline.run_pipeline(scene, None, parse_model_spec(model))
        assert len(decode_counts) == count_file_blocks(scene)
    assert set(decode_counts.values()) == {1}


def test_recorded_lake_pixels_give_same_features_without_decoding(
    scene_files, decode_counts, monkeypatch
):
    def compute_features(max_pixel_count):
        monkeypatch.setattr(lake_pixels, "MAX_PIXEL_COUNT", max_pixel_count)
        with engine_context(), open_scene(SceneSpec(scene_files["tiled"])) as scene:
            recorded = Recording(scene)
            segmenter = create_segmenter(parse_model_spec("ndwi"), scene, None)
            lakes = pipeline.map_scene(scene, None, segmenter).lakes
            pipeline._detect_lakes(scene, segmenter, pipeline.DEFAULT_OPTIONS, SILENT, recorded)
            decode_counts.clear()
            features = compute_lake_features(lakes, scene, None, None, SILENT, recorded)
        return pd.DataFrame(features), decode_counts.total()

    expected, unrecorded_decode_count = compute_features(0)
    actual, recorded_decode_count = compute_features(SCENE_SIZE**2)
    assert unrecorded_decode_count > recorded_decode_count == 0
    assert expected["water_green"].notna().any()
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("file_format", ["tiled", "jpeg2000", "zip"])
def test_large_scene_gives_the_same_lakes_and_types_in_any_format(
    run_cli, scene_files, expected_lakes, monkeypatch, tmp_path, file_format
):
    monkeypatch.setattr(pipeline, "LARGE_SCENE_PIXEL_COUNT", 0)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 3 * BLOCK_SIZE)
    monkeypatch.delattr(CoverSamples, "from_scene")  # the cover is not read a second time
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    run_cli("map", scene_files[file_format], "-o", "o.gpkg")
    lakes = read_layer("o.gpkg")
    assert lakes["area_km2"] == pytest.approx(expected_lakes["area_km2"], rel=1e-4)
    for name in ("lake_id", "lake_type", "type_reason", "surface"):
        assert lakes[name].tolist() == expected_lakes[name].tolist()
    assert [path.name for path in tmp_path.iterdir()] == ["o.gpkg"]


@pytest.mark.parametrize(("window", "scale"), [((0, 0, 640, 640), 1), ((-90, 45, 450, 900), 3)])
def test_recorded_cover_equals_the_cover_read_from_the_scene(scene_files, window, scale):
    with engine_context(), open_scene(SceneSpec(scene_files["tiled"])) as scene:
        record = CoverRecord(scene.grid)
        for block in blocks.list_blocks(scene.grid, 100):
            record.record(block, scene.read(block))
        grid = scene.grid.subgrid(Window(*window)).coarsen(3 * scale)
        is_needed = np.ones((grid.height, grid.width), bool)
        expected = CoverSamples.from_scene(scene, grid, is_needed, SILENT)
    assert record.resample(scene.grid) is None
    actual = record.resample(grid)
    assert expected.masks.any(axis=(1, 2)).all()
    np.testing.assert_array_equal(actual.masks, expected.masks)
    np.testing.assert_array_equal(actual.vegetation_index, expected.vegetation_index)


def test_corrupt_zip_member_is_named_and_leaves_no_copy(scene_files, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = Path(shutil.copy(scene_files["zip"], tmp_path))
    with zipfile.ZipFile(path) as archive:
        member = archive.getinfo("B04.jp2")
    with engine_context(), open_scene(SceneSpec(str(path))) as scene:
        with path.open("r+b") as file:
            file.seek(member.header_offset + member.compress_size // 2)
            file.write(bytes(100))
        with pytest.raises(InputError, match=r"B04\.jp2 could not"), extract_scene(scene):
            pass
    assert list(tmp_path.iterdir()) == [path]


def measure_peak_bytes(path):
    """Return the largest size of the cache during a pass with a margin of 16 pixels."""
    with Raster(path) as raster:
        windows = blocks.list_blocks(raster.grid, 64)
        with streaming.open_stream({raster: [1]}, windows) as stream:

            def read_window(window):
                raster.read(pad_window(window, 16))
                return sum(values.nbytes for values in stream._slices.values())

            peak_bytes = max(map(stream.track(read_window), windows))
        assert not stream._slices
    return peak_bytes


def test_cache_holds_under_two_block_rows_and_respects_its_limit(tmp_path, monkeypatch):
    for name, value in {"MARGIN": 16, "SLICE_HEIGHT": 16, "SLICE_WIDTH": 32}.items():
        monkeypatch.setattr(streaming, name, value)
    values = np.ones((384, 704), "uint16")
    path = write_raster(tmp_path / "a.tif", values, tiled=True, blockxsize=64, blockysize=64)
    row_bytes = values[:64].nbytes
    assert row_bytes < measure_peak_bytes(str(path)) < 1.6 * row_bytes
    monkeypatch.setattr(streaming, "CACHE_BYTES", row_bytes // 2)
    assert 0 < measure_peak_bytes(str(path)) <= row_bytes // 2


@given(
    dtype=st.sampled_from(["uint8", "int16", "uint32", "float32", "float64"]),
    nodata=st.sampled_from([None, 0, 3]),
    band_count=st.integers(1, 2),
    factor=st.integers(1, 3),
    block_size=st.integers(20, 70),
    margin=st.sampled_from([0, 1, 40]),
    cache_bytes=st.sampled_from([0, 5000, 10**6]),
    layout=st.sampled_from(
        [{"blockysize": 3}, {"tiled": True, "blockxsize": 48, "blockysize": 32}]
    ),
)
def test_streamed_values_equal_direct_reads(
    dtype, nodata, band_count, factor, block_size, margin, cache_bytes, layout
):
    values = np.random.default_rng(0).integers(0, 9, (band_count, 53, 71)).astype(dtype)
    constants = {"MARGIN": 8, "SLICE_HEIGHT": 20, "SLICE_WIDTH": 20, "CACHE_BYTES": cache_bytes}
    indexes = list(range(band_count, 0, -1))
    with tempfile.TemporaryDirectory() as directory, patch.multiple(streaming, **constants):
        transform = DEFAULT_TRANSFORM @ Affine.scale(factor)
        path = Path(directory, "input.tif")
        write_raster(path, values, transform=transform, nodata=nodata, **layout)
        with engine_context(), Raster(str(path)) as raster:
            grid = Grid(raster.grid.crs, DEFAULT_TRANSFORM, 71 * factor, 53 * factor)
            windows = blocks.list_blocks(raster.warp_to(grid).grid, block_size)

            def read_window(window):
                return raster.read(pad_window(window, margin), indexes)

            with streaming.open_stream({raster: indexes}, windows) as stream:
                actual = dict(blocks.map_blocks(stream.track(read_window), windows, SILENT))
            assert raster.stream_reader is None
            for window in windows:
                np.testing.assert_array_equal(actual[window], read_window(window), strict=True)
