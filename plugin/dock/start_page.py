"""The dock's first page: map a scene, open an inventory, or import lakes."""

import os
from dataclasses import dataclass
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMapLayer,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProject,
    QgsSettings,
)
from qgis.gui import QgsFileWidget, QgsMapLayerComboBox
from qgis.PyQt.QtCore import pyqtSignal, pyqtSlot
from qgis.PyQt.QtGui import QShowEvent
from qgis.PyQt.QtWidgets import QFileDialog, QFormLayout, QWidget

from ..layer_export import resolve_raster_path
from ..resources import SCENE_FILE_FILTER, VIEW_PROPERTY, load_form, load_icon, tr
from ..review.session import FallbackSources
from .scene_panel import ScenePanel

LAST_INVENTORY_SETTING = "tarnmap/last_inventory"
INVENTORY_FILE_FILTER = "GeoPackage (*.gpkg)"
PATH_PROPERTY = "selected_path"  # of a combo: the file that its additional item names
MAX_BUTTON_NAME_LENGTH = 40
SCENE_PANEL_ROW = 1  # the empty row of the form


class ErrorCollectingFeedback(QgsProcessingFeedback):
    def __init__(self) -> None:
        super().__init__()
        self.errors: list[str] = []

    def reportError(self, error: str, fatalError: bool = False) -> None:
        self.errors.append(error)


@dataclass(frozen=True)
class AlgorithmRun:
    """A running task, with the objects that it uses but does not own."""

    task: QgsProcessingAlgRunnerTask
    context: QgsProcessingContext
    feedback: ErrorCollectingFeedback


class StartPage(QWidget):
    failed = pyqtSignal(str)
    review_requested = pyqtSignal(str)  # the path of the inventory

    def __init__(self) -> None:
        super().__init__()
        load_form("start", self)
        self._run: AlgorithmRun | None = None
        self._set_up_layer_combos()
        self.scene_panel = ScenePanel(self)
        self.input_layout.setWidget(
            SCENE_PANEL_ROW, QFormLayout.ItemRole.SpanningRole, self.scene_panel
        )
        self.scene_combo.currentTextChanged.connect(self._update_scene_panel)
        self.scene_combo.layerChanged.connect(self._update_scene_panel)
        self.scene_directory_button.setIcon(QgsApplication.getThemeIcon("/mIconFolder.svg"))
        self.scene_directory_button.clicked.connect(self._browse_for_scene_directory)
        self.output_widget.setStorageMode(QgsFileWidget.StorageMode.SaveFile)
        self.output_widget.setFilter(INVENTORY_FILE_FILTER)
        self.output_widget.lineEdit().setPlaceholderText(tr("In the scene's directory"))
        self.map_button.setIcon(load_icon())
        self.map_button.clicked.connect(self._map_lakes)
        self.open_button.clicked.connect(self._open_inventory)
        self.import_button.clicked.connect(self._import_lakes)
        self.continue_button.clicked.connect(self._continue_review)
        self.cancel_button.clicked.connect(self.cancel_task)
        self.update_controls()

    def update_controls(self) -> None:
        """Update the widgets from the last inventory and the running task."""
        last_path = Path(_get_last_inventory())
        name = last_path.name[-MAX_BUTTON_NAME_LENGTH:].replace("&", "&&")  # & marks a mnemonic
        self.continue_button.setVisible(last_path.is_file())
        self.continue_button.setText(tr("Continue {}").format(name))
        self.progress_widget.setVisible(self._run is not None)
        for group in (self.mapping_group, self.review_group):
            group.setEnabled(self._run is None)

    def get_fallback_sources(self) -> FallbackSources:
        """Return the selected scene and DEM, for an inventory whose own scene is missing."""
        return FallbackSources(_get_raster_path(self.scene_combo), _get_raster_path(self.dem_combo))

    def cancel_task(self) -> None:
        """Cancel the running mapping, import or scene preview, if any."""
        self.scene_panel.cancel_query()
        if self._run:
            self._run.task.cancel()

    def showEvent(self, event: QShowEvent | None) -> None:
        super().showEvent(event)
        self._update_scene_panel()

    def _update_scene_panel(self) -> None:
        """Preview the selected scene, unless that would require exporting the layer first."""
        if not self.isVisible():
            return
        layer = self.scene_combo.currentLayer()
        if layer and layer.providerType() != "gdal":
            self.scene_panel.set_scene(None)
        else:
            self.scene_panel.set_scene(_get_raster_path(self.scene_combo))

    def _set_up_layer_combos(self) -> None:
        rasters, polygons = Qgis.LayerFilter.RasterLayer, Qgis.LayerFilter.PolygonLayer
        for combo, browse_button, layer_filter, file_filter in (
            (self.scene_combo, self.scene_browse_button, rasters, SCENE_FILE_FILTER),
            (self.dem_combo, self.dem_browse_button, rasters, ""),
            (self.glaciers_combo, self.glaciers_browse_button, polygons, ""),
            (self.previous_combo, self.previous_browse_button, polygons, INVENTORY_FILE_FILTER),
        ):
            combo.setFilters(layer_filter)
            combo.setExcludedProviders(["wms"])
            if combo is not self.scene_combo:
                combo.setAllowEmptyLayer(True, tr("None"))
                combo.setLayer(None)
            browse_button.clicked.connect(partial(self._browse_for_file, combo, file_filter))
        QgsProject.instance().layersAdded.connect(self._exclude_basemaps)
        self._exclude_basemaps()

    @pyqtSlot()  # disconnected when the page is deleted
    def _exclude_basemaps(self) -> None:
        """Do not offer a review's views of its scene, which are made for display."""
        layers = QgsProject.instance().mapLayers().values()
        basemaps = [layer for layer in layers if layer.customProperty(VIEW_PROPERTY)]
        for combo in (self.scene_combo, self.dem_combo):
            combo.setExceptedLayerList(basemaps)

    def _browse_for_file(self, combo: QgsMapLayerComboBox, file_filter: str) -> None:
        path, _ = QFileDialog.getOpenFileName(self, tr("Select a File"), "", file_filter)
        if path:
            select_file(combo, path)

    def _browse_for_scene_directory(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, tr("Select a Directory")):
            select_file(self.scene_combo, path)

    def _continue_review(self) -> None:
        self.review_requested.emit(_get_last_inventory())

    def _open_inventory(self) -> None:
        path, _ = QFileDialog.getOpenFileName(
            self, tr("Open Inventory"), _get_last_inventory(), INVENTORY_FILE_FILTER
        )
        if path:
            self.review_requested.emit(path)

    def _map_lakes(self) -> None:
        scene = _get_selected_source(self.scene_combo)
        if not scene:
            self.failed.emit(tr("Select a scene first: a raster layer, or a product with “…”."))
            return
        parameters = {
            "INPUT": scene,
            "DEM": _get_selected_source(self.dem_combo),
            "GLACIERS": _get_selected_source(self.glaciers_combo),
            "PREVIOUS": _get_selected_source(self.previous_combo),
            **self.scene_panel.get_parameters(),
        }
        scene_path = scene if isinstance(scene, str) else scene.source()
        self._start_algorithm("maplakes", parameters, Path(scene_path))

    def _import_lakes(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, tr("Import Lakes"))
        if not path:
            return
        parameters: dict[str, Any] = {"INPUT": path}
        if scene := _get_selected_source(self.scene_combo):
            parameters |= {"SCENE": scene, "DEM": _get_selected_source(self.dem_combo)}
            parameters |= self.scene_panel.get_parameters()
        self._start_algorithm("importlakes", parameters, Path(path))

    def _start_algorithm(self, name: str, parameters: dict[str, Any], input_path: Path) -> None:
        output_path = self.output_widget.filePath() or str(_find_unused_output_path(input_path))
        algorithm = QgsApplication.processingRegistry().algorithmById(f"tarnmap:{name}")
        context, feedback = QgsProcessingContext(), ErrorCollectingFeedback()
        context.setProject(QgsProject.instance())
        task = QgsProcessingAlgRunnerTask(
            algorithm, parameters | {"OUTPUT": output_path}, context, feedback
        )
        self._run = AlgorithmRun(task, context, feedback)
        self.progress_bar.setValue(0)
        feedback.progressChanged.connect(self._show_progress)
        task.executed.connect(self._handle_results)
        self.update_controls()
        QgsApplication.taskManager().addTask(task)

    def _show_progress(self, percent: float) -> None:
        self.progress_bar.setValue(round(percent))

    def _handle_results(self, _is_successful: bool, results: dict[str, Any]) -> None:
        errors = self._run.feedback.errors if self._run else []
        self._run = None
        self.update_controls()
        if "OUTPUT" in results:
            self.output_widget.setFilePath("")
            self.review_requested.emit(results["OUTPUT"])
        elif errors:
            self.failed.emit(errors[0])


def select_file(combo: QgsMapLayerComboBox, path: str) -> None:
    """Add `path` to `combo` without loading it as a layer, and select it."""
    name = Path(path).name or path  # a narrow combo would show only a path's directories
    combo.setProperty(PATH_PROPERTY, path)
    combo.setToolTip(f"<p>{escape(path)}</p>")
    combo.setAdditionalItems([name])
    combo.setCurrentIndex(-1)  # so that another file of the same name is also a change
    combo.setCurrentIndex(combo.count() - 1)


def _get_last_inventory() -> str:
    return QgsSettings().value(LAST_INVENTORY_SETTING, "")


def _get_selected_source(combo: QgsMapLayerComboBox) -> QgsMapLayer | str | None:
    if layer := combo.currentLayer():
        return layer
    return combo.property(PATH_PROPERTY) if combo.currentText() in combo.additionalItems() else None


def _get_raster_path(combo: QgsMapLayerComboBox) -> str | None:
    source = _get_selected_source(combo)
    return resolve_raster_path(source) if isinstance(source, QgsMapLayer) else source


def _find_unused_output_path(input_path: Path) -> Path:
    """Use the input's directory, or the home directory if that is not writable."""
    directory = input_path.parent if os.access(input_path.parent, os.W_OK) else Path.home()
    stem = input_path.name.partition(".")[0]
    output_path = directory / f"{stem}_lakes.gpkg"
    number = 1
    while output_path.exists():
        number += 1
        output_path = directory / f"{stem}_lakes_{number}.gpkg"
    return output_path
