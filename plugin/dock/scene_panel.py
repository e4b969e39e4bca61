"""Shows what is detected in the selected scene, and lets the user correct it."""

import base64
import re
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any

from qgis.core import QgsApplication, QgsTask
from qgis.PyQt.QtCore import QDate, QSignalBlocker, Qt
from qgis.PyQt.QtGui import QImage, QPixmap
from qgis.PyQt.QtWidgets import QComboBox, QWidget

from ...common.errors import CancelledError, TarnmapError
from ...common.provenance import SCENE_OPTIONS, SceneSpec
from ...common.sensors import BAND_NAMES, DEFAULT_ENCODINGS, SENSORS, TIMES_1000
from ...jobs.queries import ScenePreviewQuery
from ..engine import service
from ..resources import load_form, tr

ENCODINGS = (*DEFAULT_ENCODINGS, TIMES_1000)
NO_DATE = QDate(1971, 12, 31)  # precedes the first Landsat
EMPTY_RESULT: dict[str, Any] = {
    "error": None,
    "image": None,
    "sensor": None,
    "date": None,
    "layers": [],
    "bands": {},
    "scaling": None,
    "notes": [],
}


class PreviewTask(QgsTask):
    """Runs a ScenePreviewQuery in the background. It is also the job's feedback."""

    def __init__(self, spec: SceneSpec) -> None:
        flags = QgsTask.Flag.CanCancel | QgsTask.Flag.CancelWithoutPrompt | QgsTask.Flag.Hidden
        super().__init__(tr("Reading the scene"), flags | QgsTask.Flag.Silent)
        self.spec = spec
        self.result = EMPTY_RESULT

    def run(self) -> bool:
        try:
            self.result = service.run_job(ScenePreviewQuery(scene=self.spec), self)
        except CancelledError:
            return False
        except TarnmapError as error:
            self.result = EMPTY_RESULT | {"error": str(error)}
        return True

    def report_progress(self, fraction: float) -> None:
        """Discard the progress."""

    def log_message(self, text: str, is_warning: bool) -> None:
        """Discard the message."""

    def is_cancelled(self) -> bool:
        """Return whether the task was cancelled."""
        return self.isCanceled()


class ScenePanel(QWidget):
    """Each correction becomes a scene option, and the engine reads the scene again with it."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        load_form("scene", self)
        self._spec: SceneSpec | None = None
        self._shown_spec: SceneSpec | None = None
        self._task: PreviewTask | None = None
        self._bands: dict[str, str] = {}  # band name: its value in the option `bands`
        self.band_combos: dict[str, QComboBox] = {
            name: getattr(self, f"{name}_combo") for name in BAND_NAMES
        }
        self.sensor_combo.addItem(tr("Not detected"), None)
        for sensor in SENSORS.values():
            self.sensor_combo.addItem(sensor.name, sensor.key)
        self.scaling_combo.addItem("")
        for encoding in ENCODINGS:
            self.scaling_combo.addItem(encoding.description[0].upper() + encoding.description[1:])
        self.date_edit.setMinimumDate(NO_DATE)
        self.date_edit.setSpecialValueText(tr("Not detected"))
        self.sensor_combo.activated.connect(self._correct_sensor)
        self.scaling_combo.activated.connect(self._correct_scaling)
        self.date_edit.dateChanged.connect(self._correct_date)
        for name, combo in self.band_combos.items():
            combo.activated.connect(partial(self._correct_band, name))
        self.hide()

    @property
    def is_busy(self) -> bool:
        """Whether the engine is reading a scene."""
        return self._task is not None

    def set_scene(self, path: str | None) -> None:
        """Show the scene at `path`, or nothing. Another scene discards the corrections."""
        if path != (self._spec and self._spec.path):
            self._spec = SceneSpec(path) if path else None
            self._shown_spec = None
            self._show_result(EMPTY_RESULT)
        self.setVisible(self._spec is not None)
        self._start_query()

    def get_parameters(self) -> dict[str, Any]:
        """Return the corrections as the parameters of an algorithm."""
        values = {name.upper(): getattr(self._spec, name, None) for name in SCENE_OPTIONS}
        return {name: value for name, value in values.items() if value is not None}

    def cancel_query(self) -> None:
        """Stop reading the scene."""
        if self._task:
            self._task.cancel()

    def _set_options(self, **options: Any) -> None:
        if self._spec:
            self._spec = replace(self._spec, **options)
            self._start_query()

    def _correct_sensor(self) -> None:
        self._set_options(sensor=self.sensor_combo.currentData(), bands=None)

    def _correct_scaling(self, index: int) -> None:
        if index:
            self._set_options(scale=ENCODINGS[index - 1].scale, offset=ENCODINGS[index - 1].offset)
        else:
            self._set_options(scale=None, offset=None)

    def _correct_date(self, day: QDate) -> None:
        self._set_options(date=None if day == NO_DATE else day.toString(Qt.DateFormat.ISODate))

    def _correct_band(self, name: str, _index: int) -> None:
        """Assign the selected layer to band `name`, exchanging it with a band that has it."""
        value, previous_value = self.band_combos[name].currentData(), self._bands.get(name)
        bands = {
            other_name: previous_value if other_value == value else other_value
            for other_name, other_value in self._bands.items()
        }
        self._bands = {key: item for key, item in (bands | {name: value}).items() if item}
        self._show_bands()
        text = ",".join(f"{key}={item}" for key, item in self._bands.items())
        self._set_options(bands=text or None)

    def _start_query(self) -> None:
        """Query the current scene and options; a running query is followed by another."""
        if self._task or not self._spec or self._spec == self._shown_spec:
            return
        self._show_status(tr("Reading the scene…"))
        self._task = PreviewTask(self._spec)
        self._task.taskCompleted.connect(self._handle_result)
        self._task.taskTerminated.connect(self._forget_task)
        QgsApplication.taskManager().addTask(self._task)

    def _forget_task(self) -> None:
        self._task = None
        self._show_status("")

    def _handle_result(self) -> None:
        task, self._task = self._task, None
        if task and task.spec == self._spec:
            self._shown_spec = task.spec
            self._show_result(task.result)
        self._start_query()

    def _show_result(self, result: dict[str, Any]) -> None:
        spec = self._spec or SceneSpec("")
        sensor_index = self.sensor_combo.findData(result["sensor"] or spec.sensor)
        self.sensor_combo.setCurrentIndex(max(sensor_index, 0))
        day = QDate.fromString(result["date"] or spec.date or "", Qt.DateFormat.ISODate)
        with QSignalBlocker(self.date_edit):
            self.date_edit.setDate(day if day.isValid() else NO_DATE)
        if spec.scale is None:
            self.scaling_combo.setCurrentIndex(0)
            self.scaling_combo.setItemText(0, result["scaling"] or tr("Not detected"))
        else:
            self.scaling_combo.setItemText(0, tr("As detected"))
        for combo in self.band_combos.values():
            combo.clear()
            combo.addItem(tr("None"), None)
            for value, label in result["layers"]:
                combo.addItem(label, value)
        self._bands = dict(result["bands"])
        self._show_bands()
        self.options_widget.setEnabled(bool(result["layers"] or result["error"]))
        self._show_image(result["image"])
        self.setToolTip("".join(f"<p>{escape(note)}</p>" for note in result["notes"]))
        self._show_status(result["error"] or "")

    def _show_bands(self) -> None:
        for name, combo in self.band_combos.items():
            combo.setCurrentIndex(max(combo.findData(self._bands.get(name)), 0))

    def _show_image(self, image: dict[str, Any] | None) -> None:
        self.preview_label.setVisible(image is not None)
        if image:
            pixels = base64.b64decode(image["rgba"])
            size = image["width"], image["height"]
            pixmap = QPixmap.fromImage(QImage(pixels, *size, QImage.Format.Format_RGBA8888).copy())
            modes = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
            self.preview_label.setPixmap(pixmap.scaled(self.preview_label.maximumSize(), *modes))

    def _show_status(self, text: str) -> None:
        # The drop-downs replace the options that an error names.
        text = re.sub(r" \(--[^)]*\)", "", text)
        self.status_label.setText(
            re.sub(r"; give .*", tr("; select the right values below."), text)
        )
        self.status_label.setVisible(bool(text))
