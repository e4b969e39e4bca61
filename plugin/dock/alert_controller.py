"""The current alert, the displayed date, and their commands. It knows no widget of the dock."""

from collections.abc import Callable

from qgis.core import QgsGeometry, QgsPointXY
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import pyqtSignal

from ...common.monitoring_schema import Verdict
from ..resources import tr
from ..review.alert_session import AlertEdit, AlertSession, find_observation
from ..review.store import Row
from .alert_map import AlertMap
from .base_controller import BaseController, describe_undo
from .map_tool import ToolMode
from .outline_tools import build_patch


class AlertController(BaseController):
    """Navigation is immediate. Edits are queued, each bound to what was displayed."""

    changed = pyqtSignal()  # `alert`, `observations`, `observation`, `message` or the tool's mode

    def __init__(self, session: AlertSession, canvas: QgsMapCanvas) -> None:
        super().__init__(session.commands)
        self.session = session
        self.alert_map = AlertMap(session, canvas)
        self.alert: Row | None = None
        self.observations: list[Row] = []  # of the alert's lake
        self.observation: Row | None = None  # the one on the map
        self.message = ""  # about the last command
        session.background_client.failed.connect(self._report_error)
        session.edited.connect(self.create_slot(self._reload_observations))
        session.reloaded.connect(self.create_slot(self._reselect_alert))
        self.alert_map.tool.digitized.connect(self.create_slot(self._apply_patch))
        self.alert_map.activate_tool(ToolMode.SELECT)

    def dispose(self) -> None:
        """Save the queued edits, then release the canvas and the worker processes."""
        super().dispose()
        self.session.close()
        self.alert_map.dispose()

    def get_observation(self, side: str) -> Row | None:
        """Return the current alert's observation on `side`, "before" or "after"."""
        return find_observation(self.observations, self.alert, side) if self.alert else None

    def find_next_pending_alert(self) -> Row | None:
        """Return the first pending alert after the current one, wrapping around."""
        alerts = list(self.session.alerts.values())
        if self.alert in alerts:
            index = alerts.index(self.alert)
            alerts = alerts[index + 1 :] + alerts[:index]
        return next((alert for alert in alerts if alert["verdict"] == Verdict.PENDING), None)

    def select_alert(self, alert: Row | None) -> None:
        """Make `alert` current, and show the date after its change."""
        self.observations = self.session.read_observations(alert) if alert else []
        self.alert = alert
        self.alert_map.zoom_to_alert(alert)
        self.show_observation(self.get_observation("after"))

    def move_selection(self, row_offset: int) -> None:
        """Select the alert `row_offset` rows away, stopping at the ends of the queue."""
        if alerts := list(self.session.alerts.values()):
            self.select_alert(_get_neighbour(alerts, self.alert, row_offset))

    def show_observation(self, observation: Row | None) -> None:
        """Show `observation` on the map, and discard the vertices drawn on another date."""
        self.alert_map.tool.set_mode(self.alert_map.tool.mode)
        self._display_observation(observation)

    def move_date(self, date_offset: int) -> None:
        """Show the observation `date_offset` dates away, stopping at the ends of the series."""
        if self.observations:
            self.show_observation(_get_neighbour(self.observations, self.observation, date_offset))

    def flip_date(self) -> None:
        """Switch the map between the dates before and after the change."""
        side = "after" if self.observation is self.get_observation("before") else "before"
        self.show_observation(self.get_observation(side))

    def set_verdict(self, verdict: Verdict) -> None:
        """Queue a verdict on the current alert, then advance to the next pending one."""
        if self.alert:
            self._submit_edit(self._set_verdict, self.alert, verdict)

    def hide_observation(self) -> None:
        """Queue marking the lake as hidden on the displayed date."""
        if self.alert and self.observation:
            self._submit_edit(self.session.hide_observation, self.alert, self.observation["fid"])

    def toggle_mode(self, mode: ToolMode) -> None:
        """Activate `mode`, or stop drawing if it is active."""
        tool = self.alert_map.tool
        self.alert_map.activate_tool(
            ToolMode.SELECT if tool.is_current and tool.mode is mode else mode
        )
        self._show_message("")

    def undo(self) -> None:
        """Queue an undo."""
        self.session.commands.submit(lambda: self._show_edit(self.session.undo(), is_redo=False))

    def redo(self) -> None:
        """Queue a redo."""
        self.session.commands.submit(lambda: self._show_edit(self.session.redo(), is_redo=True))

    def _submit_edit(self, edit: Callable[..., object], alert: Row, *arguments: object) -> None:
        def run_edit() -> object:
            if self.session.alerts.get(alert["fid"]) is not alert:  # the fids have changed
                raise self.session.store.build_replaced_error()
            return edit(alert, *arguments)

        self.error_cleared.emit()
        self.session.commands.submit(run_edit)

    def _set_verdict(self, alert: Row, verdict: Verdict) -> None:
        self.session.set_verdict(alert, verdict)
        if alert is self.alert and (next_alert := self.find_next_pending_alert()):
            self.select_alert(next_alert)

    def _apply_patch(self, vertices: list[QgsPointXY]) -> None:
        patch = build_patch(vertices)
        is_cut = self.alert_map.tool.mode is ToolMode.CUT_PATCH

        def transform(outline: QgsGeometry) -> QgsGeometry:
            if is_cut:
                return outline.difference(patch)
            return patch if outline.isEmpty() else outline.combine(patch)

        if self.alert and self.observation:
            fid = self.observation["fid"]
            self._submit_edit(self.session.transform_outline, self.alert, fid, transform)

    def _display_observation(self, observation: Row | None) -> None:
        self.observation = observation
        before, after = self.get_observation("before"), self.get_observation("after")
        self.alert_map.show_observation(observation, before, after)
        self._show_message("")

    def _show_message(self, message: str) -> None:
        self.message = message
        self.changed.emit()

    def _find_observation(self, fid: int | None) -> Row | None:
        return next((row for row in self.observations if row["fid"] == fid), None)

    def _reload_observations(self) -> None:
        if self.alert:
            fid = self.observation["fid"] if self.observation else None
            self.observations = self.session.read_observations(self.alert)
            self._display_observation(self._find_observation(fid))

    def _reselect_alert(self) -> None:
        """Select no alert if the current one has changed, so that no key decides an unseen one."""
        fields = ("lake_id", "alert", "date_before", "date_after")
        key = [self.alert[name] for name in fields] if self.alert else None
        alerts = self.session.alerts.values()
        self.select_alert(next((a for a in alerts if [a[name] for name in fields] == key), None))
        self._show_message(tr("Monitor Lakes has updated the queue."))

    def _show_edit(self, edit: AlertEdit | None, is_redo: bool) -> None:
        if edit:
            if (alert := self.session.alerts[edit.alert_fid]) is not self.alert:
                self.select_alert(alert)
            if observation := self._find_observation(edit.observation_fid):
                self.show_observation(observation)
        self._show_message(describe_undo(edit.label if edit else None, is_redo))


def _get_neighbour(rows: list[Row], row: Row | None, offset: int) -> Row:
    """Return the row `offset` indexes from `row`, clamped to `rows`; the first one for None."""
    index = rows.index(row) + offset if row in rows else 0
    return rows[min(max(index, 0), len(rows) - 1)]
