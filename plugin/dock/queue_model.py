"""The table model of the review queue."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from qgis.core import QgsRectangle
from qgis.PyQt.QtCore import QAbstractTableModel, QModelIndex, Qt

from ...common.schema import UNKNOWN, LayerName, Status
from ..resources import tr
from ..review.session import is_known_lake, is_possible_drainage
from ..review.store import FeatureKey, Row
from . import labels
from .review_counts import LakeCounter, ReviewCounts

COLUMN_FIELDS = ("lake_id", "area_km2", "glacier_relation", "confidence", "review_priority")
TEXT_FIELDS = ("lake_id", "glacier_relation")
CONFIDENCE_COLUMN = COLUMN_FIELDS.index("confidence")
PRIORITY_COLUMN = COLUMN_FIELDS.index("review_priority")
DRAINAGE_PRIORITY = 2  # above every probability
MAX_INSERTED_ROW_COUNT = 50  # a change of more lakes inserts only those that match the filter


@dataclass(frozen=True)
class QueueFilter:
    """The criteria for a row of the queue. None matches any value; ranges are inclusive."""

    lists_suggestions: bool = False  # instead of the lakes and the known lakes without a match
    status: str | None = Status.CANDIDATE
    type_value: tuple[str, str] | None = None  # a type field and its value
    area_range_km2: tuple[float, float] = (0, math.inf)
    confidence_range: tuple[float, float] = (0, 1)
    extent_wgs84: QgsRectangle | None = None

    def matches_list(self, key: FeatureKey, lake: Row) -> bool:
        """Test only `lists_suggestions`."""
        is_lake = key.layer_name == LayerName.LAKES or is_known_lake(key, lake)
        return is_lake != self.lists_suggestions

    def matches_lake(self, key: FeatureKey, lake: Row) -> bool:
        """Test every criterion. A NULL number counts as 0."""
        if self.extent_wgs84 is not None and not self.extent_wgs84.contains(
            lake["longitude"] or 0, lake["latitude"] or 0
        ):
            return False
        return (
            self.status in (None, lake["status"])
            and (self.type_value is None or lake[self.type_value[0]] == self.type_value[1])
            and self.area_range_km2[0] <= (lake["area_km2"] or 0) <= self.area_range_km2[1]
            and self.confidence_range[0] <= (lake["confidence"] or 0) <= self.confidence_range[1]
            and self.matches_list(key, lake)
        )


class QueueModel(QAbstractTableModel):
    """A decided lake keeps its row until the filter changes, so that it can be revisited."""

    def __init__(self, lakes: Mapping[FeatureKey, Row]) -> None:
        super().__init__()
        self.keys: list[FeatureKey] = []
        self.covered_keys: set[FeatureKey] = set()  # suggestions that are never listed
        self._lakes = lakes
        self._counter = LakeCounter(lakes)
        self._filter = QueueFilter()
        self._current_key: FeatureKey | None = None
        self._priorities_by_fid: dict[int, float] = {}
        self._sort_column = PRIORITY_COLUMN
        self._sort_order = Qt.SortOrder.DescendingOrder
        self._relation_labels = labels.get_relation_labels()

    @property
    def current_row(self) -> int:
        """The row of the current lake, or -1 if it has none."""
        return self.keys.index(self._current_key) if self._current_key in self.keys else -1

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent and parent.isValid() else len(self.keys)

    def columnCount(self, _parent: QModelIndex | None = None) -> int:
        return len(COLUMN_FIELDS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation == Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole:
            return (tr("Lake"), tr("km²"), tr("Type"), tr("Conf."), tr("Priority"))[section]
        return None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        key, field = self.keys[index.row()], COLUMN_FIELDS[index.column()]
        if key not in self._lakes:
            return None
        lake = self._lakes[key]
        if role == Qt.ItemDataRole.DisplayRole:
            return self._format_value(key, field)
        if role == Qt.ItemDataRole.DecorationRole and field == "lake_id":
            is_urgent = lake["status"] == Status.CANDIDATE and is_possible_drainage(lake)
            return labels.DRAINAGE_COLOUR if is_urgent else labels.STATUS_COLOURS[lake["status"]]
        if role == Qt.ItemDataRole.ToolTipRole:
            return labels.get_status_labels()[lake["status"]]
        if role == Qt.ItemDataRole.TextAlignmentRole and field not in TEXT_FIELDS:
            return int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        return None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sort_column, self._sort_order = column, order
        self._set_keys(self._sort_keys(self.keys))

    def set_filter(self, queue_filter: QueueFilter) -> None:
        """Rebuild the rows from the lakes that match `queue_filter`."""
        self._filter = queue_filter
        keys = [key for key, lake in self._lakes.items() if queue_filter.matches_lake(key, lake)]
        self._set_keys(self._sort_keys([key for key in keys if key not in self.covered_keys]))

    def set_current_key(self, key: FeatureKey | None) -> None:
        """Make `key` current, and give it a row if it belongs to the list but is filtered out."""
        next_row = self.current_row + 1
        self._current_key = key
        if key and self._is_listable(key) and key not in self.keys:
            self._set_keys([*self.keys[:next_row], key, *self.keys[next_row:]])

    def update_rows(self, changed_keys: list[FeatureKey]) -> None:
        """Remove the rows of deleted lakes, and insert unlisted lakes after the current row."""
        self._counter.update_keys(changed_keys)
        listed_keys = set(self.keys)
        new_keys = [
            key for key in changed_keys if key not in listed_keys and self._is_listable(key)
        ]
        if len(new_keys) > MAX_INSERTED_ROW_COUNT:
            new_keys = [key for key in new_keys if self._filter.matches_lake(key, self._lakes[key])]
        has_deletions = any(key in listed_keys and key not in self._lakes for key in changed_keys)
        if new_keys or has_deletions:
            next_row = self.current_row + 1
            keys = self.keys[:next_row] + new_keys + self.keys[next_row:]
            self._set_keys([key for key in keys if key in self._lakes])
        elif self.keys:
            last_index = self.index(len(self.keys) - 1, len(COLUMN_FIELDS) - 1)
            self.dataChanged.emit(self.index(0, 0), last_index)

    def set_covered_keys(self, keys: set[FeatureKey]) -> None:
        """Remove the rows of the suggestions `keys`, and restore those no longer covered."""
        uncovered_keys = [key for key in self.covered_keys - keys if key in self._lakes]
        self.covered_keys = keys
        restored = [key for key in uncovered_keys if self._matches_filter(key)]
        self._set_keys(list(dict.fromkeys(key for key in self.keys + restored if key not in keys)))

    def set_priorities(self, priorities_by_fid: dict[int, float]) -> None:
        """Override `review_priority` by fid, and sort the rows after the current and next one."""
        self._priorities_by_fid = priorities_by_fid
        if self._sort_column == PRIORITY_COLUMN:
            first_row = self.current_row + 2  # the next lake has been prefetched
            is_descending = self._sort_order == Qt.SortOrder.DescendingOrder
            rest = sorted(self.keys[first_row:], key=self._get_priority, reverse=is_descending)
            self._set_keys(self.keys[:first_row] + rest)

    def get_candidate_keys(self) -> list[FeatureKey]:
        """Return the listed candidates in row order, without known lakes, which need a look."""
        lakes = self._lakes
        return [
            key
            for key in self.keys
            if lakes[key]["status"] == Status.CANDIDATE
            and not (is_known_lake(key, lakes[key]) or is_possible_drainage(lakes[key]))
        ]

    def find_next_key(
        self, start_row: int, excluded_keys: Container[FeatureKey | None]
    ) -> FeatureKey | None:
        """Return the first lake that matches the filter, from `start_row` with wrap-around."""
        for key in chain(self.keys[start_row:], self.keys[:start_row]):
            if key not in excluded_keys and self._matches_filter(key):
                return key
        return None

    def list_next_keys(self) -> list[FeatureKey]:
        """Return the lakes that moving down and deciding would select."""
        next_row = self.current_row + 1
        keys = [
            *self.keys[next_row : next_row + 1],
            self.find_next_key(next_row, [self._current_key]),
        ]
        return list(dict.fromkeys(filter(None, keys)))

    def count_lakes(self) -> ReviewCounts:
        """Count all features, whatever the filter."""
        return self._counter.get_counts(self.covered_keys)

    def _is_listable(self, key: FeatureKey) -> bool:
        return key in self._lakes and self._filter.matches_list(key, self._lakes[key])

    def _matches_filter(self, key: FeatureKey) -> bool:
        return key not in self.covered_keys and self._filter.matches_lake(key, self._lakes[key])

    def _get_priority(self, key: FeatureKey) -> float:
        lake = self._lakes[key]
        if is_possible_drainage(lake):
            return DRAINAGE_PRIORITY
        if key.layer_name is LayerName.LAKES and key.fid in self._priorities_by_fid:
            return self._priorities_by_fid[key.fid]
        return lake["review_priority"] or 0

    def _format_value(self, key: FeatureKey, field: str) -> str:
        lake = self._lakes[key]
        match field:
            case "lake_id":
                return lake["name"] or lake["lake_id"] or tr("Suggestion {}").format(key.fid)
            case "area_km2":
                return labels.format_area(lake["area_km2"])
            case "glacier_relation" if lake[field] in (None, UNKNOWN):
                return labels.get_type_labels().get(lake["lake_type"], "")
            case "glacier_relation":
                return self._relation_labels.get(lake[field]) or lake[field]
            case "review_priority" if lake["status"] == Status.ACCEPTED and is_possible_drainage(
                lake
            ):
                return ""
            case "review_priority" if is_possible_drainage(lake):
                return tr("Drained?")
            case "review_priority" if is_known_lake(key, lake):
                return tr("Known")
            case "review_priority":
                return f"{self._get_priority(key):.2f}"
        return "" if lake[field] is None else f"{lake[field]:.2f}"

    def _sort_keys(self, keys: list[FeatureKey]) -> list[FeatureKey]:
        """Sort by the sort column, and break ties by area."""
        field = COLUMN_FIELDS[self._sort_column]

        get_value: Callable[[FeatureKey], Any]
        if field in TEXT_FIELDS:
            get_value = partial(self._format_value, field=field)
        elif field == "review_priority":
            get_value = self._get_priority
        else:
            get_value = partial(self._get_number, field=field)
        is_descending = self._sort_order == Qt.SortOrder.DescendingOrder
        # Two stable sorts of plain values are faster than one of tuples.
        keys = sorted(keys, key=partial(self._get_number, field="area_km2"), reverse=is_descending)
        return sorted(keys, key=get_value, reverse=is_descending)

    def _get_number(self, key: FeatureKey, field: str) -> float:
        return self._lakes[key][field] or 0

    def _set_keys(self, keys: list[FeatureKey]) -> None:
        self.beginResetModel()
        self.keys = keys
        self.endResetModel()
