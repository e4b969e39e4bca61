from dataclasses import replace

import numpy as np
import pytest
from factories import read_layer
from rasterio.windows import Window
from small_scene import simulate_scene

from tarnmap.core.raster import blocks
from tarnmap.core.segmentation.model import load_model


@pytest.fixture(scope="module")
def inputs():
    bands = simulate_scene(size=320, lake_count=4).reflectance[:5]
    return np.concatenate([bands, np.full((1, 320, 320), np.nan)], dtype=np.float32)


def test_gate_skips_most_cells_and_matches_the_exhaustive_result(inputs):
    model = load_model("tarnnet")
    gated = model.predict(inputs)
    exhaustive = replace(model, is_exhaustive=True).predict(inputs)
    is_computed = gated > 0
    assert is_computed.mean() < 0.4 < 0.9 < (exhaustive > 0).mean()
    np.testing.assert_allclose(gated[is_computed], exhaustive[is_computed], atol=1e-5)
    assert exhaustive[~is_computed].max() < 0.5 < exhaustive.max()


def test_only_cells_in_the_region_are_computed(inputs):
    model = replace(load_model("tarnnet"), is_exhaustive=True)
    partial = model.predict(inputs, Window(40, 70, 100, 40))
    cells = np.s_[64:112, 32:144]
    np.testing.assert_allclose(partial[cells], model.predict(inputs)[cells], atol=1e-5)
    partial[cells] = 0
    assert not partial.any()


def test_each_image_of_a_batch_has_its_own_cells(inputs):
    model = load_model("tarnnet")
    batch = np.stack([inputs, inputs[:, ::-1]])
    expected = np.stack([model.predict(image.copy()) for image in batch])
    np.testing.assert_allclose(model.predict_batch(batch), expected, atol=1e-5)


def test_output_is_zero_where_no_cell_is_selected():
    meadow_spectrum = np.reshape([0.08, 0.09, 0.08, 0.28, 0.21, 25], (6, 1, 1))
    meadow = meadow_spectrum * np.random.default_rng(0).uniform(0.9, 1.1, (64, 96))
    assert not load_model("tarnnet").predict(meadow.astype(np.float32)).any()


def test_gated_mapping_is_independent_of_block_size(run_cli, scene_paths, monkeypatch):
    def map_areas(*options):
        run_cli("map", scene_paths["image"], "--no-types", *options, "-o", "o.gpkg")
        return read_layer("o.gpkg")["area_km2"]

    exhaustive_areas, gated_areas = map_areas("--exhaustive"), map_areas()
    assert len(gated_areas) >= 3
    assert gated_areas == pytest.approx(exhaustive_areas, rel=0.005)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 70)
    assert map_areas() == pytest.approx(gated_areas, rel=1e-4)
