"""Selection between duplicate lakes, and the combination of reviews, in a merge."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import shapely
from factories import make_pixel_box, read_layer
from inventories import DETECTION, build_inventory, build_lake_layer, execute_sql, merge

from tarnmap.common.lake_edits import build_outline_edit, build_type_edit
from tarnmap.core.inventory.io import write_inventory
from tarnmap.core.inventory.matching import MIN_OVERLAP_FRACTION, Overlaps
from tarnmap.core.inventory.model import Inventory
from tarnmap.core.vector import parallel
from tarnmap.core.vector.io import iter_records

LAKE = make_pixel_box(5, 5, 25, 25)
ACCEPTED, REJECTED = {"status": "accepted"}, {"status": "rejected"}
# In ascending order of preference.
DUPLICATES = [
    {"confidence": 0.99, "truncated_by": "cloud"},
    {"confidence": 0.6},
    {"confidence": 0.7},
    {"confidence": 0.5, "note": "checked"},
    {"confidence": 0.4, "status": "accepted"},
]


def build_plain_inventory(polygon, **fields):
    return Inventory.from_lakes(build_lake_layer([(polygon, fields)]), {"pixel_m": "10"})


def merge_reviews(first_lakes, second_lakes):
    """Return the merge of two analysts' reviews of one scene, and its lakes as dictionaries."""
    inventories = [
        build_inventory([(polygon, fields | {"reviewed_by": name}) for polygon, fields in lakes])
        for name, lakes in (("Ana", first_lakes), ("Bo", second_lakes))
    ]
    result = merge(*inventories)
    return result, list(iter_records(result.inventory.lakes))


@pytest.mark.parametrize("index", range(1, len(DUPLICATES)))
def test_merge_keeps_preferred_duplicate_in_either_order(index):
    inventories = [
        build_plain_inventory(LAKE, **fields) for fields in DUPLICATES[index - 1 : index + 1]
    ]
    for ordered_inventories in permutations(inventories):
        lakes = merge(*ordered_inventories).inventory.lakes
        assert lakes["confidence"].tolist() == [DUPLICATES[index]["confidence"]]


@pytest.mark.parametrize(
    ("truncated_by", "expected_areas_m2"), [("edge", [20_000]), ("none", [9700, 9700])]
)
def test_merge_joins_adjacent_lakes_only_if_truncated(truncated_by, expected_areas_m2):
    parts = [make_pixel_box(0, 0, 9.7, 10), make_pixel_box(10.3, 0, 20, 10)]
    inventories = [build_plain_inventory(part, truncated_by=truncated_by) for part in parts]
    assert merge(*inventories).inventory.lakes.area.tolist() == pytest.approx(expected_areas_m2)


def test_opposite_decisions_are_flagged_with_both():
    result, (lake,) = merge_reviews([(LAKE, ACCEPTED)], [(LAKE, REJECTED | {"note": "shadow"})])
    assert (lake["status"], lake["note"], result.disputed_count) == ("flagged", "shadow", 1)
    assert lake["disagreement"] == "Ana (scene): accepted; Bo (scene): rejected"


def test_complementary_work_is_combined_without_a_flag():
    dam = build_type_edit(DETECTION, {"dam": "moraine"})
    relation = build_type_edit(DETECTION, {"glacier_relation": "glacier_fed"})
    _, (lake,) = merge_reviews([(LAKE, ACCEPTED | dam)], [(LAKE, relation | {"name": "Imja"})])
    values = [lake[name] for name in ("status", "dam", "glacier_relation", "name", "disagreement")]
    assert values == ["accepted", "moraine", "glacier_fed", "Imja", None]


def test_contradictory_types_are_flagged():
    dam = build_type_edit(DETECTION, {"dam": "ice"})
    relation = build_type_edit(DETECTION, {"glacier_relation": "not_glacier_fed"})
    _, (lake,) = merge_reviews([(LAKE, ACCEPTED | dam)], [(LAKE, ACCEPTED | relation)])
    assert (lake["status"], lake["lake_type"], lake["dam"]) == ("flagged", "other", "unknown")
    for text in ("Ana (scene): accepted", "dam ice", "glacier_relation not_glacier_fed"):
        assert text in lake["disagreement"]


def test_edited_outline_wins_over_a_candidate_and_is_flagged_against_an_accepted_one():
    trimmed = (make_pixel_box(5, 5, 15, 25), ACCEPTED | build_outline_edit({}, 0.3))
    result, (lake,) = merge_reviews([trimmed], [(LAKE, {})])
    assert (lake["status"], lake["method"]) == ("accepted", "analyst")
    assert result.inventory.lakes.area[0] == pytest.approx(20_000)
    result, (lake,) = merge_reviews([trimmed], [(LAKE, ACCEPTED)])
    assert lake["status"] == "flagged"
    assert "Ana (scene): outline of 0.02 km²" in lake["disagreement"]
    assert sorted(result.inventory.alternatives.area) == pytest.approx([20_000, 40_000])


def test_rejected_sliver_does_not_reject_the_whole_lake():
    sliver = build_inventory([(make_pixel_box(5, 5, 7, 25), REJECTED)], make_pixel_box(0, 0, 7, 40))
    (lake,) = iter_records(merge(sliver, build_inventory([(LAKE, {})])).inventory.lakes)
    assert (lake["status"], lake["disagreement"]) == ("flagged", "scene: rejected in part")
    assert lake["area_km2"] == pytest.approx(0.04, rel=0.01)


def test_lake_drawn_over_a_rejected_one_stays_separate():
    inventory = build_inventory([(LAKE, REJECTED), (make_pixel_box(5, 5, 15, 25), ACCEPTED)])
    assert sorted(merge(inventory, inventory).inventory.lakes["status"]) == ["accepted", "rejected"]


def test_suggestion_that_one_accepted_and_one_rejected_is_flagged():
    rejecting = replace(build_inventory([]), suggestions=build_lake_layer([(LAKE, REJECTED)]))
    result = merge(build_inventory([(LAKE, ACCEPTED)]), rejecting)
    assert result.inventory.lakes["status"].tolist() == ["flagged"]


@pytest.mark.parametrize(("other_scene", "expected_count"), [("scene", 1), ("other", 0)])
def test_only_another_scene_clears_an_unseen_area(other_scene, expected_count):
    inventories = build_inventory([], clouds=[LAKE]), build_inventory([], scene=other_scene)
    assert len(merge(*inventories).inventory.unseen) == expected_count


def test_merge_reports_agreement_of_two_analysts(run_cli):
    lakes = [(make_pixel_box(10 * index + 2, 5, 10 * index + 8, 25), {}) for index in range(11)]
    for name, decisions in (("ana", "aaaaaarrrra"), ("bo", "aaaaarrrra-")):
        write_inventory(f"{name}.gpkg", build_inventory(lakes))
        for fid, letter in enumerate(decisions, 1):
            status = {"a": "accepted", "r": "rejected", "-": "candidate"}[letter]
            execute_sql(f"{name}.gpkg", "UPDATE lakes SET status = ? WHERE fid = ?", status, fid)
    result = run_cli("merge", "ana.gpkg", "bo.gpkg", "-o", "merged.gpkg")
    assert (result["compared"], result["disputed"], result["agreement"]) == (10, 2, 0.8)
    assert result["kappa"] == pytest.approx((0.8 - 0.52) / 0.48, abs=1e-4)
    merged = read_layer("merged.gpkg")
    assert merged["disagreement"][5] == "ana.gpkg: accepted; bo.gpkg: rejected"
    assert merged["status"][10] == "accepted"


@pytest.mark.parametrize("seed", range(3))
def test_overlaps_equal_those_of_exact_intersections(seed, monkeypatch):
    monkeypatch.setattr(parallel, "CHUNK_SIZE", 10)
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0, 400, (200, 2))
    points = shapely.points(centres + rng.normal(0, 3, (2, 200, 2)))
    radii = rng.uniform(1, 10, (2, 200))
    hole_radii = radii * rng.choice([0, 0, 0.9], (2, 200))
    first, second = shapely.difference(
        shapely.buffer(points, radii), shapely.buffer(points, hole_radii)
    )
    areas = shapely.area(shapely.intersection(first[:, None], second))
    min_areas = MIN_OVERLAP_FRACTION * np.minimum.outer(shapely.area(first), shapely.area(second))
    overlaps = Overlaps.from_polygons(first, second)
    pairs = np.column_stack([overlaps.first_indices, overlaps.second_indices])
    assert sorted(pairs.tolist()) == np.argwhere(areas >= min_areas).tolist()
    for indices in pairs.T:
        for index in np.unique(indices):
            assert (np.diff(areas[*pairs[indices == index].T]) <= 0).all()
