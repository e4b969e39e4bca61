"""The dock stays responsive while a query is pending, and loses no edit."""

import signal
import sys
from contextlib import contextmanager

import pytest
from dock_driver import (
    ENTER,
    ESCAPE,
    build_square,
    read_outlines,
    read_rows,
    read_statuses,
    wait_until,
)
from qgis.core import QgsGeometry, QgsRectangle

from tarnmap.plugin.dock.start_page import select_file
from tarnmap.plugin.engine import query_client, service

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires SIGSTOP")


@pytest.fixture
def centre(driver, inventory):
    """Open the review at its largest lake, with an idle worker, and return a point in the lake."""
    page = driver.open_review(inventory)
    point = driver.select_largest_lake()
    wait_until(lambda: page.details_panel.chip_widgets[0].chip)
    return point


@contextmanager
def suspend_worker(driver):
    """Suspend the review's worker process, so that no query is answered inside the block."""
    driver.wait_for_idle_worker()
    process = driver.session.client.pool.idle_worker.process
    process.send_signal(signal.SIGSTOP)
    driver.waits_for_commands = False
    try:
        yield process
    finally:
        process.send_signal(signal.SIGCONT)
        driver.waits_for_commands = True


def cut_hole(driver, x, y):
    """Remove 0.01 km² from the current lake."""
    driver.press_keys("e")
    driver.digitize_vertices(*build_square(x, y, 100))
    driver.press_keys(ESCAPE)


def test_queued_edits_apply_in_order_to_displayed_lake(driver, inventory, centre):
    key, initial_area = driver.current_key, driver.lake["area_km2"]
    initial_rows = read_rows(inventory)
    with suspend_worker(driver):
        cut_hole(driver, centre.x() + 10, centre.y() - 50)
        cut_hole(driver, centre.x() - 110, centre.y() - 50)
        driver.press_keys("2", "a", "a")
        driver.press_keys("p" if key != driver.queue_keys[0] else "n", "r")
        rejected_key = driver.current_key
        wait_until(lambda: "Waiting for the engine" in driver.page.hint_banner.text())
        assert read_rows(inventory) == initial_rows
    driver.wait_for_commands()
    lake = driver.session.read_row(key)
    assert lake["area_km2"] == pytest.approx(initial_area - 0.02, abs=0.002)
    assert (lake["status"], lake["glacier_relation"]) == ("accepted", "ice_contact")
    assert driver.session.read_row(rejected_key)["status"] == "rejected"
    assert read_statuses(inventory) == ["accepted"] + ["candidate"] * 3 + ["rejected"]
    assert not driver.error_message


def test_queued_preview_is_applied_after_navigation(driver, centre):
    key, initial_area = driver.current_key, driver.lake["area_km2"]
    with suspend_worker(driver):
        driver.press_keys("]", "]", ENTER, "p" if key != driver.queue_keys[0] else "n")
        assert driver.current_key != key
    driver.wait_for_commands()
    assert driver.session.read_row(key)["area_km2"] > initial_area
    assert driver.controller.map_view.preview_band.numberOfVertices() == 0
    assert driver.page.offset_slider.value() == 0


def test_edit_after_pending_click_applies_to_new_lake(driver, inventory, centre):
    rejected_key = driver.current_key
    driver.press_keys("r")
    driver.canvas.setExtent(QgsRectangle.fromCenterAndSize(centre, 2000, 2000))
    wait_until(lambda: driver.page.details_panel.chip_widgets[0].chip)
    with suspend_worker(driver):
        driver.press_keys("c")
        driver.click_map(centre.x(), centre.y())
        driver.press_keys("1")
    driver.wait_for_commands()
    assert driver.current_key != rejected_key
    (lake,) = (row for row in read_rows(inventory) if row["type_reason"] == "set by an analyst")
    assert (lake["method"], lake["glacier_relation"]) == ("points", "supraglacial")


@pytest.mark.parametrize("trigger", ["close_action", "project_clear"])
def test_closing_review_saves_queued_edits(driver, inventory, centre, project, trigger):
    initial_lake = driver.lake
    with suspend_worker(driver):
        cut_hole(driver, centre.x(), centre.y())
        driver.press_keys("a")
        if trigger == "close_action":
            driver.page.review_actions.close_action.trigger()
            assert driver.page is not None
    if trigger == "project_clear":
        project.clear()
    wait_until(lambda: driver.page is None)
    (lake,) = (row for row in read_rows(inventory) if row["status"] == "accepted")
    assert lake["lake_id"] == initial_lake["lake_id"]
    assert lake["area_km2"] == pytest.approx(initial_lake["area_km2"] - 0.01, abs=0.002)


def test_failed_edit_cancels_its_accept_but_not_other_edits(driver, inventory, centre):
    key, initial_lake = driver.current_key, driver.lake
    with suspend_worker(driver) as process:
        cut_hole(driver, centre.x(), centre.y())
        driver.press_keys("a", "p" if key != driver.queue_keys[0] else "n", "r")
        wait_until(lambda: driver.session.client.pool.busy_workers)
        process.kill()
    driver.wait_for_commands()
    assert driver.session.read_row(key) == initial_lake
    assert read_statuses(inventory) == ["candidate"] * 4 + ["rejected"]
    assert initial_lake["lake_id"] in driver.error_message
    assert "not accepted" in driver.error_message


def test_query_timeout_is_reported(driver, centre, monkeypatch):
    initial_lake = driver.lake
    with suspend_worker(driver):
        monkeypatch.setattr(query_client, "QUERY_TIMEOUT_S", 0.1)
        driver.press_keys("w")
        driver.wait_for_commands()
    assert "did not respond" in driver.error_message
    assert driver.lake == initial_lake


def test_pending_edit_does_not_overwrite_external_edit(driver, inventory, centre):
    layer = driver.controller.layers.lakes_layer
    rectangle = QgsGeometry.fromRect(QgsRectangle(480_100, 3_099_000, 480_300, 3_099_100))
    with suspend_worker(driver):
        driver.press_keys("w")
        layer.startEditing()
        layer.changeGeometry(driver.current_key.fid, rectangle)
        assert layer.commitChanges()
    driver.wait_for_commands()
    assert read_outlines(inventory)[driver.lake["lake_id"]].isGeosEqual(rectangle)
    assert driver.lake["area_km2"] == pytest.approx(0.02, rel=0.002)
    assert "Another tool changed the outline" in driver.error_message


def test_review_uses_worker_that_start_page_preloaded(driver, inventory):
    service.WORKER_POOL.stop()
    driver.dock.close_review()
    wait_until(lambda: service.WORKER_POOL.idle_worker)
    preloaded_worker = service.WORKER_POOL.idle_worker
    driver.open_review(inventory)
    driver.wait_for_idle_worker()
    assert driver.session.client.pool.idle_worker is preloaded_worker


def test_large_inventory_is_written_in_thread(driver, inventory, monkeypatch):
    monkeypatch.setattr("tarnmap.plugin.review.session.MAX_FOREGROUND_LAKE_COUNT", 0)
    driver.open_review(inventory)
    driver.press_keys("a", "r", "r", "z")
    assert read_statuses(inventory) == ["accepted", *["candidate"] * 3, "rejected"]
    assert driver.page.queue_panel.progress_bar.text() == "2 of 5 reviewed"


@pytest.mark.parametrize("key", ["a", "6"])
def test_current_lake_stays_selected_when_layer_is_reloaded(driver, inventory, key):
    driver.open_review(inventory)
    layers, reloads = driver.controller.layers, []
    layers.lakes_layer.dataProvider().dataChanged.connect(lambda: reloads.append(True))
    driver.press_keys(key)
    wait_until(lambda: reloads)
    assert layers.selected_keys == [driver.current_key]


def test_start_page_neither_offers_nor_previews_basemaps(driver, inventory):
    page = driver.dock.start_page
    select_file(page.dem_combo, "/missing/dem.tif")
    driver.open_review(inventory)
    wait_until(lambda: "True colour" in driver.list_visible_layers())
    driver.dock.close_review()
    assert (page.scene_combo.count(), page.scene_panel.is_busy) == (0, False)
    assert page.get_fallback_sources().dem_path == "/missing/dem.tif"
