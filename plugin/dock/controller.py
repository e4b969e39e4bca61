"""The review's current lake and its commands. It knows no widget of the dock."""

from collections.abc import Callable, Sequence
from functools import partial

from qgis.core import QgsGeometry, QgsPointXY
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import pyqtSignal

from ...common.errors import TarnmapError
from ...common.schema import Status
from ..resources import tr
from ..review import attribute_edits
from ..review.editor import LakeEditor
from ..review.geometry import parse_wkb
from ..review.session import ReviewSession, UndoEntry
from ..review.store import GEOMETRY_COLUMN, FeatureKey, Row
from .base_controller import BaseController, describe_undo
from .edit_queue import EditQueue, EditTarget
from .history import LakeHistory
from .labels import get_lake_hint, get_mode_hint
from .map_tool import ToolMode
from .map_view import MapView
from .outline_tools import OutlineTools
from .point_tool import PointDraft, PointTool, Prompt, describe_draft
from .queue_model import QueueModel
from .weights import PointWeights


class ReviewController(BaseController):
    """Navigation is immediate. Edits are queued, each bound to the lakes that were selected."""

    current_lake_changed = pyqtSignal(object, object)  # the key or None, and the row
    upcoming_outlines_changed = pyqtSignal(list)  # hexadecimal WKB: the current and the next lake
    hint_changed = pyqtSignal(str)
    offset_changed = pyqtSignal(int)
    mode_changed = pyqtSignal(object)

    def __init__(self, session: ReviewSession, canvas: QgsMapCanvas) -> None:
        super().__init__(session.commands)
        self.session = session
        self.editor = LakeEditor(session)
        self.map_view = MapView(session, canvas)
        self.layers = self.map_view.layers
        self.queue_model = QueueModel(session.lakes)
        self.tools = OutlineTools(session)
        self.weights = PointWeights(session.client)
        self.point_tool = PointTool(session, self.weights)
        self.history = LakeHistory(session, self.map_view)
        self.current_key: FeatureKey | None = None
        self.selected_keys: list[FeatureKey] = []  # empty unless several lakes are selected
        self.unsaved_note: str | None = None  # of the current lake
        self._edits = EditQueue(session)
        self._is_error_persistent = False
        self._connect_signals()
        self.map_view.activate_tool(ToolMode.SELECT)

    def dispose(self) -> None:
        """Save the note and the queued edits, then release the canvas and the worker processes."""
        super().dispose()
        self.run_with_error_handling(self.save_note)
        self.session.close()
        self.point_tool.dispose()
        self.map_view.dispose()

    def request_close(self) -> None:
        """Save the note, and emit `finished` once the queued commands have succeeded."""
        self.save_note()
        super().request_close()

    def select_lake(
        self, key: FeatureKey | None, zoom: bool = True, selection: Sequence[FeatureKey] = ()
    ) -> None:
        """Save the note, discard the preview, and make `key` current. `selection` includes it."""
        self.save_note()
        with self.session.store.keep_open():
            lake = self.session.read_row(key) if key else {}
            self.current_key = key
            self.selected_keys = list(selection) if len(selection) > 1 else []
            self._edits.set_displayed_key(key)
            self._discard_preview()
            self.layers.select_features(self.selected_keys or ([key] if key else []))
            self.queue_model.set_current_key(key)
            self._announce_lake(lake)
        if zoom and lake.get(GEOMETRY_COLUMN):
            self.map_view.zoom_to_outline(parse_wkb(lake[GEOMETRY_COLUMN]))

    def select_lakes(self, keys: list[FeatureKey]) -> None:
        """Select `keys` without zooming. Without any, only the current lake stays selected."""
        if keys or self.selected_keys:
            key = self.current_key if self.current_key in keys or not keys else keys[0]
            self.select_lake(key, zoom=False, selection=keys)

    def move_selection(self, row_offset: int) -> None:
        """Select the lake `row_offset` rows away, stopping at the ends of the queue."""
        if keys := self.queue_model.keys:
            row = self.queue_model.current_row + row_offset
            self.select_lake(keys[min(max(row, 0), len(keys) - 1)])

    def save_note(self) -> None:
        """Write `unsaved_note` immediately; it stays unsaved if the write fails."""
        note, self.unsaved_note = self.unsaved_note, None
        if note is not None and self.current_key in self.session.lakes:
            try:
                attribute_edits.set_note(self.session, self.current_key, note)
            except TarnmapError:
                self.unsaved_note = note
                raise

    def submit_edit(self, edit: Callable[..., object], *arguments: object) -> None:
        """Queue `edit(key, *arguments)` for the current lake. `edit` may be asynchronous."""
        target = self._edits.target
        self._edits.submit(lambda: edit(self._edits.resolve_key(target), *arguments))

    def set_type(self, field: str, value: str) -> None:
        """Queue setting a type field of the selected lakes, after any outline by points."""
        self._apply_draft()
        resolve_keys = partial(self._edits.resolve_keys, self._edits.target, self.selected_keys)
        self._edits.submit(
            lambda: attribute_edits.set_types(self.session, resolve_keys(), {field: value})
        )

    def set_status(self, status: Status) -> None:
        """Queue a decision for the selected lakes, then advance. Accepting applies the preview."""
        self.save_note()
        if status == Status.ACCEPTED:
            self._apply_draft()
        self._edits.submit(
            partial(self._set_status, self._edits.target, self.selected_keys, status)
        )

    def merge_lakes(self) -> None:
        """Queue a merge of the selected lakes, or of the current lake and its neighbours."""
        edits, target = self._edits, self._edits.target
        if self.selected_keys:
            edits.submit_creation(partial(self.tools.merge_lakes, self.selected_keys))
        else:
            edits.submit_creation(lambda: self.tools.merge_neighbours(edits.resolve_key(target)))

    def confirm_edit(self) -> None:
        """Finish digitizing, or else queue saving the previewed outline."""
        if self.map_view.tool.has_vertices:
            self.map_view.tool.finish_digitizing()
        elif self.point_tool.draft:
            self._apply_draft()
        else:
            self.submit_edit(self.tools.apply_preview)

    def cancel_edit(self) -> None:
        """Discard the preview, the vertices and a multiple selection, and return to selecting."""
        self._discard_preview()
        if self.selected_keys:
            self.select_lakes([])
        self._set_mode(ToolMode.SELECT)

    def undo(self) -> None:
        """Remove the last point of an outline by points, or else queue an undo."""
        if self.point_tool.draft:
            self.point_tool.remove_last_prompt()
            self._update_draft()
        else:
            self._edits.submit(partial(self._undo, self._edits.target))

    def redo(self) -> None:
        """Queue a redo."""
        self._edits.submit(self._redo)

    def toggle_mode(self, mode: ToolMode) -> None:
        """Activate `mode`, or return to selecting if it is active."""
        tool = self.map_view.tool
        self._set_mode(ToolMode.SELECT if tool.is_current and tool.mode is mode else mode)

    def switch_basemap(self) -> None:
        """Show the next basemap."""
        name = self.map_view.basemaps.show_next_layer()
        self.hint_changed.emit(name or tr("The scene has not been loaded."))

    def _connect_signals(self) -> None:
        session, tool = self.session, self.map_view.tool
        clients = (session.client, session.background_client)
        for source in (self.layers, self.weights, self._edits, *clients):
            source.failed.connect(self._report_error)
        session.lakes_changed.connect(self.create_slot(self._handle_lakes_change))
        self._edits.lake_created.connect(self.create_slot(partial(self.select_lake, zoom=False)))
        self.layers.layer_removed.connect(self.finished)
        self.layers.features_selected.connect(self.create_slot(self.select_lakes))
        tool.clicked.connect(self.create_slot(self._handle_map_click))
        tool.prompted.connect(self._add_prompt)
        tool.digitized.connect(self._handle_digitized_vertices)
        tool.edit_started.connect(self.history.show_current_date)
        self.tools.hint_changed.connect(self._show_tool_hint)
        self.tools.preview_changed.connect(self._show_preview)
        self.point_tool.draft_changed.connect(self._show_draft)
        self.history.hint_changed.connect(lambda hint: self.hint_changed.emit(hint or self._hint))
        self.upcoming_outlines_changed.connect(self.history.show_lake)
        self.upcoming_outlines_changed.connect(self.point_tool.prepare_lakes)

    @property
    def _hint(self) -> str:
        if self.point_tool.draft:
            return describe_draft(self.point_tool.draft, self.session)
        lake = self.session.lakes.get(self.current_key) if self.current_key else None
        lake_hint = get_lake_hint(self.current_key, lake) if self.current_key and lake else ""
        return get_mode_hint(self.map_view.tool.mode) or lake_hint

    def _announce_lake(self, lake: Row) -> None:
        self.map_view.show_outlines()
        self.hint_changed.emit(self._hint)
        self.current_lake_changed.emit(self.current_key, lake)
        next_keys = self.queue_model.list_next_keys() if lake else []
        rows = [lake, *self.session.store.read_rows(next_keys, [GEOMETRY_COLUMN]).values()]
        wkbs = [row[GEOMETRY_COLUMN] for row in rows if row and row[GEOMETRY_COLUMN]]
        outlines = [wkb.hex() for wkb in wkbs] if lake.get(GEOMETRY_COLUMN) else []
        self.upcoming_outlines_changed.emit(outlines)

    async def _set_status(
        self, target: EditTarget, selected_keys: list[FeatureKey], status: Status
    ) -> None:
        keys = self._edits.resolve_keys(target, selected_keys)
        if status == Status.ACCEPTED:
            if target.error:
                raise TarnmapError(tr("{} The lake was not accepted.").format(target.error))
            await self.tools.apply_preview(self._edits.resolve_key(target))
        row = max(self.queue_model.current_row, 0)
        await self.editor.set_statuses(dict.fromkeys(keys, status))
        if self._edits.target is target:
            self.select_lake(self.queue_model.find_next_key(row, excluded_keys=set(keys)))

    async def _undo(self, target: EditTarget) -> None:
        if target.error is None:  # otherwise the edit that this undo was meant for has failed
            entry = await self.session.undo()
            self._show_undo_entry(entry, is_redo=False)

    async def _redo(self) -> None:
        self._show_undo_entry(await self.session.redo(), is_redo=True)

    def _show_undo_entry(self, entry: UndoEntry | None, is_redo: bool) -> None:
        keys = [key for key in entry.snapshot.rows if key in self.session.lakes] if entry else []
        if keys and self.current_key not in keys:
            self.select_lake(keys[0])
        self.hint_changed.emit(describe_undo(entry.label if entry else None, is_redo))

    def _set_mode(self, mode: ToolMode) -> None:
        self.point_tool.take_draft()
        self.map_view.activate_tool(mode)
        self.history.show_current_date()
        self.hint_changed.emit(self._hint)
        self.mode_changed.emit(mode)

    def _add_prompt(self, point: QgsPointXY, is_included: bool, is_for_current_lake: bool) -> None:
        # PyQt passes a reference to a C++ temporary, so the draft needs a copy.
        self.point_tool.add_prompt(Prompt(QgsPointXY(point), is_included), is_for_current_lake)
        self._update_draft()

    def _update_draft(self) -> None:
        target = self._edits.target
        if draft := self.point_tool.draft:
            self._edits.submit(lambda: self.point_tool.update_proposal(draft, target.key))

    def _apply_draft(self) -> None:
        if draft := self.point_tool.take_draft():
            self.selected_keys = []
            self._edits.submit_creation(partial(self.point_tool.apply_draft, draft))

    def _show_draft(self, draft: PointDraft | None) -> None:
        self.map_view.show_prompts(draft.prompts if draft else [])
        proposal = draft.proposal if draft else None
        self.map_view.show_preview(proposal.outline if proposal else None)
        if draft and proposal and not proposal.is_provisional and not draft.is_pending:
            self.map_view.reveal_outline(proposal.outline)
        self.hint_changed.emit(self._hint)

    def _discard_preview(self) -> None:
        self.point_tool.take_draft()
        self._show_preview(self.current_key, None, 0)
        if self.session.commands.is_busy:  # a queued command may still apply the preview
            self.session.commands.submit(self.tools.clear_preview)
        else:
            self.tools.clear_preview()

    def _show_preview(
        self, key: FeatureKey | None, outline: QgsGeometry | None, offset: int
    ) -> None:
        if outline is not None:
            self.point_tool.take_draft()
        if key == self.current_key and not self.point_tool.draft:
            self.map_view.show_preview(outline)
            self.offset_changed.emit(offset)

    def _show_tool_hint(self, key: FeatureKey, hint: str) -> None:
        if key == self.current_key:
            self.hint_changed.emit(hint)

    def _handle_map_click(self, point: QgsPointXY, toggles_selection: bool) -> None:
        if key := self.map_view.find_feature_at(point):
            keys = set(self.selected_keys or filter(None, [self.current_key]))
            self.select_lakes(sorted(keys ^ {key}) if toggles_selection else [key])

    def _handle_digitized_vertices(self, vertices: list[QgsPointXY]) -> None:
        mode = self.map_view.tool.mode
        if mode is ToolMode.SPLIT:
            self.submit_edit(self.editor.split_lake, vertices)
        elif mode is ToolMode.CUT_PATCH:
            self.submit_edit(self.tools.cut_patch, vertices)
        else:
            keys = self.layers.selected_keys
            self._edits.submit_creation(partial(self.tools.add_patch, vertices, keys))

    def _handle_lakes_change(self, keys: list[FeatureKey]) -> None:
        if not self._is_error_persistent:
            self.error_cleared.emit()
        self.queue_model.update_rows(keys)
        self.selected_keys = [key for key in self.selected_keys if key in self.session.lakes]
        if self.current_key not in keys:
            return
        if self.current_key not in self.session.lakes:
            self.current_key = self.unsaved_note = None
            self.queue_model.set_current_key(None)
        self._announce_lake(self.session.read_row(self.current_key) if self.current_key else {})

    def _report_error(self, message: str, is_persistent: bool = False) -> None:
        """Emit `failed`. The next saved edit clears the error unless it could go unnoticed."""
        self._is_error_persistent = is_persistent or self.session.commands.pending_count > 0
        super()._report_error(message)
