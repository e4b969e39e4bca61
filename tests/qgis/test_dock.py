import shutil
import sqlite3
from contextlib import closing

import processing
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
from qgis.core import QgsFeature, QgsGeometry, QgsPointXY, QgsRasterLayer, QgsRectangle
from qgis.gui import QgsMapToolPan
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QDialogButtonBox

from tarnmap.common.schema import LayerName
from tarnmap.plugin.dock.bulk_dialogs import PAGE_SIZE, CleanUpDialog, ContactSheetDialog
from tarnmap.plugin.dock.start_page import select_file


def test_map_button_and_keys_complete_review_of_imja(driver, data_directory, tmp_path, project):
    for file_type in ("image", "dem"):
        shutil.copyfile(
            data_directory / f"scenes/test/imja_{file_type}.tif", tmp_path / f"imja_{file_type}.tif"
        )
    start_page = driver.dock.start_page
    start_page.scene_combo.setLayer(
        project.addMapLayer(QgsRasterLayer(str(tmp_path / "imja_image.tif"), "s"))
    )
    select_file(start_page.dem_combo, str(tmp_path / "imja_dem.tif"))
    driver.click_button(start_page.map_button)
    driver.wait_for_review()
    path, page = tmp_path / "imja_image_lakes.gpkg", driver.page
    first_outlines = read_outlines(path)
    assert driver.lake["review_priority"] == max(
        lake["review_priority"] for lake in read_rows(path)
    )
    first_lake_id = driver.lake["lake_id"]
    driver.press_keys("r", "f")

    centre = driver.select_largest_lake()
    imja = driver.lake
    assert 1 < imja["area_km2"] < 2
    driver.press_keys("2", "e")
    driver.digitize_vertices(*build_square(centre.x(), centre.y(), 100))
    assert driver.lake["area_km2"] == pytest.approx(imja["area_km2"] - 0.01, abs=0.002)
    driver.press_keys(ESCAPE, "l", "]", "]", ENTER)
    driver.type_note("calving, far side")
    driver.press_keys("a")
    while driver.current_key:
        driver.press_keys("a")

    lakes = {lake["lake_id"]: lake for lake in read_rows(path)}
    assert read_statuses(path) == ["accepted"] * (len(lakes) - 2) + ["flagged", "rejected"]
    assert lakes[first_lake_id]["status"] == "rejected"
    assert all(lake["reviewed_by"] and lake["reviewed_at"] for lake in lakes.values())
    edited_lake = lakes[imja["lake_id"]]
    assert (edited_lake["glacier_relation"], edited_lake["note"]) == (
        "ice_contact",
        "calving, far side",
    )
    assert edited_lake["area_km2"] > imja["area_km2"]
    assert edited_lake["area_km2"] == pytest.approx(
        read_outlines(path)[edited_lake["lake_id"]].area() / 1e6, rel=0.002
    )
    assert read_outlines(path, "originals")[edited_lake["lake_id"]].equals(
        first_outlines[edited_lake["lake_id"]]
    )
    assert page.queue_panel.progress_bar.text() == f"{len(lakes) - 1} of {len(lakes)} reviewed"
    assert not driver.error_message


def test_continue_button_resumes_at_first_candidate(driver, inventory):
    driver.open_review(inventory)
    driver.press_keys("a", "r")
    third_key = driver.current_key
    driver.dock.close_review()
    driver.dock.start_page.continue_button.click()
    driver.wait_for_review()
    assert (driver.current_key, len(driver.queue_keys)) == (third_key, 3)


def test_map_selection_and_queue_row_stay_synchronized(driver, inventory):
    page = driver.open_review(inventory)
    driver.press_keys("n")
    second_key, point = driver.current_key, driver.outline.pointOnSurface().asPoint()
    assert driver.canvas.extent().contains(driver.outline.boundingBox())
    driver.press_keys("p")
    driver.canvas.setExtent(QgsRectangle.fromCenterAndSize(point, 500, 500))
    driver.click_map(point.x(), point.y())
    assert (driver.current_key, page.queue_panel.table_view.currentIndex().row()) == (second_key, 1)
    driver.controller.layers.lakes_layer.selectByIds([driver.queue_keys[3].fid])
    assert page.queue_panel.table_view.currentIndex().row() == 3


def test_filters_and_sorting_update_queue(driver, inventory):
    page = driver.open_review(inventory)
    page.queue_panel.table_view.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    areas = [driver.session.lakes[key]["area_km2"] for key in driver.queue_keys]
    assert areas == sorted(areas)
    page.queue_panel.min_area_spin_box.setValue(0.1)
    assert len(driver.queue_keys) == 2
    page.queue_panel.extent_check_box.setChecked(True)
    assert len(driver.queue_keys) == 1
    driver.press_keys("f")
    driver.select_combo_item(page.queue_panel.status_combo, "Flagged")
    assert driver.lake["status"] == "flagged"


def test_shortcuts_require_review_focus_and_map_tool(driver, inventory):
    page = driver.open_review(inventory)
    driver.type_note("far, a raft <b>")
    QTest.keyClick(page.queue_panel.table_view, "a", Qt.KeyboardModifier.ControlModifier)
    driver.canvas.setMapTool(pan := QgsMapToolPan(driver.canvas))
    QTest.keyClick(driver.canvas, "a")
    assert read_statuses(inventory) == ["candidate"] * 5
    driver.canvas.unsetMapTool(pan)
    driver.press_keys(ESCAPE)
    QTest.keyClick(driver.canvas, "a")
    (accepted,) = (lake for lake in read_rows(inventory) if lake["status"] == "accepted")
    assert accepted["note"] == "far, a raft <b>"


def test_keys_hide_outlines_and_switch_basemap(driver, inventory):
    page = driver.open_review(inventory)

    wait_until(lambda: len(driver.controller.layers.group.findLayers()) == 8)
    wait_until(lambda: len(page.details_panel.chip_widgets[0].chip.get("images", ())) == 5)
    driver.press_keys("h", "b", "b", "b")
    assert driver.list_visible_layers() == ["Not seen", "NDWI"]
    ndwi = driver.controller.layers.group.findLayers()[-2].layer().dataProvider()
    assert ndwi.sample(driver.select_largest_lake(), 5)[0] > 0.5
    assert inventory.stem in driver.list_visible_layers()


def test_split_and_merge_preserve_area_and_lake_id(driver, inventory):
    driver.open_review(inventory)
    centre, original_lake = driver.select_largest_lake(), driver.lake
    driver.press_keys("s")
    driver.digitize_vertices(
        (centre.x() - 550, centre.y() + 100), (centre.x() + 550, centre.y() + 100)
    )
    lakes = read_rows(inventory)
    assert len({lake["lake_id"] for lake in lakes}) == 6
    assert driver.lake["lake_id"] == original_lake["lake_id"]
    assert driver.lake["area_km2"] + lakes[-1]["area_km2"] == pytest.approx(
        original_lake["area_km2"]
    )
    driver.press_keys(ESCAPE, "m")
    assert len(read_rows(inventory)) == 5
    assert driver.lake["area_km2"] == pytest.approx(original_lake["area_km2"])
    assert len(driver.outline.asGeometryCollection()) == 1


def test_slider_smoothing_patch_and_alternative_change_outline(driver, inventory):
    page = driver.open_review(inventory)
    centre, initial_area = driver.select_largest_lake(), driver.lake["area_km2"]
    areas = []
    for step in (-10, -3, 3, 10):
        page.offset_slider.setValue(step)
        driver.wait_for_commands()
        areas.append(driver.controller.map_view.preview_band.asGeometry().area() / 1e6)
    assert areas[0] < areas[1] < initial_area < areas[2] < areas[3]
    page.offset_slider.sliderReleased.emit()
    driver.wait_for_commands()
    assert driver.lake["area_km2"] == pytest.approx(areas[3], rel=0.002)
    driver.press_keys("w", "d")
    assert driver.lake["area_km2"] == pytest.approx(areas[3], rel=0.005)
    driver.digitize_vertices(
        (centre.x(), centre.y()),
        (centre.x() + 600, centre.y()),
        (centre.x() + 600, centre.y() + 200),
    )
    assert driver.lake["area_km2"] > areas[3] + 0.02
    assert (driver.lake["method"], driver.lake["confidence"]) == ("analyst", None)
    assert 0.1 < driver.lake["drawn_fraction"] < 0.4  # the patch, but not the offset shore
    driver.press_keys(ESCAPE, "o")
    assert "as first mapped" in page.hint_banner.text()
    driver.press_keys(ENTER)
    assert driver.lake["area_km2"] == pytest.approx(initial_area)


def test_repeated_click_adds_missed_lake_once(driver, inventory):
    driver.open_review(inventory)
    centre, missed_lake = driver.select_largest_lake(), driver.lake
    driver.session.store.write_rows({driver.current_key: None})
    driver.open_review(inventory)
    driver.canvas.setExtent(QgsRectangle.fromCenterAndSize(centre, 2000, 2000))
    driver.press_keys("c")
    for _ in range(2):
        driver.click_map(centre.x(), centre.y())
        driver.press_keys(ENTER)
    assert len(read_rows(inventory)) == 5
    assert (driver.lake["status"], driver.lake["method"]) == ("accepted", "points")
    assert driver.lake["area_km2"] == pytest.approx(missed_lake["area_km2"], rel=0.01)
    assert driver.lake["elevation_m"] == pytest.approx(missed_lake["elevation_m"], abs=2)


def test_accepting_suggestion_moves_it_to_lakes(driver, inventory):
    driver.open_review(inventory)
    key, lake = driver.current_key, driver.lake
    suggestion_key = key._replace(layer_name=LayerName.SUGGESTIONS, fid=9999)
    driver.session.store.write_rows(
        {key: None, suggestion_key: lake | {"lake_id": None, "review_priority": 2}}
    )
    page = driver.open_review(inventory)
    driver.select_combo_item(page.queue_panel.status_combo, "Suggestions")
    driver.press_keys("a")
    assert read_rows(inventory)[-1]["lake_id"].startswith(lake["lake_id"])
    assert read_statuses(inventory).count("accepted") == 1
    assert 9999 not in {row["fid"] for row in read_rows(inventory, "suggestions")}
    driver.press_keys("z")
    assert (len(read_rows(inventory)), driver.current_key) == (4, suggestion_key)


def test_external_edits_are_measured_and_undoable(driver, inventory):
    driver.open_review(inventory)
    initial_rows = read_rows(inventory)
    layer, fid = driver.controller.layers.lakes_layer, driver.current_key.fid
    layer.startEditing()
    layer.changeGeometry(
        fid, QgsGeometry.fromRect(QgsRectangle(480_100, 3_099_000, 480_300, 3_099_100))
    )
    new_feature = QgsFeature(layer.fields())
    new_feature.setGeometry(QgsGeometry.fromPointXY(QgsPointXY(480_500, 3_099_500)).buffer(50, 8))
    layer.addFeature(new_feature)
    driver.press_keys("a")
    lakes = {lake["fid"]: lake for lake in read_rows(inventory)}
    assert lakes[fid]["status"] == "accepted"
    assert lakes[fid]["area_km2"] == pytest.approx(0.02, rel=0.002)
    fields = ("method", "confidence", "drawn_fraction")
    assert [lakes[fid][name] for name in fields] == ["analyst", None, 1]
    assert (lakes[6]["lake_id"][:2], lakes[6]["status"]) == ("GL", "candidate")
    assert layer.getFeature(fid)["status"] == "accepted"
    layer.rollBack()
    driver.press_keys("z", "z")
    assert read_rows(inventory) == initial_rows


def test_clean_up_dialog_shows_counts_and_adds_one_undo_entry(driver, inventory):
    page = driver.open_review(inventory)
    driver.press_keys("u")
    dialog = page.findChild(CleanUpDialog)
    dialog.min_area_spin_box.setValue(0.03)
    dialog.min_confidence_spin_box.setValue(0.5)
    dialog.min_area_check_box.setChecked(True)
    dialog.min_confidence_check_box.setChecked(True)
    assert dialog.count_label.text() == "Of 5 candidates, 2 will be rejected and 3 accepted."
    dialog.button_box.button(QDialogButtonBox.StandardButton.Ok).click()
    assert read_statuses(inventory) == ["accepted"] * 3 + ["rejected"] * 2
    driver.press_keys("z")
    assert read_statuses(inventory) == ["candidate"] * 5
    assert len(driver.queue_keys) == 5


def test_contact_sheet_rejects_selected_and_accepts_others(driver, inventory):
    page = driver.open_review(inventory)
    driver.press_keys("g")
    sheet = page.findChild(ContactSheetDialog)
    wait_until(sheet.accept_button.isEnabled)
    sheet.resize(700, 400)
    sheet.chip_list.addItems(["0.001 km²"] * (PAGE_SIZE - 5))
    last_item = sheet.chip_list.item(PAGE_SIZE - 1)
    assert sheet.chip_list.viewport().rect().contains(sheet.chip_list.visualItemRect(last_item))
    chip_position = sheet.chip_list.visualItemRect(sheet.chip_list.item(1)).center()
    QTest.mouseClick(sheet.chip_list.viewport(), Qt.MouseButton.LeftButton, pos=chip_position)
    rejected_key = sheet.page_keys[1]
    sheet.accept_button.click()
    assert read_statuses(inventory) == ["accepted"] * 4 + ["rejected"]
    assert driver.session.read_row(rejected_key)["status"] == "rejected"


def test_classification_keeps_analyst_type(driver, inventory, scene_paths):
    driver.open_review(inventory)
    driver.press_keys("4")
    lake_id = driver.lake["lake_id"]
    parameters = {"SCENE": scene_paths["image"], "METHOD": "10km", "OUTPUT": "TEMPORARY_OUTPUT"}
    output = processing.run(
        "tarnmap:classifylakes", parameters | {"INPUT": driver.controller.layers.lakes_layer}
    )
    types = {lake["lake_id"]: lake["lake_type"] for lake in read_rows(output["OUTPUT"])}
    assert types.pop(lake_id) == "other"
    assert set(types.values()) == {"contemporary_glacial"}


def test_import_button_opens_external_polygons(driver, scene_paths, tmp_path):
    geojson_path = tmp_path / "external.geojson"
    ring = QgsGeometry.fromPointXY(QgsPointXY(86.8162, 28.0097)).buffer(0.002, 4)
    geojson_path.write_text(
        f'{{"type": "Feature", "properties": {{"Name": "Tsho"}}, "geometry": {ring.asJson()}}}'
    )
    select_file(driver.dock.start_page.scene_combo, scene_paths["image"])
    driver.click_button_and_select_file(driver.dock.start_page.import_button, geojson_path)
    driver.wait_for_review()
    imported_area = driver.lake["area_km2"]
    driver.press_keys("o", "a")
    (lake,) = read_rows(tmp_path / "external_lakes.gpkg")
    assert (lake["name"], lake["status"]) == ("Tsho", "accepted")
    assert lake["area_km2"] > 2 * imported_area


def test_failed_mapping_shows_cause(driver, scene_paths, tmp_path):
    select_file(driver.dock.start_page.scene_combo, scene_paths["dem"])
    driver.dock.start_page.map_button.click()
    wait_until(lambda: bool(driver.error_message))
    assert "only one band" in driver.error_message
    assert driver.dock.start_page.map_button.isEnabled()


def test_moved_locked_or_read_only_file_keeps_current_lake(driver, inventory):
    driver.open_review(inventory)
    key, moved_path = driver.current_key, inventory.rename(inventory.with_name("moved.gpkg"))
    driver.press_keys("a")
    assert "moved or deleted" in driver.error_message
    moved_path.rename(inventory)
    with closing(sqlite3.connect(inventory)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        driver.press_keys("a")
    assert "locked" in driver.error_message
    contents = inventory.read_bytes()
    inventory.write_bytes(
        contents[:18] + b"\3" + contents[19:]
    )  # read-only to SQLite, even for root
    driver.press_keys("a")
    assert "read-only" in driver.error_message
    inventory.write_bytes(contents)
    assert (driver.current_key, read_statuses(inventory)) == (key, ["candidate"] * 5)
    driver.press_keys("a")
    assert driver.session.read_row(key)["status"] == "accepted"
    assert not driver.error_message


def test_clearing_project_closes_review_and_saves_note(driver, inventory, project):
    page = driver.open_review(inventory)
    session = driver.session
    wait_until(lambda: page.details_panel.chip_widgets[0].chip)
    driver.type_note("unfinished")
    project.clear()
    assert driver.page is None
    assert session.client.pool.idle_worker is None
    assert "unfinished" in {lake["note"] for lake in read_rows(inventory)}


def test_flagged_lakes_do_not_count_as_reviewed(driver, inventory):
    page = driver.open_review(inventory)
    driver.press_keys("a", "a", "r", "f", "a")
    assert page.queue_panel.progress_bar.text() == "4 of 5 reviewed"
    assert "Flagged lakes still need a decision: 1" in driver.summary
    driver.select_combo_item(page.queue_panel.status_combo, "Flagged")
    driver.press_keys("a")
    assert page.queue_panel.progress_bar.text() == "5 of 5 reviewed"
    assert "Every lake is reviewed" in driver.summary


def test_priority_column_shows_review_priority(driver, inventory):
    driver.open_review(inventory)
    model = driver.controller.queue_model
    assert model.headerData(4, Qt.Orientation.Horizontal) == "Priority"
    assert model.data(model.index(0, 4)) == f"{driver.lake['review_priority']:.2f}"


def test_saving_note_keeps_previewed_outline(driver, inventory):
    driver.open_review(inventory)
    key, initial_area = driver.current_key, driver.lake["area_km2"]
    driver.press_keys("]", "]", "]")
    driver.type_note("grown")
    driver.press_keys("a")
    lake = driver.session.read_row(key)
    assert (lake["status"], lake["note"]) == ("accepted", "grown")
    assert lake["area_km2"] > initial_area


def test_review_can_be_closed_while_it_opens(driver, inventory, project, scene_paths):
    driver.dock.open_review(str(inventory))
    driver.dock.close_review()
    assert driver.page is None
    project.clear()
    driver.dock.open_review(str(inventory))
    while not project.mapLayers():
        QApplication.processEvents()
    project.clear()
    assert driver.page is None
    driver.dock.open_review(scene_paths["dem"])
    wait_until(lambda: driver.error_message)
    assert "not a Tarnmap inventory" in driver.error_message
    assert driver.dock.start_page.isEnabled()
