"""The card: the current lake's attributes, chips and history, and editors for type and note."""

import math
from functools import partial

from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QFontMetricsF
from qgis.PyQt.QtWidgets import QComboBox, QWidget

from ...jobs import queries
from ..engine.query_client import PrefetchingQuery, Response
from ..resources import load_form, tr
from ..review.store import FeatureKey, Row, get_iso_date
from . import labels
from .chips import CHIP_SPACING_PIXELS, MAX_WIDGET_SIZE, ChipWidget
from .controller import ReviewController
from .history_panel import HistoryPanel
from .summary import format_lake_summary, format_selection_summary

# The page's height in lines, below which the card is compact, and then one line shorter.
COMPACT_PAGE_LINE_COUNT = 42
SHORT_PAGE_LINE_COUNT = 30
COMPACT_LINE_COUNT = 5
FULL_LINE_COUNT = 6
COMPACT_CHIP_SIZE = 104


class DetailsPanel(QWidget):
    chips_displayed = pyqtSignal()
    note_confirmed = pyqtSignal()

    def __init__(self, controller: ReviewController) -> None:
        super().__init__()
        load_form("details", self)
        self._controller = controller
        self._session = session = controller.session
        self._chip_query = PrefetchingQuery(session.client, queries.ChipsQuery, self._show_chips)
        self.chip_widgets = [ChipWidget(view) for view in session.available_views]
        self.history_panel = HistoryPanel(controller.history)
        self._set_up_chips()
        self._set_up_combo(self.relation_combo, "glacier_relation", labels.get_relation_labels())
        self._set_up_combo(self.dam_combo, "dam", labels.get_dam_labels())
        self.summary_browser.document().setDocumentMargin(0)
        self.fit_to_page(0)
        self.note_edit.textEdited.connect(self._store_unsaved_note)
        self.note_edit.editingFinished.connect(controller.create_slot(controller.save_note))
        self.note_edit.returnPressed.connect(self.note_confirmed)
        controller.current_lake_changed.connect(self._show_lake)
        controller.upcoming_outlines_changed.connect(self._request_chips)

    def focus_note(self) -> None:
        """Give the keyboard focus to the note editor."""
        self.note_edit.setFocus()

    def show_message(self, text: str) -> None:
        """Display `text` instead of a lake's summary."""
        self.summary_browser.setPlainText(text)

    def fit_to_page(self, page_line_count: float) -> None:
        """On a short page, use fewer lines of text and, with a history, only that row of chips."""
        is_compact = page_line_count < COMPACT_PAGE_LINE_COUNT
        line_count = COMPACT_LINE_COUNT if is_compact else FULL_LINE_COUNT
        if page_line_count < SHORT_PAGE_LINE_COUNT:
            line_count -= 1
        line_height = math.ceil(QFontMetricsF(self.font()).height())
        # A constant height keeps the buttons at the same position for every lake.
        self.summary_browser.setFixedHeight(line_count * line_height + 1)
        max_chip_size = COMPACT_CHIP_SIZE if is_compact else MAX_WIDGET_SIZE
        for chip_widget in self.findChildren(ChipWidget):
            chip_widget.set_max_size(max_chip_size)
        has_history = self._controller.history.is_enabled
        self.history_panel.setVisible(has_history)
        self.chip_row.setVisible(bool(self.chip_widgets) and not (has_history and is_compact))

    def _set_up_chips(self) -> None:
        map_view, history_panel = self._controller.map_view, self.history_panel
        self.chip_layout.setSpacing(CHIP_SPACING_PIXELS)
        self.history_layout.addWidget(history_panel)
        map_view.basemaps.view_changed.connect(history_panel.set_view)
        for chip_widget in self.chip_widgets:
            self.chip_layout.addWidget(chip_widget, 1)
            chip_widget.clicked.connect(partial(map_view.basemaps.show_view, chip_widget.view))
        for chip_widget in self.findChildren(ChipWidget):
            map_view.outline_visibility_changed.connect(chip_widget.set_outline_visible)

    def _set_up_combo(self, combo: QComboBox, field: str, labels_by_value: dict[str, str]) -> None:
        for value, label in labels_by_value.items():
            combo.addItem(label, str(value))
        combo.activated.connect(lambda: self._controller.set_type(field, combo.currentData()))

    def _store_unsaved_note(self, note: str) -> None:
        self._controller.unsaved_note = note

    def _show_lake(self, key: FeatureKey | None, lake: Row) -> None:
        selected_keys = self._controller.selected_keys
        if self._controller.unsaved_note is None:
            self.note_edit.setText(lake.get("note"))
            self.note_edit.setCursorPosition(0)
        for widget in (self.chip_row, self.history_panel, self.relation_combo, self.dam_combo):
            widget.setEnabled(key is not None)
        self.note_edit.setEnabled(key is not None and not selected_keys)
        if selected_keys:
            summary = format_selection_summary([self._session.lakes[key] for key in selected_keys])
        else:
            summary = format_lake_summary(key, lake) if key else ""
        self.summary_browser.setHtml(summary)
        for combo, field in ((self.relation_combo, "glacier_relation"), (self.dam_combo, "dam")):
            combo.setCurrentIndex(max(combo.findData(lake.get(field)), 0))
        self.history_panel.set_current_date(get_iso_date(lake))

    def _request_chips(self, outlines: list[str]) -> None:
        views = self._session.available_views
        field_sets = [{"outlines": [outline], "views": views} for outline in outlines if views]
        if not self._chip_query.request(field_sets):
            self._set_chip({})

    def _show_chips(self, response: Response) -> None:
        self._set_chip(response["chips"][0])
        self.chips_displayed.emit()

    def _set_chip(self, chip: Response) -> None:
        for chip_widget in self.chip_widgets:
            chip_widget.set_chip(chip, tr(chip_widget.view.label))
