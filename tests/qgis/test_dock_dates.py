"""A first review, a second date on which lakes have vanished, and an export."""

import csv
import os
import subprocess
from pathlib import Path

import processing
import pytest
from dock_driver import LEFT_BUTTON, read_rows, read_statuses, wait_until
from qgis.PyQt.QtCore import QDate
from qgis.PyQt.QtTest import QTest

from tarnmap.jobs.client import get_engine_environment
from tarnmap.plugin.dock.identity_dialog import IdentityDialog
from tarnmap.plugin.dock.start_page import select_file
from tarnmap.plugin.review.store import list_earlier_inventories

SIMULATION_SCRIPT = """
import sys
from pathlib import Path
from small_scene import simulate_scene
simulate_scene(lake_count=3).write(Path(sys.argv[1]), "later_2024-10-01")
"""


@pytest.fixture
def later_scene_path(tmp_path):
    """The simulated scene without its two smallest lakes."""
    subprocess.run(
        [os.environ["TARNMAP_PYTHON"], "-c", SIMULATION_SCRIPT, tmp_path],
        cwd=Path(__file__).parents[1] / "support",
        env=get_engine_environment(),
        check=True,
    )
    return tmp_path / "later_2024-10-01_image.tif"


def complete_first_review(driver, inventory):
    """Date the inventory, name its largest lake, and accept every lake."""
    page = driver.open_review(inventory)
    driver.select_largest_lake()
    driver.press_keys("i")
    dialog = page.findChild(IdentityDialog)
    dialog.name_edit.setText("Tsho <1>")
    dialog.date_edit.setDate(QDate(2020, 9, 30))
    dialog.accept()
    while driver.current_key:
        driver.press_keys("a")
    assert "Every lake is reviewed" in driver.summary
    page.review_actions.close_action.trigger()


def test_vanished_lakes_are_reviewed_first_and_not_exported(
    driver, inventory, later_scene_path, tmp_path
):
    complete_first_review(driver, inventory)
    earlier_lakes = sorted(read_rows(inventory), key=lambda lake: lake["area_km2"])
    assert read_statuses(inventory) == ["accepted"] * 5
    assert {lake["acquired"] for lake in earlier_lakes} == {"2020-09-30"}

    start_page = driver.dock.start_page
    select_file(start_page.scene_combo, str(later_scene_path))
    select_file(start_page.previous_combo, str(inventory))
    driver.click_button(start_page.map_button)
    driver.wait_for_review()
    page, history = driver.page, driver.controller.history
    panel = page.details_panel.history_panel
    first_ids = [driver.session.lakes[key]["lake_id"] for key in driver.queue_keys[:2]]
    assert first_ids == [lake["lake_id"] for lake in earlier_lakes[1::-1]]
    assert "Possible drainage" in driver.summary

    wait_until(lambda: panel.curve.points)
    earlier_area_km2 = earlier_lakes[1]["area_km2"]
    assert [(point.label, point.area_km2) for point in panel.curve.points] == [
        ("2024-10-01", 0),
        ("2020-09-30", pytest.approx(earlier_area_km2)),
    ]
    assert panel.earlier_chip.chip["rings"]
    assert panel.earlier_chip.chip["images"] != panel.current_chip.chip["images"]
    earlier_outline = driver.controller.map_view.earlier_band.asGeometry()
    assert earlier_outline.area() / 1e6 == pytest.approx(earlier_area_km2, rel=0.002)
    driver.press_keys("v")
    wait_until(lambda: "2020-09-30" in driver.list_visible_layers())
    driver.press_keys("v")
    assert "2020-09-30" not in driver.list_visible_layers()
    QTest.mouseClick(panel.curve, LEFT_BUTTON, pos=panel.curve.get_position(1).toPoint())
    assert history.is_flipped

    driver.press_keys("r")
    assert "2020-09-30" not in driver.list_visible_layers()
    assert "Possible drainage" in driver.summary
    driver.press_keys("r")
    while driver.current_key:
        driver.press_keys("a" if driver.lake["area_km2"] > 0.02 else "r")
    assert "Every lake is reviewed. Known lakes not there: 2." in driver.summary

    driver.select_combo_item(page.queue_panel.status_combo, "Accepted")
    driver.select_largest_lake()
    assert driver.summary.startswith("Tsho <1>")
    wait_until(lambda: "within error" in panel.curve.title)

    assert list_earlier_inventories(driver.session.store.path) == [str(inventory)]

    export_path = tmp_path / "export.csv"
    parameters = {"INPUT": driver.controller.layers.lakes_layer, "OUTPUT": str(export_path)}
    processing.run("tarnmap:exportinventory", parameters)
    with export_path.open(encoding="utf-8-sig") as file:
        exported = {row["lake_id"]: row["name"] for row in csv.DictReader(file)}
    assert exported == {lake["lake_id"]: lake["name"] or "" for lake in earlier_lakes[2:]}
    assert not driver.error_message
