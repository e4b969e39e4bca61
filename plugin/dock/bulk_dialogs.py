"""Dialogs that decide many lakes at once: by rule, or on a contact sheet."""

import math
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QIcon, QResizeEvent
from qgis.PyQt.QtWidgets import QDialog, QDialogButtonBox, QListWidgetItem, QWidget

from ...common.errors import TarnmapError
from ...common.schema import Status, View
from ...jobs import queries
from ...jobs.review import CleanUp
from ..engine.query_client import Response
from ..resources import load_form, tr
from ..review.editor import LakeEditor
from ..review.session import ReviewSession
from ..review.store import GEOMETRY_COLUMN, FeatureKey, Row
from .chips import render_chip
from .labels import format_area

PAGE_SIZE = 40
CHIPS_PER_QUERY = 8
CHIP_SIZE = 112
CONTACT_SHEET_SIZE = QSize(1220, 680)  # fits 10 columns and 4 rows of chips
CELL_PADDING_PIXELS = 6
SCREEN_FRACTION = 0.93
SELECTED_CHIP_STYLE = "QListWidget::item:selected { background: #e6283c; color: white }"


class CleanUpDialog(QDialog):
    """Edits the clean-up rules. `statuses` holds their result, for the caller to save."""

    def __init__(self, lakes: Mapping[FeatureKey, Row], parent: QWidget) -> None:
        super().__init__(parent)
        load_form("clean_up", self)
        self.statuses: dict[FeatureKey, Status] = {}
        self._lakes = lakes
        self._widgets_by_rule = {
            "smaller_than": (self.min_area_check_box, self.min_area_spin_box),
            "steeper_than": (self.max_slope_check_box, self.max_slope_spin_box),
            "accept_above": (self.min_confidence_check_box, self.min_confidence_spin_box),
        }
        for check_box, spin_box in self._widgets_by_rule.values():
            check_box.toggled.connect(self._evaluate_rules)
            spin_box.valueChanged.connect(self._evaluate_rules)
        self.button_box.accepted.connect(self.accept)
        self.button_box.rejected.connect(self.reject)
        self._evaluate_rules()

    def _evaluate_rules(self) -> None:
        thresholds = {
            name: spin_box.value()
            for name, (check_box, spin_box) in self._widgets_by_rule.items()
            if check_box.isChecked()
        }
        rules = CleanUp(input="", output="", **thresholds)
        self.statuses = {}
        for key, lake in self._lakes.items():
            if status := rules.decide_status(lake):
                self.statuses[key] = status
        counts = Counter(self.statuses.values())
        template = tr("Of {:,} candidates, {:,} will be rejected and {:,} accepted.")
        self.count_label.setText(
            template.format(len(self._lakes), counts[Status.REJECTED], counts[Status.ACCEPTED])
        )
        self.button_box.button(QDialogButtonBox.StandardButton.Ok).setEnabled(bool(self.statuses))


class ContactSheetDialog(QDialog):
    """Shows the chips of `keys` page by page, and saves each page as one undo entry."""

    def __init__(self, session: ReviewSession, keys: list[FeatureKey], parent: QWidget) -> None:
        super().__init__(parent)
        load_form("contact_sheet", self)
        self.resize(CONTACT_SHEET_SIZE.boundedTo(SCREEN_FRACTION * parent.screen().availableSize()))
        self._session = session
        self._keys = keys
        self._page_start = 0
        self._chip_requests: list[Future[Response]] = []
        self._displayed_keys: set[FeatureKey] = set()
        self.chip_list.setStyleSheet(SELECTED_CHIP_STYLE)
        for view in session.available_views:
            self.view_combo.addItem(tr(view.label), view.value)
        self.view_combo.currentIndexChanged.connect(self._request_chips)
        self.chip_list.itemSelectionChanged.connect(self._update_buttons)
        self.reject_button.clicked.connect(lambda: self._submit_page(accept_unselected=False))
        self.accept_button.clicked.connect(lambda: self._submit_page(accept_unselected=True))
        self.close_button.clicked.connect(self.reject)
        self.finished.connect(self._cancel_chip_requests)
        self._show_page()

    @property
    def page_keys(self) -> list[FeatureKey]:
        return self._keys[self._page_start : self._page_start + PAGE_SIZE]

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Shrink the chips until a page fits without scrolling, so that none is accepted unseen."""
        super().resizeEvent(event)
        self.layout().activate()
        # Wrapping always reserves the width of a scroll bar.
        scroll_bar_width = self.chip_list.verticalScrollBar().sizeHint().width()
        area = self.chip_list.maximumViewportSize() - QSize(scroll_bar_width + 2, 2)
        text_height = self.fontMetrics().height()
        cell_size = max(
            min(area.width() // count, area.height() // math.ceil(PAGE_SIZE / count) - text_height)
            for count in range(1, PAGE_SIZE + 1)
        )
        chip_size = min(cell_size - CELL_PADDING_PIXELS, CHIP_SIZE)
        self.chip_list.setIconSize(QSize(chip_size, chip_size))
        self.chip_list.setGridSize(QSize(cell_size, cell_size + text_height))

    def _show_page(self) -> None:
        self.chip_list.clear()
        self._displayed_keys.clear()
        placeholder = QIcon(render_chip({}, View.TRUE_COLOUR, CHIP_SIZE))
        for key in self.page_keys:
            area = format_area(self._session.lakes[key]["area_km2"])
            self.chip_list.addItem(QListWidgetItem(placeholder, f"{area} km²"))
        page_end = self._page_start + len(self.page_keys)
        self.status_label.setText(
            tr("{:,} to {:,} of {:,}").format(self._page_start + 1, page_end, len(self._keys))
        )
        self._update_buttons()
        self._request_chips()

    def _cancel_chip_requests(self) -> None:
        while self._chip_requests:
            self._chip_requests.pop().cancel()

    def _request_chips(self) -> None:
        self._cancel_chip_requests()
        view = View(self.view_combo.currentData())
        rows = self._session.store.read_rows(self.page_keys, [GEOMETRY_COLUMN])
        outlines = {key: row[GEOMETRY_COLUMN].hex() for key, row in rows.items() if row}
        keys = list(outlines)
        for start in range(0, len(keys), CHIPS_PER_QUERY):
            batch_keys = keys[start : start + CHIPS_PER_QUERY]
            request = self._session.client.send_async(
                partial(self._receive_chips, batch_keys, view),
                queries.ChipsQuery,
                outlines=[outlines[key] for key in batch_keys],
                views=[view],
            )
            self._chip_requests.append(request)

    def _receive_chips(self, keys: list[FeatureKey], view: View, response: Response) -> None:
        device_size = round(CHIP_SIZE * self.devicePixelRatioF())
        for key, chip in zip(keys, response["chips"], strict=True):
            if key in self.page_keys:
                item = self.chip_list.item(self.page_keys.index(key))
                item.setIcon(QIcon(render_chip(chip, view, device_size)))
                self._displayed_keys.add(key)
        self._update_buttons()

    def _update_buttons(self) -> None:
        selected_count = len(self.chip_list.selectedItems())
        other_count = len(self.page_keys) - selected_count
        self.reject_button.setText(tr("Reject {}, Leave {}").format(selected_count, other_count))
        self.accept_button.setText(tr("Reject {}, Accept {}").format(selected_count, other_count))
        # A lake whose chip has not been displayed must not be accepted.
        self.accept_button.setEnabled(len(self._displayed_keys) == len(self.page_keys))

    def _submit_page(self, accept_unselected: bool) -> None:
        statuses = dict.fromkeys(self.page_keys, Status.ACCEPTED) if accept_unselected else {}
        for index in self.chip_list.selectedIndexes():
            statuses[self.page_keys[index.row()]] = Status.REJECTED
        self.setEnabled(False)  # until saved, or a second click would skip the next page
        self._session.commands.submit(partial(self._save_page, statuses))

    async def _save_page(self, statuses: dict[FeatureKey, Status]) -> None:
        try:
            if statuses:
                await LakeEditor(self._session).set_statuses(statuses)
            self._page_start += PAGE_SIZE
            if self.page_keys:
                self._show_page()
            else:
                self.accept()
        except TarnmapError as error:
            self.status_label.setText(str(error))
        finally:
            self.setEnabled(True)
