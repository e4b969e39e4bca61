"""The review queue: its progress bar, filters and table."""

import math
from itertools import groupby

from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProject,
    QgsRectangle,
)
from qgis.PyQt.QtCore import QItemSelection, QItemSelectionModel, QSize, Qt
from qgis.PyQt.QtWidgets import QHeaderView, QMenu, QWidget

from ...common.schema import GlacierRelation, Status
from ..resources import load_form, tr
from . import labels
from .controller import ReviewController
from .queue_model import CONFIDENCE_COLUMN, PRIORITY_COLUMN, QueueFilter
from .queue_updates import QueueUpdater

ROW_PADDING_PIXELS = 3
COLUMN_PADDING_PIXELS = 8
STATUS_MARKER_SIZE = QSize(10, 10)


class QueuePanel(QWidget):
    def __init__(self, controller: ReviewController) -> None:
        super().__init__()
        load_form("queue", self)
        self._controller = controller
        self._model = controller.queue_model
        self._extent_wgs84: QgsRectangle | None = None
        self._lists_suggestions = False
        self._is_synchronizing = False  # the table's selection and the controller's
        self._updater = QueueUpdater(controller.session, self._model)
        self._updater.suggestions_updated.connect(self._handle_suggestions_update)
        self._set_up_filters()
        self._set_up_table()
        self.setFocusProxy(self.table_view)
        self.progress_bar.setFixedHeight(self.fontMetrics().height() + 2)
        self.progress_bar.setToolTip(controller.session.store.file_name)
        controller.session.lakes_changed.connect(self._update_progress)
        controller.current_lake_changed.connect(self._highlight_current_row)
        self._update_progress()

    @property
    def shortcut_widgets(self) -> list[QWidget]:
        """The children that can have the focus and take no text input."""
        return [self.table_view, self.extent_check_box]

    def dispose(self) -> None:
        """Stop the background updates."""
        self._updater.dispose()

    def set_menu(self, menu: QMenu) -> None:
        """Attach `menu` to the Inventory button."""
        self.menu_button.setMenu(menu)

    def apply_filter(self) -> None:
        """Rebuild the queue from the filter widgets, and select its first lake."""
        lists_suggestions, status = self.status_combo.currentData()
        if lists_suggestions != self._lists_suggestions:
            self._lists_suggestions = lists_suggestions
            self._updater.request_covered_suggestions()
            column = CONFIDENCE_COLUMN if lists_suggestions else PRIORITY_COLUMN
            self.table_view.sortByColumn(column, Qt.SortOrder.DescendingOrder)
        max_area_km2 = self.max_area_spin_box.value() or math.inf  # 0 is displayed as "to any"
        queue_filter = QueueFilter(
            lists_suggestions=lists_suggestions,
            status=status,
            type_value=self.type_combo.currentData(),
            area_range_km2=(self.min_area_spin_box.value(), max_area_km2),
            confidence_range=(
                self.min_confidence_spin_box.value(),
                self.max_confidence_spin_box.value(),
            ),
            extent_wgs84=self._extent_wgs84,
        )
        self._model.set_filter(queue_filter)
        first_key = self._model.keys[0] if self._model.keys else None
        self._controller.run_with_error_handling(self._controller.select_lake, first_key)

    def describe_remaining_work(self) -> str:
        """Return the hint to show when the queue is exhausted."""
        counts = self._model.count_lakes()
        if counts.candidates:
            return tr("No more lakes match these filters.")
        if counts.flagged:
            hint = tr("Flagged lakes still need a decision: {:,}. Select Flagged above.")
            return hint.format(counts.flagged)
        hint = tr("Every lake is reviewed.")
        if counts.absent_known_lakes:
            hint += " " + tr("Known lakes not there: {:,}.").format(counts.absent_known_lakes)
        if counts.possible_misses:
            next_step = tr("Select Suggestions above for possible misses: {:,}.")
            return f"{hint} {next_step.format(counts.possible_misses)}"
        return hint + " " + tr("Export them from the Inventory menu.")

    def _set_up_filters(self) -> None:
        for status, label in labels.get_status_labels().items():
            self.status_combo.addItem(label, (False, status))
        self.status_combo.addItem(tr("All lakes"), (False, None))
        self.status_combo.addItem(tr("Suggestions"), (True, Status.CANDIDATE))
        self.type_combo.addItem(tr("Any type"), None)
        for lake_type, label in labels.get_type_labels().items():
            self.type_combo.addItem(label, ("lake_type", lake_type))
        self.type_combo.insertSeparator(self.type_combo.count())
        for relation, label in labels.get_relation_labels().items():
            if relation != GlacierRelation.UNKNOWN:
                self.type_combo.addItem(label, ("glacier_relation", relation))
        for combo in (self.status_combo, self.type_combo):
            combo.activated.connect(self.apply_filter)
            combo.activated.connect(lambda: self.table_view.setFocus())
        for spin_box in (
            self.min_area_spin_box,
            self.max_area_spin_box,
            self.min_confidence_spin_box,
            self.max_confidence_spin_box,
        ):
            spin_box.valueChanged.connect(self.apply_filter)
        self.extent_check_box.toggled.connect(self._set_extent_filter)
        self.filter_button.setIcon(QgsApplication.getThemeIcon("/mActionFilter2.svg"))
        self.filter_button.toggled.connect(self.extra_filter_widget.setVisible)

    def _set_up_table(self) -> None:
        table_view, font_metrics = self.table_view, self.fontMetrics()
        table_view.setModel(self._model)
        table_view.setIconSize(STATUS_MARKER_SIZE)
        table_view.verticalHeader().hide()
        table_view.verticalHeader().setMinimumSectionSize(font_metrics.height())
        table_view.verticalHeader().setDefaultSectionSize(
            font_metrics.height() + ROW_PADDING_PIXELS
        )
        header = table_view.horizontalHeader()
        header.setHighlightSections(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        widest_texts = ("0.0000", tr("Not glacier-fed"), tr("Conf.") + " ▲", tr("Priority") + " ▲ ")
        for column, text in enumerate(widest_texts, start=1):
            width = font_metrics.horizontalAdvance(text) + COLUMN_PADDING_PIXELS
            header.resizeSection(column, width)
        header.setSortIndicator(PRIORITY_COLUMN, Qt.SortOrder.DescendingOrder)
        table_view.setSortingEnabled(True)
        table_view.selectionModel().selectionChanged.connect(self._handle_selection_change)
        self._model.modelReset.connect(self._highlight_current_row)

    def _highlight_current_row(self) -> None:
        """Give the table the controller's current lake and selection."""
        if self._is_synchronizing:
            return
        model, selection_model = self._model, self.table_view.selectionModel()
        self._is_synchronizing = True
        current_row = model.current_row
        self.table_view.setCurrentIndex(model.index(current_row, 0))
        rows = [current_row] if current_row >= 0 else []
        if selected_keys := set(self._controller.selected_keys):
            rows = [row for row, key in enumerate(model.keys) if key in selected_keys]
        selection = QItemSelection()
        for _, run in groupby(enumerate(rows), lambda item: item[1] - item[0]):
            run_rows = [row for _, row in run]
            last_index = model.index(run_rows[-1], model.columnCount() - 1)
            selection.select(model.index(run_rows[0], 0), last_index)
        selection_model.select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_synchronizing = False

    def _handle_selection_change(self) -> None:
        """Give the controller the table's selection."""
        if self._is_synchronizing:
            return
        controller, listed_keys = self._controller, self._model.keys
        ranges = self.table_view.selectionModel().selection()
        rows = {row for span in ranges for row in range(span.top(), span.bottom() + 1)}
        if rows:
            current_row = self.table_view.currentIndex().row()
            key = listed_keys[current_row if current_row in rows else min(rows)]
            keys = [listed_keys[row] for row in sorted(rows)]
            self._is_synchronizing = True
            controller.run_with_error_handling(controller.select_lake, key, len(keys) == 1, keys)
            self._is_synchronizing = False
            if controller.current_key == key:
                return
        self._highlight_current_row()

    def _handle_suggestions_update(self) -> None:
        self._update_progress()
        controller = self._controller
        if controller.current_key is None or controller.current_key in self._model.covered_keys:
            next_key = self._model.find_next_key(0, excluded_keys=[])
            controller.run_with_error_handling(controller.select_lake, next_key)

    def _set_extent_filter(self, is_enabled: bool) -> None:
        self._extent_wgs84 = None
        if is_enabled:
            canvas = self._controller.map_view.canvas
            transform = QgsCoordinateTransform(
                canvas.mapSettings().destinationCrs(),
                QgsCoordinateReferenceSystem("EPSG:4326"),
                QgsProject.instance(),
            )
            self._extent_wgs84 = transform.transformBoundingBox(canvas.extent())
        self.apply_filter()

    def _update_progress(self) -> None:
        counts = self._model.count_lakes()
        self.progress_bar.setRange(0, max(counts.total, 1))
        self.progress_bar.setValue(counts.reviewed)
        text = tr("{:,} of {:,} reviewed").format(counts.reviewed, counts.total)
        self.progress_bar.setFormat(text)
