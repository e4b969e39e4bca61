"""Run by `make screenshots` inside QGIS: follows the tutorial, and writes `docs/images`.

The working directory must hold the simulated valley, and no inventories.
"""

import os
import sys
import traceback
from pathlib import Path

import qgis.utils
from qgis.core import QgsApplication, QgsProject, QgsRectangle, QgsSettings
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.PyQt.QtWidgets import QApplication, QToolBar, QWidget

REPOSITORY_ROOT = Path(os.environ["QGIS_PLUGINPATH"], "tarnmap").resolve()  # --code has no __file__
sys.path.insert(0, str(REPOSITORY_ROOT / "tests/support"))
qgis.utils.loadPlugin("tarnmap")
qgis.utils.startPlugin("tarnmap")

from dock_driver import DockDriver, wait_until  # noqa: E402

from tarnmap.plugin.dock.bulk_dialogs import ContactSheetDialog  # noqa: E402
from tarnmap.plugin.dock.start_page import select_file  # noqa: E402
from tarnmap.plugin.dock.weights import HAS_ASKED_SETTING  # noqa: E402

WINDOW_SIZE = (1440, 800)
JPEG_QUALITY = 72
REDRAW_DELAY_MS = 3000
MIN_ACCEPTED_CONFIDENCE = 0.9
GLACIER_EXTENT = QgsRectangle(483_300, 3_095_000, 487_500, 3_098_300)
VALLEY_EXTENT = QgsRectangle(480_300, 3_092_500, 487_800, 3_099_500)


def save_screenshot(driver: DockDriver, name: str, window: QWidget | None = None) -> None:
    """Write `docs/images/NAME.jpg` of `window`, or of the main window, once it is drawn."""
    driver.wait_for_idle_worker()
    qgis.utils.iface.messageBar().clearWidgets()
    event_loop = QEventLoop()
    QTimer.singleShot(REDRAW_DELAY_MS, event_loop.quit)
    event_loop.exec()
    wait_until(lambda: not driver.canvas.isDrawing())
    path = REPOSITORY_ROOT / "docs/images" / f"{name}.jpg"
    (window or driver.canvas.window()).grab().save(str(path), quality=JPEG_QUALITY)


def map_scene(driver: DockDriver, scene: str, **paths_by_combo: str) -> None:
    """Select the inputs on the start page, and wait for the review of `scene`."""
    page = driver.dock.start_page
    for name, path in {"scene": scene, **paths_by_combo}.items():
        select_file(getattr(page, f"{name}_combo"), str(Path(path).resolve()))
    driver.click_button(page.map_button)
    driver.wait_for_review()
    wait_until(lambda: driver.page.details_panel.chip_widgets[0].chip)


def decide_queue(driver: DockDriver) -> None:
    """Accept the confident lakes of the queue, and reject the others."""
    driver.click_queue_row(0)
    while driver.current_key:
        driver.press_keys("a" if driver.lake["confidence"] >= MIN_ACCEPTED_CONFIDENCE else "r")


def run_menu_entry(driver: DockDriver, text: str, **parameters: object) -> None:
    """Run the algorithm of the Inventory menu's entry `text` through its dialog."""
    actions = driver.page.queue_panel.menu_button.menu().actions()
    next(action for action in actions if action.text() == text).trigger()
    driver.wait_for_commands()
    (dialog,) = (
        widget
        for widget in QApplication.topLevelWidgets()
        if isinstance(widget, QgsProcessingAlgorithmDialogBase) and widget.isVisible()
    )
    outcomes = []
    dialog.setParameters(dialog.createProcessingParameters() | parameters)
    dialog.algorithmFinished.connect(lambda is_successful, _: outcomes.append(is_successful))
    dialog.runButton().click()
    wait_until(lambda: outcomes)
    dialog.close()
    if not outcomes[0]:
        raise RuntimeError(f"{text} failed with {parameters}")


def take_screenshots(driver: DockDriver) -> None:
    """Review both dates, and screen the second for hazard."""
    map_scene(driver, "simulated_2018-10-24.tif", dem="dem.tif", glaciers="glaciers.gpkg")
    first_inventory = driver.session.store.path
    driver.press_keys("g")
    contact_sheet = driver.page.findChild(ContactSheetDialog)
    for index, key in enumerate(contact_sheet.page_keys):
        is_doubtful = driver.session.lakes[key]["confidence"] < MIN_ACCEPTED_CONFIDENCE
        contact_sheet.chip_list.item(index).setSelected(is_doubtful)
    save_screenshot(driver, "contact_sheet", contact_sheet)
    contact_sheet.reject()
    driver.select_largest_lake()
    driver.canvas.zoomToFeatureExtent(GLACIER_EXTENT)
    save_screenshot(driver, "review")
    decide_queue(driver)

    driver.dock.close_review()
    map_scene(driver, "simulated_2024-11-03.tif", previous=first_inventory)
    driver.select_largest_lake()
    driver.click_queue_row(0)
    wait_until(lambda: driver.controller.history.response)
    save_screenshot(driver, "dates")

    driver.press_keys("r", "a")
    driver.select_combo_item(driver.page.queue_panel.status_combo, "All lakes")
    change, assets, hazard = (
        str(Path(f"{name}.gpkg").resolve()) for name in ("growth", "assets", "screening")
    )
    run_menu_entry(driver, "Change over Time…", OUTPUT=change)
    run_menu_entry(driver, "Screen Outburst Hazard…", ASSETS=assets, CHANGE=change, OUTPUT=hazard)
    driver.select_largest_lake()
    driver.canvas.zoomToFeatureExtent(VALLEY_EXTENT)
    save_screenshot(driver, "hazard")


def main() -> None:
    """Take the screenshots, and exit QGIS with status 1 if that fails."""
    iface, plugin = qgis.utils.iface, qgis.utils.plugins["tarnmap"]
    try:
        QgsSettings().setValue(HAS_ASKED_SETTING, True)
        for widget in iface.mainWindow().findChildren(QToolBar):
            if widget.parent() is iface.mainWindow():
                widget.hide()
        iface.mainWindow().findChild(QWidget, "Browser").hide()
        iface.mainWindow().resize(*WINDOW_SIZE)
        plugin.show_dock()
        take_screenshots(DockDriver(iface.mapCanvas(), plugin.dock))
    except Exception:
        traceback.print_exc(file=sys.__stderr__)
        os._exit(1)
    plugin.dock.close_review()
    QgsProject.instance().clear()
    QgsApplication.exit(0)


QTimer.singleShot(0, main)
