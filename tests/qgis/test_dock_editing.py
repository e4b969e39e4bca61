"""Outlines by points, multiple selection, suggestions, backgrounds and the card."""

import sqlite3
from contextlib import closing

import pytest
from dock_driver import ENTER, ESCAPE, RIGHT_BUTTON, read_rows, read_statuses, wait_until
from osgeo import gdal
from qgis.core import QgsGeometry, QgsRasterLayer, QgsRectangle, QgsSettings
from qgis.PyQt.QtCore import QDate, Qt
from qgis.PyQt.QtWidgets import QMessageBox

from tarnmap.common.schema import Doubt, LayerName
from tarnmap.plugin.dock import point_tool
from tarnmap.plugin.dock.identity_dialog import IdentityDialog
from tarnmap.plugin.dock.key_overview import KeyOverview
from tarnmap.plugin.dock.weights import HAS_ASKED_SETTING
from tarnmap.plugin.review.geometry import (
    make_valid_polygons,
    parse_wkb,
    serialize_wkb,
    subtract_outlines,
)
from tarnmap.plugin.review.session import REVIEWER_SETTING
from tarnmap.plugin.review.store import FeatureKey, InventoryStore


class LargestLake:
    """The largest lake of an inventory, which a test alters before it opens the review."""

    def __init__(self, inventory):
        self.store = InventoryStore(str(inventory))
        areas = self.store.read_all_rows(["area_km2"])
        self.key = max(areas, key=lambda key: areas[key]["area_km2"])
        self.row = self.store.read_rows([self.key])[self.key]
        self.outline = parse_wkb(self.row["geom"])
        self.centre = self.outline.boundingBox().center()
        suggestion_keys = [key for key in areas if key.layer_name == LayerName.SUGGESTIONS]
        self.store.write_rows(dict.fromkeys(suggestion_keys))

    def build_row(self, south_m, north_m, **values):
        """Return the lake's row for the strip between two offsets from its centre."""
        x, y = self.centre.x(), self.centre.y()
        strip = QgsGeometry.fromRect(QgsRectangle(x - 1000, y + south_m, x + 1000, y + north_m))
        outline = make_valid_polygons(self.outline.intersection(strip))
        measurements = {"geom": serialize_wkb(outline), "area_km2": outline.area() / 1e6}
        return self.row | measurements | values


@pytest.fixture
def lake(inventory):
    return LargestLake(inventory)


def build_suggestion_key(fid):
    return FeatureKey(LayerName.SUGGESTIONS, 9000 + fid)


def test_points_complete_lake_and_absorb_its_fragment(driver, inventory, lake):
    (fragment_key,) = lake.store.get_unused_keys(1)
    lake.store.write_rows(
        {
            lake.key: lake.build_row(-1000, 100),
            fragment_key: lake.build_row(300, 1000, lake_id="fragment", note="north end"),
        }
    )
    driver.open_review(inventory)
    driver.select_largest_lake()
    initial_rows, x, y = read_rows(inventory), lake.centre.x(), lake.centre.y()
    preview_band = driver.controller.map_view.preview_band
    driver.press_keys("c")
    driver.click_map(x, y + 200)
    completed_area = preview_band.asGeometry().area()
    assert completed_area == pytest.approx(lake.outline.area(), rel=0.03)
    assert f"Changes {lake.row['lake_id']} by +" in driver.page.hint_banner.text()
    driver.click_map(x, y + 350, RIGHT_BUTTON)
    assert preview_band.asGeometry().area() < completed_area
    driver.press_keys("z")
    assert preview_band.asGeometry().area() == pytest.approx(completed_area)
    assert read_rows(inventory) == initial_rows

    driver.press_keys(ENTER)
    assert (driver.current_key, len(read_rows(inventory))) == (lake.key, 5)
    assert driver.lake["area_km2"] == pytest.approx(lake.row["area_km2"], rel=0.03)
    fields = ("method", "confidence", "drawn_fraction", "note")
    assert [driver.lake[name] for name in fields] == ["points", None, 0, "north end"]
    driver.press_keys("z")
    assert read_rows(inventory) == initial_rows
    driver.click_map(x, y + 200)
    driver.press_keys(ESCAPE, ENTER)
    assert read_rows(inventory) == initial_rows


@pytest.mark.parametrize("north_offset_m", [-100, 330])
def test_point_in_lake_or_in_its_fragment_completes_it(driver, inventory, lake, north_offset_m):
    (fragment_key,) = lake.store.get_unused_keys(1)
    lake.store.write_rows(
        {
            lake.key: lake.build_row(-1000, 100),
            fragment_key: lake.build_row(300, 1000, lake_id="fragment"),
        }
    )
    driver.open_review(inventory)
    driver.select_largest_lake()
    x, y = lake.centre.x(), lake.centre.y() + north_offset_m
    driver.press_keys("c")
    driver.click_map(x, y)
    driver.press_keys(ENTER)
    assert (driver.current_key, len(read_rows(inventory))) == (lake.key, 5)
    assert driver.lake["area_km2"] == pytest.approx(lake.row["area_km2"], rel=0.03)
    driver.click_map(x, y)
    assert "is unchanged" in driver.page.hint_banner.text()


def test_point_in_separate_neighbour_leaves_current_lake(driver, inventory, lake, monkeypatch):
    monkeypatch.setattr(point_tool, "NEIGHBOURHOOD_FACTOR", 100)
    driver.open_review(inventory)
    driver.select_largest_lake()
    areas = {key: driver.session.lakes[key]["area_km2"] for key in driver.queue_keys}
    neighbour_key = sorted(areas, key=areas.get)[-2]
    point = driver.session.read_outline(neighbour_key).poleOfInaccessibility(1)[0].asPoint()
    driver.press_keys("c")
    driver.click_map(point.x(), point.y())
    driver.wait_for_final_proposal()
    draft = driver.controller.point_tool.draft
    assert draft.fragment_key == draft.key == draft.proposal.key == neighbour_key
    driver.press_keys(ENTER)
    assert driver.session.read_row(lake.key) == lake.row


def test_points_outline_known_lake_anew_and_weights_are_offered_once(driver, inventory, lake):
    known_row = lake.build_row(-1000, 0, doubt=Doubt.KNOWN_NOT_FOUND.value, review_priority=1)
    lake.store.write_rows({lake.key: None, build_suggestion_key(1): known_row})
    QgsSettings().remove(HAS_ASKED_SETTING)
    page = driver.open_review(inventory)
    assert "Known lake" in driver.summary
    assert page.queue_panel.progress_bar.text() == "0 of 5 reviewed"
    wait_until(lambda: page.details_panel.chip_widgets[0].chip)
    driver.press_keys("c")
    wait_until(lambda: page.findChild(QMessageBox) or driver.error_message)
    assert not driver.error_message
    dialog = page.findChild(QMessageBox)
    assert "sam2.1" in dialog.text() and "MB" in dialog.text()
    next(button for button in dialog.buttons() if button.text() == "Not Now").click()
    driver.press_keys("c", "c")
    assert not any(dialog.isVisible() for dialog in page.findChildren(QMessageBox))

    driver.click_map(lake.centre.x(), lake.centre.y() - 100)
    driver.press_keys("a")
    (accepted,) = (row for row in read_rows(inventory) if row["status"] == "accepted")
    assert (accepted["lake_id"], accepted["doubt"]) == (lake.row["lake_id"], None)
    assert accepted["area_km2"] == pytest.approx(lake.row["area_km2"], rel=0.03)
    assert not read_rows(inventory, "suggestions")
    assert driver.lake["status"] == "candidate"


def test_suggestions_are_ordered_merged_and_dropped_when_covered(driver, inventory, lake):
    rows = {
        build_suggestion_key(1): lake.build_row(200, 300, lake_id=None, confidence=0.2),
        build_suggestion_key(2): lake.build_row(-5, 1000, lake_id=None, confidence=0.4, note="ice"),
    }
    lake.store.write_rows({lake.key: lake.build_row(-1000, 0), **rows})
    page = driver.open_review(inventory)
    driver.select_combo_item(page.queue_panel.status_combo, "Suggestions")
    assert driver.queue_keys == list(reversed(rows))
    driver.press_keys("a")
    merged = driver.session.read_row(lake.key)
    assert (merged["status"], merged["note"], len(read_rows(inventory))) == ("accepted", "ice", 5)
    assert merged["area_km2"] == pytest.approx(lake.row["area_km2"])
    wait_until(lambda: driver.queue_keys == [] and driver.current_key is None)
    driver.press_keys("z")
    wait_until(lambda: set(driver.queue_keys) == set(rows))


def test_subtraction_leaves_no_sliver():
    def build_box(*bounds):
        return QgsGeometry.fromRect(QgsRectangle(*bounds))

    remainder = subtract_outlines(build_box(0, 0, 200, 100), [build_box(3, -10, 150, 110)], 10)
    assert remainder.isGeosEqual(build_box(150, 0, 200, 100))
    assert subtract_outlines(build_box(0, 0, 5, 5), [build_box(5, 0, 50, 50)], 10).area() == 25


def test_keys_act_on_all_selected_lakes(driver, inventory):
    page = driver.open_review(inventory)
    driver.click_queue_row(2, Qt.KeyboardModifier.ShiftModifier)
    keys = driver.queue_keys[:3]
    assert driver.summary.startswith("3 lakes selected")
    assert sorted(driver.controller.layers.selected_keys) == sorted(keys)

    def read_types():
        rows = map(driver.session.read_row, keys)
        return {(row["lake_type"], row["glacier_relation"], row["dam"]) for row in rows}

    driver.press_keys("1", "7")
    assert read_types() == {("contemporary_glacial", "supraglacial", "ice")}
    driver.press_keys("4")
    assert read_types() == {("other", "not_glacier_fed", "unknown")}
    driver.press_keys("2", "a")
    assert read_statuses(inventory) == ["accepted"] * 3 + ["candidate"] * 2
    assert (driver.current_key, driver.controller.selected_keys) == (driver.queue_keys[3], [])

    driver.controller.layers.lakes_layer.selectByIds([key.fid for key in driver.queue_keys[3:]])
    assert len(page.queue_panel.table_view.selectionModel().selectedRows()) == 2
    driver.press_keys("3", "r")
    assert read_statuses(inventory) == ["accepted"] * 3 + ["rejected"] * 2
    driver.select_combo_item(page.queue_panel.status_combo, "All lakes")
    driver.select_combo_item(page.queue_panel.type_combo, "Ice contact")
    assert sorted(driver.queue_keys) == sorted(keys)
    model = driver.controller.queue_model
    assert model.data(model.index(0, 2)) == "Ice contact"


def test_dialog_sets_name_date_and_reviewer(driver, inventory):
    page = driver.open_review(inventory)
    initial_state = read_rows(inventory), dict(driver.session.store.provenance)
    driver.press_keys("i")
    dialog = page.findChild(IdentityDialog)
    dialog.name_edit.setText(" Imja Tsho ")
    dialog.date_edit.setDate(QDate(2021, 10, 5))
    dialog.reviewer_edit.setText("Reviewer 2")
    dialog.accept()
    key = driver.current_key
    driver.press_keys("n", "a")
    QgsSettings().remove(REVIEWER_SETTING)
    lakes = read_rows(inventory)
    assert driver.session.read_row(key)["name"] == "Imja Tsho"
    assert {lake["acquired"] for lake in lakes} == {"2021-10-05"}
    assert InventoryStore(str(inventory)).provenance["acquired"] == "2021-10-05"
    assert [lake["reviewed_by"] for lake in lakes].count("Reviewer 2") == 2
    driver.press_keys("z", "z", "z")
    provenance = InventoryStore(str(inventory)).provenance
    assert provenance.pop("edited")
    assert (read_rows(inventory), provenance) == initial_state


def test_card_shows_hazard_rank_and_odd_status_as_text(driver, inventory):
    with gdal.OpenEx(str(inventory), gdal.OF_VECTOR | gdal.OF_UPDATE) as dataset:
        for sql in (
            "ALTER TABLE lakes ADD COLUMN hazard_rank REAL",
            "ALTER TABLE lakes ADD COLUMN hazard_reason TEXT",
            "UPDATE lakes SET hazard_rank = 3, hazard_reason = '<b>steep</b> dam'",
            "UPDATE lakes SET status = ' Accepted' WHERE fid > 1",
        ):
            dataset.ExecuteSQL(sql)
    page = driver.open_review(inventory)
    assert "Hazard rank 3: <b>steep</b> dam" in driver.summary
    assert page.queue_panel.progress_bar.text() == "4 of 5 reviewed"
    driver.press_keys("?")
    assert page.findChild(KeyOverview).isVisible()


def test_backgrounds_have_local_stretch_glaciers_and_project_layers(
    driver, inventory, scene_paths, project
):
    with closing(sqlite3.connect(inventory)) as database, database:
        database.execute(
            "UPDATE provenance SET value = json_set(value, '$.glaciers', ?) WHERE key = 'settings'",
            [scene_paths["mask"]],
        )
    user_layer = project.addMapLayer(QgsRasterLayer(scene_paths["dem"], "Aerial"))
    page = driver.open_review(inventory)
    wait_until(lambda: project.mapLayersByName("Hillshade (lakes)"))
    wait_until(lambda: "Glaciers" in driver.list_visible_layers())
    (glaciers,) = project.mapLayersByName("Glaciers (lakes)")
    assert glaciers.featureCount() == 5

    (shadows,) = project.mapLayersByName("Shadows (lakes)")

    def get_maximum():
        return shadows.renderer().blueContrastEnhancement().maximumValue()

    scene_maximum = get_maximum()
    driver.press_keys("b", "b")
    wait_until(lambda: get_maximum() < scene_maximum)
    first_maximum = get_maximum()
    driver.press_keys("n")
    wait_until(lambda: get_maximum() != first_maximum)

    menu = page.tool_panel.background_menu
    menu.aboutToShow.emit()
    (action,) = menu.actions()
    action.trigger()
    backgrounds = []
    for _ in range(7):
        backgrounds.append(driver.list_visible_layers()[-1])
        driver.press_keys("b")
    assert backgrounds[:2] == ["Aerial", "True colour"] and backgrounds[-1] == "Aerial"
    action.trigger()
    assert driver.controller.layers.group.findLayer(user_layer) is None
    assert project.layerTreeRoot().findLayer(user_layer)
