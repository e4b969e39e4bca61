"""Doubt, area error and review priority of machine outlines."""

import numpy as np
import pytest
from factories import DEFAULT_CRS, DEFAULT_TRANSFORM
from rasterio.crs import CRS

from tarnmap.common.schema import Doubt, decode_doubts
from tarnmap.core.inventory.builder import SourceMetadata, build_inventory
from tarnmap.core.observation import Observation
from tarnmap.core.polygonize.detection import LakeDetector
from tarnmap.core.progress import SILENT
from tarnmap.core.raster import blocks
from tarnmap.core.raster.grid import Grid
from tarnmap.core.raster.windows import crop_or_pad

GRID = Grid(CRS.from_string(DEFAULT_CRS), DEFAULT_TRANSFORM, 200, 100)
# Green and NIR reflectance.
ROCK, WATER, SNOW, SHADOW = (0.15, 0.2), (0.08, 0.02), (0.7, 0.6), (0.075, 0.022)
REFERENCE_LAKE, TEST_LAKE = np.s_[30:70, 20:60], np.s_[30:70, 110:150]


def map_two_lakes(east_surface=None, east_probability=0.001):
    """Map two equal lakes. `east_surface` covers the second one's east end and the land beyond."""
    probability = np.full((100, 200), 0.001, np.float32)
    probability[30:70, 150:190] = east_probability
    reflectance = np.full((100, 200, 2), ROCK, np.float32)
    for lake in (REFERENCE_LAKE, TEST_LAKE):
        probability[lake] = 0.999
        reflectance[lake] = WATER
    if east_surface:
        reflectance[:, 145:] = east_surface
    return map_probability(probability, reflectance)


def map_probability(probability, reflectance):
    """Return the first two lakes of `probability`, given green and NIR as `[H, W, 2]`."""

    def read(window):
        layers = (probability, *np.moveaxis(reflectance, -1, 0))
        values, green, nir = (crop_or_pad(layer, GRID.window, window) for layer in layers)
        return Observation(values, green_and_nir=(green, nir))

    detections = LakeDetector(GRID, read, 0.5, 3, False).detect(None, SILENT)
    lakes = build_inventory(detections, SourceMetadata(GRID, None, "test", "test", None), None, {})
    return lakes.lakes.iloc[0], lakes.lakes.iloc[1]


@pytest.mark.parametrize(
    ("options", "expected_doubts"),
    [
        ({"east_surface": SNOW}, [Doubt.WEAK_SHORE, Doubt.SNOW_SHORE]),
        ({"east_surface": SHADOW}, [Doubt.WEAK_SHORE, Doubt.SHADOW_SHORE]),
        ({"east_probability": 0.3}, [Doubt.WEAK_SHORE]),
    ],
)
def test_doubtful_shore_widens_the_error_and_heads_the_queue(options, expected_doubts):
    reference, lake = map_two_lakes(**options)
    assert decode_doubts(reference["doubt"]) == []
    assert decode_doubts(lake["doubt"]) == expected_doubts
    assert lake["area_error_km2"] > 1.5 * reference["area_error_km2"]
    assert lake["review_priority"] >= 0.5 > reference["review_priority"]


def test_uncertainty_is_independent_of_block_size(monkeypatch):
    _, expected = map_two_lakes(SNOW, 0.3)
    monkeypatch.setattr(blocks, "BLOCK_SIZE", 30)
    _, actual = map_two_lakes(SNOW, 0.3)
    fields = ["area_error_km2", "review_priority", "doubt"]
    assert actual[fields].tolist() == expected[fields].tolist()


def test_possibly_false_lake_ranks_by_its_area():
    probability = np.full((100, 200), 0.001, np.float32)
    probability[5:10, 5:10] = 0.65
    probability[20:80, 100:160] = 0.8
    pond, lake = map_probability(probability, np.where(probability[..., None] > 0.5, WATER, ROCK))
    assert pond["confidence"] < lake["confidence"]
    assert lake["review_priority"] > 0.75 > pond["review_priority"]
