"""Runs inside the QGIS desktop for test_desktop.py, and writes each check's result as JSON.

The checks run in order, and each starts from the state that the previous one left.
"""

import gc
import json
import os
import shutil
import sys
import traceback
from pathlib import Path

import processing
import qgis.utils
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsSettings,
    QgsVectorLayer,
)
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import (
    QAbstractButton,
    QApplication,
    QDialogButtonBox,
    QMenu,
    QTextEdit,
    QToolButton,
)

CONFIG = json.loads(os.environ["TEST_CONFIG"])
OUTPUT_DIRECTORY = Path(CONFIG["output_directory"])
INVENTORY_PATH = OUTPUT_DIRECTORY / "reviewed.gpkg"
LAYOUT_DELAY_MS = 300
IMPORTED_PATH = OUTPUT_DIRECTORY / "imported.gpkg"

sys.path.insert(0, CONFIG["support_directory"])
qgis.utils.loadPlugin("tarnmap")
qgis.utils.startPlugin("tarnmap")

from dock_driver import (  # noqa: E402
    ENTER,
    LEFT_BUTTON,
    DockDriver,
    build_square,
    read_rows,
    read_statuses,
    wait_until,
)

from tarnmap.jobs.queries import ChipsQuery  # noqa: E402
from tarnmap.plugin.dock.bulk_dialogs import CleanUpDialog, ContactSheetDialog  # noqa: E402
from tarnmap.plugin.dock.identity_dialog import IdentityDialog  # noqa: E402
from tarnmap.plugin.dock.weights import HAS_ASKED_SETTING  # noqa: E402
from tarnmap.plugin.engine import service  # noqa: E402


class RecordingDriver(DockDriver):
    """Records the buttons that it clicks, to prove that none is left out."""

    def __init__(self):
        iface = qgis.utils.iface
        click_menu_entry(get_raster_submenu(), "Map and Review Lakes")
        super().__init__(iface.mapCanvas(), qgis.utils.plugins["tarnmap"].dock)
        self.clicked_names = set()

    def click_button(self, button):
        self.clicked_names.add(get_button_name(button))
        super().click_button(button)

    def click_tool_button(self, name):
        """Click the button `name`, or the entry `name` of a button's menu."""
        for button in self.page.findChildren(QToolButton):
            if get_button_name(button) == name:
                return self.click_button(button)
            if button.menu() and name in [action.text() for action in button.menu().actions()]:
                self.clicked_names.add(get_button_name(button))
                click_menu_entry(button.menu(), name)
                return self.wait_for_commands()
        raise AssertionError(f"no button or menu entry is named {name}")

    def click_inventory_entry(self, text):
        button = self.page.queue_panel.menu_button
        self.clicked_names.add(get_button_name(button))
        click_menu_entry(button.menu(), text)
        self.wait_for_commands()


def get_button_name(button):
    action = button.defaultAction() if isinstance(button, QToolButton) else None
    return action.text() if action else button.objectName()


def get_raster_submenu():
    actions = qgis.utils.iface.rasterMenu().actions()
    (action,) = (action for action in actions if action.text() == "&Tarnmap")
    return action.menu()


def click_menu_entry(menu: QMenu, text):
    (action,) = (action for action in menu.actions() if action.text() == text)
    menu.show()
    QTest.mouseClick(menu, LEFT_BUTTON, pos=menu.actionGeometry(action).center())


def run_open_dialog(**parameters):
    """Enter `parameters` in the one open algorithm dialog, click Run, and return the results."""
    gc.collect()  # Run does nothing unless the plugin has kept a reference to the dialog
    (dialog,) = (
        widget
        for widget in QApplication.topLevelWidgets()
        if isinstance(widget, QgsProcessingAlgorithmDialogBase) and widget.isVisible()
    )
    outcomes = []
    try:
        dialog.setParameters(parameters)
        values = dialog.createProcessingParameters()
        assert values.get("CATALOGUE") == parameters.get("CATALOGUE")
        is_valid, message = dialog.algorithm().checkParameterValues(
            values, dialog.processingContext()
        )
        assert is_valid, message  # Run would block in a message box
        dialog.algorithmFinished.connect(lambda *outcome: outcomes.append(outcome))
        QTest.mouseClick(dialog.runButton(), LEFT_BUTTON)
        wait_until(lambda: outcomes, timeout_s=240)
        is_successful, results = outcomes[0]
        assert is_successful, dialog.findChild(QTextEdit, "txtLog").toPlainText()
        return results
    finally:
        dialog.close()


def count_features(uri):
    return QgsVectorLayer(str(uri)).featureCount()


def check_every_parameter_has_widget(driver):
    for algorithm in QgsApplication.processingRegistry().providerById("tarnmap").algorithms():
        dialog = processing.createAlgorithmDialog(algorithm.id())
        names = {parameter.name() for parameter in algorithm.parameterDefinitions()}
        assert names <= set(dialog.mainWidget().wrappers), algorithm.id()
        dialog.close()


def check_map_lakes_dialog_adds_styled_layer(driver):
    project = QgsProject.instance()
    project.addMapLayer(QgsRasterLayer(CONFIG["image"], "scene"))
    dialog = processing.createAlgorithmDialog("tarnmap:maplakes")
    dialog.show()
    run_open_dialog()
    assert sorted(layer.name() for layer in project.mapLayers().values()) == ["Lakes", "scene"]
    (layer,) = project.mapLayersByName("Lakes")
    assert (layer.featureCount(), layer.renderer().classAttribute()) == (5, "status")
    project.removeMapLayer(layer)


def check_get_imagery_entry_writes_scene(driver):
    texts = [action.text() for action in get_raster_submenu().actions()]
    assert texts == ["Map and Review Lakes", "Get Imagery…"]
    path = str(OUTPUT_DIRECTORY / "fetched.tif")
    click_menu_entry(get_raster_submenu(), "Get Imagery…")
    run_open_dialog(
        EXTENT="481000,483000,3097000,3099000 [EPSG:32645]",
        START="2020-06-01",
        END="2020-10-31",
        CATALOGUE=CONFIG["catalog_url"],
        DEM=None,
        OUTPUT=path,
    )
    assert gdal.Info(path, format="json")["size"] == [200, 200]


def check_start_page_buttons_write_inventories(driver):
    page = driver.dock.start_page
    driver.click_button_and_select_file(page.scene_directory_button, OUTPUT_DIRECTORY)
    assert page.scene_combo.currentText() == OUTPUT_DIRECTORY.name
    driver.click_button_and_select_file(page.scene_browse_button, CONFIG["image"])
    driver.click_button_and_select_file(page.dem_browse_button, CONFIG["dem"])
    page.output_widget.setFilePath(str(INVENTORY_PATH))
    driver.click_button(page.map_button)
    driver.click_button(page.cancel_button)
    wait_until(page.map_button.isEnabled)
    assert not INVENTORY_PATH.exists()

    driver.click_button(page.map_button)
    driver.wait_for_review()
    assert read_statuses(INVENTORY_PATH) == ["candidate"] * 5
    assert all(lake["elevation_m"] for lake in read_rows(INVENTORY_PATH))
    driver.click_inventory_entry("Close Review")

    geojson_path = OUTPUT_DIRECTORY / "external.geojson"
    gdal.VectorTranslate(str(geojson_path), str(INVENTORY_PATH), layers=["lakes"])
    page.output_widget.setFilePath(str(IMPORTED_PATH))
    driver.click_button_and_select_file(page.import_button, geojson_path)
    driver.wait_for_review()
    driver.press_keys("r")
    driver.click_inventory_entry("Close Review")
    assert read_statuses(IMPORTED_PATH) == ["candidate"] * 4 + ["rejected"]

    second_path = OUTPUT_DIRECTORY / "second.gpkg"
    driver.click_button_and_select_file(page.glaciers_browse_button, geojson_path)
    driver.click_button_and_select_file(page.previous_browse_button, IMPORTED_PATH)
    page.output_widget.setFilePath(str(second_path))
    driver.click_button(page.map_button)
    driver.wait_for_review()
    driver.click_inventory_entry("Close Review")
    assert read_statuses(second_path) == read_statuses(IMPORTED_PATH)
    assert {lake["glacier_distance_m"] for lake in read_rows(second_path)} == {0}

    QgsProject.instance().clear()
    driver.click_button_and_select_file(page.open_button, INVENTORY_PATH)
    driver.wait_for_review()
    driver.click_inventory_entry("Close Review")
    driver.click_button(page.continue_button)
    driver.wait_for_review()
    assert driver.session.store.path == str(INVENTORY_PATH)


def check_review_buttons_write_edits(driver):
    click, page, layers = driver.click_tool_button, driver.page, driver.controller.layers
    driver.canvas.setDestinationCrs(layers.crs)
    for name in ("Accept", "Reject", "Flag", "Undo", "Redo"):
        click(name)
    expected_statuses = ["accepted", "candidate", "candidate", "flagged", "rejected"]
    assert read_statuses(INVENTORY_PATH) == expected_statuses
    row = driver.controller.queue_model.current_row
    driver.press_keys("p", "p", "n")
    assert driver.controller.queue_model.current_row == row - 1
    for _ in range(3):
        click("Undo")

    click("filter_button")
    driver.click_button(page.queue_panel.extent_check_box)
    assert len(driver.queue_keys) < 5
    driver.click_button(page.queue_panel.extent_check_box)
    click("filter_button")
    wait_until(lambda: len(layers.group.findLayers()) == 8)
    click("Next Background")
    click("Hide or Show Outlines")
    assert driver.list_visible_layers() == ["Not seen", "False colour"]

    centre = driver.select_largest_lake()
    x, y, initial_area = centre.x(), centre.y(), driver.lake["area_km2"]
    click("Draw a Patch to Cut")
    driver.digitize_vertices(*build_square(x, y, 100))
    assert 0.008 < initial_area - driver.lake["area_km2"] < 0.012
    click("Fill Holes")
    assert abs(driver.lake["area_km2"] - initial_area) < 1e-6
    click("Draw a Patch to Add")
    driver.digitize_vertices((x, y), (x + 600, y), (x + 600, y + 200))
    assert driver.lake["area_km2"] > initial_area + 0.02
    perimeter = driver.lake["perimeter_km"]
    click("Smooth")
    assert driver.lake["perimeter_km"] < perimeter
    click("Other Methods' Outlines")
    driver.press_keys(ENTER)
    assert abs(driver.lake["area_km2"] - initial_area) < 1e-6
    click("Split along a Line")
    driver.digitize_vertices((x - 550, y + 100), (x + 550, y + 100))
    assert len(read_rows(INVENTORY_PATH)) == 6
    click("Merge")
    assert len(read_rows(INVENTORY_PATH)) == 5
    driver.select_combo_item(page.details_panel.relation_combo, "Ice contact")
    driver.select_combo_item(page.details_panel.dam_combo, "Moraine dam")
    assert (driver.lake["glacier_relation"], driver.lake["dam"]) == ("ice_contact", "moraine")
    click("Reject")
    driver.canvas.setExtent(QgsRectangle.fromCenterAndSize(centre, 2000, 2000))
    click("Outline by Points")
    driver.click_map(x, y)
    driver.press_keys(ENTER)
    assert read_rows(INVENTORY_PATH)[-1]["method"] == "points"
    click("Name, Date and Reviewer…")
    page.findChild(IdentityDialog).name_edit.setText("Tsho")
    page.findChild(IdentityDialog).accept()
    assert read_rows(INVENTORY_PATH)[-1]["name"] == "Tsho"
    click("Keys")
    click("Keys")

    click("Decide by Rule…")
    dialog = page.findChild(CleanUpDialog)
    dialog.min_area_spin_box.setValue(0.03)
    dialog.min_area_check_box.click()
    dialog.button_box.button(QDialogButtonBox.StandardButton.Ok).click()
    assert read_statuses(INVENTORY_PATH).count("rejected") == 3
    click("Undo")
    click("Contact Sheet…")
    dialog = page.findChild(ContactSheetDialog)
    wait_until(dialog.accept_button.isEnabled)
    driver.click_button(dialog.accept_button)
    assert read_statuses(INVENTORY_PATH) == ["accepted"] * 5 + ["rejected"]
    assert not driver.error_message


def check_queue_has_eight_rows_on_small_screen(driver):
    window, table_view = qgis.utils.iface.mainWindow(), driver.page.queue_panel.table_view
    initial_size = window.size()
    window.resize(1366, 700)
    row_height = table_view.verticalHeader().defaultSectionSize()
    QTest.qWait(LAYOUT_DELAY_MS)
    size, row_count = window.size(), table_view.viewport().height() // row_height
    window.resize(initial_size)
    assert (size.width(), size.height()) == (1366, 700)
    assert row_count >= 8


def check_inventory_menu_entries_write_files(driver):
    other_path = str(shutil.copy(IMPORTED_PATH, OUTPUT_DIRECTORY / "other.gpkg"))
    both_paths = [str(INVENTORY_PATH), other_path]
    paths_by_entry = {}
    for text, file_name, parameters in (
        ("Export…", "export.geojson", {}),
        ("Report…", "report.html", {}),
        ("Change over Time…", "change.gpkg", {"INPUT": both_paths, "DATES": "2000,2020"}),
        ("Compare with Another…", "comparison.gpkg", {"OTHER": other_path}),
        ("Merge with Others…", "merged.gpkg", {"INPUT": both_paths}),
        ("Lake Types…", "types.gpkg", {}),
        ("Screen Outburst Hazard…", "hazard.gpkg", {}),
        ("Save as Training Data…", "labels", {}),
    ):
        path = paths_by_entry[text] = OUTPUT_DIRECTORY / file_name
        driver.click_inventory_entry(text)
        run_open_dialog(OUTPUT=str(path), **parameters)
        assert path.exists(), text
    actions = driver.page.queue_panel.menu_button.menu().actions()
    other_texts = {action.text() for action in actions} - {*paths_by_entry, ""}
    # Each of these has its own check.
    assert other_texts == {"Fine-tune the Network…", "Monitor Lakes…", "Close Review"}
    assert count_features(paths_by_entry["Export…"]) == 5
    assert read_rows(INVENTORY_PATH)[0]["lake_id"] in paths_by_entry["Report…"].read_text("utf-8")
    assert len(read_rows(paths_by_entry["Change over Time…"], "change")) == 5
    assert count_features(paths_by_entry["Compare with Another…"]) >= 5
    assert len(read_rows(paths_by_entry["Merge with Others…"])) >= 5
    assert len(read_rows(paths_by_entry["Lake Types…"])) == 6
    assert any(lake["hazard_rank"] for lake in read_rows(paths_by_entry["Screen Outburst Hazard…"]))
    assert len(list(paths_by_entry["Save as Training Data…"].glob("*.tif"))) == 3


def check_fine_tune_entry_writes_network(driver):
    path = OUTPUT_DIRECTORY / "tuned.onnx"
    driver.click_inventory_entry("Fine-tune the Network…")
    run_open_dialog(OUTPUT=str(path), STEPS=1)
    assert path.exists()
    assert path.with_suffix(".card.md").exists()


def check_every_dock_button_was_clicked(driver):
    names = set()
    for page in (driver.dock.start_page, driver.page):
        for button in page.findChildren(QAbstractButton):
            if button.window() is page.window():  # excludes the buttons of dialogs
                names.add(get_button_name(button))
    # Unnamed buttons and "qt_" buttons are parts of Qt's and QGIS's own widgets.
    names = {name for name in names if name and not name.startswith("qt_")}
    assert names <= driver.clicked_names, names - driver.clicked_names


def check_monitoring_menu_entries_write_files(driver):
    result_path = OUTPUT_DIRECTORY / "monitored.gpkg"
    first_scene, second_scene = (
        str(shutil.copy(CONFIG["image"], OUTPUT_DIRECTORY / f"2024-0{month}-01.tif"))
        for month in (7, 8)
    )
    driver.click_inventory_entry("Monitor Lakes…")
    catalogue = {"CATALOGUE": CONFIG["catalog_url"]}
    run_open_dialog(SCENES=[first_scene], MODEL="ndwi", OUTPUT=str(result_path), **catalogue)
    menu = driver.open_review(result_path).menu_button.menu()
    click_menu_entry(menu, "Monitor Lakes…")
    run_open_dialog(SCENES=[second_scene], **catalogue)
    methods = [row["method"] for row in read_rows(result_path, "observations")]
    assert (len(methods), len(set(methods))) == (10, 1)
    for text, file_name in (
        ("Screen Outburst Hazard…", "monitored_hazard.gpkg"),
        ("Report…", "monitored.html"),
        ("Export Alerts…", "alerts.csv"),
        ("Export Observations…", "observations.csv"),
    ):
        click_menu_entry(menu, text)
        driver.wait_for_commands()
        run_open_dialog(OUTPUT=str(OUTPUT_DIRECTORY / file_name))
        assert (OUTPUT_DIRECTORY / file_name).exists(), text
    assert count_features(OUTPUT_DIRECTORY / "observations.csv") == 10
    assert not driver.error_message
    driver.open_review(INVENTORY_PATH)
    driver.select_combo_item(driver.page.queue_panel.status_combo, "All lakes")
    driver.wait_for_idle_worker()


def check_unload_stops_workers(driver):
    pools = (service.WORKER_POOL, driver.session.client.pool)
    service.preload_job(ChipsQuery)
    processes = [pool.idle_worker.process for pool in pools]
    driver.click_inventory_entry("Export…")
    qgis.utils.unloadPlugin("tarnmap")
    assert all(process.poll() is not None for process in processes)
    for widget in QApplication.topLevelWidgets():
        assert not (isinstance(widget, QgsProcessingAlgorithmDialogBase) and widget.isVisible())


def run_checks():
    slot_errors = []  # QGIS's own hook would block in a message box
    sys.excepthook = lambda *info: slot_errors.append("".join(traceback.format_exception(*info)))
    results = {}
    try:
        qgis.utils.iface.mainWindow().resize(1500, 1100)
        QgsSettings().setValue(HAS_ASKED_SETTING, True)
        driver = RecordingDriver()
        for name, check in list(globals().items()):
            if name.startswith("check_"):
                try:
                    check(driver)
                    assert not slot_errors, "\n".join(slot_errors)
                    results[name] = "passed"
                except Exception:
                    results[name] = traceback.format_exc() + "\n".join(slot_errors)
                slot_errors.clear()
                (OUTPUT_DIRECTORY / "results.json").write_text(json.dumps(results))
    finally:
        QgsProject.instance().clear()  # as File ▸ Exit does; QGIS crashes if layers remain
        QgsApplication.exit(0)


QTimer.singleShot(0, run_checks)
