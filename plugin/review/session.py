"""An inventory under review. Every decision and edit is one transaction and one undo entry."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsSettings,
    QgsUnitTypes,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ...common.lake_edits import parse_choice
from ...common.provenance import InventorySettings, resolve_settings
from ...common.schema import (
    DRAINAGE_DOUBTS,
    KNOWN_LAKE_DOUBTS,
    Doubt,
    LayerName,
    Status,
    View,
    get_review_stamp,
    has_doubt,
)
from ...jobs import queries
from ..engine.query_client import QueryClient, Response
from .command_queue import CommandQueue, run_in_thread, wait_for_future
from .geometry import make_valid_polygons, parse_wkb
from .store import (
    GEOMETRY_COLUMN,
    FeatureKey,
    InventoryStore,
    Row,
    RowsByKey,
    Snapshot,
    build_missing_lake_error,
)

Result = TypeVar("Result")

REVIEWER_SETTING = "tarnmap/reviewer"
DEFAULT_RESOLUTION_M = 10
MAX_FOREGROUND_ROW_COUNT = 50  # a larger read or write runs in a thread
# Above this, every write runs in a thread: updating the queue and the map takes long enough.
MAX_FOREGROUND_LAKE_COUNT = 2000
DOUBT_CACHE_SIZE = 4096
VALID_STATUSES = frozenset(Status)
SUMMARY_FIELDS = (
    "lake_id",
    "name",
    "status",
    "area_km2",
    "slope_deg",
    "confidence",
    "review_priority",
    "doubt",
    "lake_type",
    "glacier_relation",
    "longitude",
    "latitude",
)


@dataclass(frozen=True)
class FallbackSources:
    """The paths to use if the scene recorded in an inventory is not found."""

    scene_path: str | None = None
    dem_path: str | None = None

    def apply_to(self, settings: InventorySettings) -> InventorySettings:
        """Return `settings` with the paths that are given here."""
        if self.scene_path:
            settings = settings.with_scene(self.scene_path)
        return replace(settings, dem=self.dem_path or settings.dem)


@dataclass(frozen=True)
class UndoEntry:
    label: str
    snapshot: Snapshot


class ReviewSession(QObject):
    """The coroutine methods may wait, and must run as commands of `commands`.

    `lakes` caches the SUMMARY_FIELDS of every lake and suggestion. Geometries are in the CRS of
    the inventory. `background_client` has its own worker, so its queries never delay an edit.
    """

    lakes_changed = pyqtSignal(list)  # the keys, after the transaction is committed

    def __init__(
        self,
        path: str,
        fallback_sources: FallbackSources | None = None,
        lakes: dict[FeatureKey, Row] | None = None,
    ) -> None:
        """Pass `lakes` if `read_summaries` has already read them, in another thread."""
        super().__init__()
        self.store = InventoryStore(path)
        self.name = Path(path).stem
        self.settings = resolve_settings(self.store.provenance, path)
        if self.settings.scene is None and fallback_sources:
            self.settings = fallback_sources.apply_to(self.settings)
        self.crs = QgsCoordinateReferenceSystem.fromWkt(self.store.read_crs_wkt())
        self.units_per_metre = QgsUnitTypes.fromUnitToUnitFactor(
            Qgis.DistanceUnit.Meters, self.crs.mapUnits()
        )
        resolution_m = float(self.store.provenance.get("pixel_m") or DEFAULT_RESOLUTION_M)
        self.pixel_size = resolution_m * self.units_per_metre  # of the scene, in CRS units
        self.lakes = read_summaries(path) if lakes is None else lakes
        self.client = QueryClient(path, self.settings)
        self.background_client = QueryClient(path, self.settings)
        self.commands = CommandQueue(self.store.keep_open)
        self.undo_stack: list[UndoEntry] = []
        self.redo_stack: list[UndoEntry] = []

    @property
    def available_views(self) -> list[View]:
        if self.settings.scene is None:
            return []
        return [view for view in View if view is not View.HILLSHADE or self.settings.dem]

    def close(self) -> None:
        """Finish the queued commands, and stop the worker processes."""
        self.commands.flush()
        self.client.close()
        self.background_client.close()

    def read_row(self, key: FeatureKey) -> Row:
        """Read all fields and the WKB of a feature from the file."""
        row = self.store.read_rows([key])[key]
        if row is None:
            raise build_missing_lake_error()
        return _normalize_status(row)

    async def read_rows(self, keys: list[FeatureKey], fields: list[str]) -> dict[FeatureKey, Row]:
        """Read `fields` of those of `keys` that exist."""
        rows = await self._call_store(partial(self.store.read_rows, keys, fields), len(keys))
        return {key: row for key, row in rows.items() if row is not None}

    def read_outline(self, key: FeatureKey) -> QgsGeometry:
        """Read a feature's outline from the file, as a valid multipolygon."""
        return make_valid_polygons(parse_wkb(self.read_row(key)[GEOMETRY_COLUMN]))

    def find_intersecting(
        self, geometry: QgsGeometry, layer_names: Iterable[LayerName]
    ) -> dict[FeatureKey, QgsGeometry]:
        """Return the outlines in `layer_names` that intersect `geometry`, of any status."""
        box = geometry.boundingBox()
        bounds = (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum())
        outlines = {}
        for layer_name in layer_names:
            for key, wkb in self.store.read_geometries(layer_name, bounds).items():
                outline = make_valid_polygons(parse_wkb(wkb))
                if outline.intersects(geometry):
                    outlines[key] = outline
        return outlines

    def find_active(
        self, geometry: QgsGeometry, layer_name: LayerName = LayerName.LAKES
    ) -> dict[FeatureKey, QgsGeometry]:
        """Return the outlines that intersect `geometry` and are not rejected."""
        outlines = self.find_intersecting(geometry, [layer_name])
        return {key: outline for key, outline in outlines.items() if self.is_active(key)}

    def is_active(self, key: FeatureKey) -> bool:
        """Return whether the feature exists and is not rejected."""
        return key in self.lakes and self.lakes[key]["status"] != Status.REJECTED

    async def run_query(self, query_type: type[queries.Query], **fields: Any) -> Response:
        """Send a query, and suspend the running command until the response arrives."""
        return await wait_for_future(self.client.submit_query(query_type, **fields))

    async def commit_rows(
        self, label: str, rows: RowsByKey, provenance: Mapping[str, str | None] | None = None
    ) -> None:
        """Write `rows` and the `provenance` entries as one undo entry."""
        write = partial(self.store.write_rows, rows, provenance=provenance)
        self.push_undo_entry(UndoEntry(label, await self._run_write(write, len(rows))))
        await self.reload_lakes(list(rows))

    def commit_row_immediately(self, label: str, key: FeatureKey, row: Row) -> None:
        """Write `row` as one undo entry, ahead of the queued commands."""
        self.push_undo_entry(UndoEntry(label, self.store.write_rows({key: row})))
        self._update_cache(self.store.read_rows([key], SUMMARY_FIELDS))

    def push_undo_entry(self, entry: UndoEntry) -> None:
        """Record an edit that has been written."""
        self.undo_stack.append(entry)
        self.redo_stack.clear()

    async def undo(self) -> UndoEntry | None:
        """Revert the last edit and return its entry, or None if there is none."""
        return await self._restore_snapshot(self.undo_stack, self.redo_stack)

    async def redo(self) -> UndoEntry | None:
        """Reapply the last undone edit and return its entry, or None if there is none."""
        return await self._restore_snapshot(self.redo_stack, self.undo_stack)

    async def reload_lakes(self, keys: list[FeatureKey]) -> None:
        """Read `keys` into `lakes` again, and emit `lakes_changed`."""
        read = partial(self.store.read_rows, keys, SUMMARY_FIELDS)
        self._update_cache(await self._call_store(read, len(keys)))

    async def _restore_snapshot(
        self, source_stack: list[UndoEntry], target_stack: list[UndoEntry]
    ) -> UndoEntry | None:
        if not source_stack:
            return None
        entry = source_stack[-1]  # removed only after the write has succeeded
        rows, provenance = entry.snapshot.rows, entry.snapshot.provenance
        is_undo = source_stack is self.undo_stack
        max_original_fid = entry.snapshot.max_original_fid if is_undo else None
        write = partial(self.store.write_rows, rows, max_original_fid, provenance)
        target_stack.append(UndoEntry(entry.label, await self._run_write(write, len(rows))))
        source_stack[:] = [other for other in source_stack if other is not entry]
        await self.reload_lakes(list(rows))
        return entry

    async def _run_write(self, write: Callable[[], Snapshot], row_count: int) -> Snapshot:
        if len(self.lakes) > MAX_FOREGROUND_LAKE_COUNT:
            return await run_in_thread(write)
        return await self._call_store(write, row_count)

    async def _call_store(self, function: Callable[[], Result], row_count: int) -> Result:
        if row_count <= MAX_FOREGROUND_ROW_COUNT:
            return function()
        return await run_in_thread(function)

    def _update_cache(self, rows: RowsByKey) -> None:
        for key, row in rows.items():
            if row is None:
                self.lakes.pop(key, None)
            else:
                self.lakes[key] = _normalize_status(row)
        self.lakes_changed.emit(list(rows))


def read_summaries(path: str) -> dict[FeatureKey, Row]:
    """Read the SUMMARY_FIELDS of every lake and suggestion, after any upgrade of the format."""
    lakes = InventoryStore(path).read_all_rows(SUMMARY_FIELDS)
    for lake in lakes.values():
        _normalize_status(lake)
    return lakes


def is_known_lake(key: FeatureKey, lake: Row) -> bool:
    """Return whether a feature is a lake of the earlier inventory that has no match now."""
    return key.layer_name == LayerName.SUGGESTIONS and _has_any_doubt(
        lake["doubt"], KNOWN_LAKE_DOUBTS
    )


def is_possible_drainage(lake: Row) -> bool:
    """Return whether a lake was accepted earlier, and is now absent or much smaller."""
    return _has_any_doubt(lake["doubt"], DRAINAGE_DOUBTS)


@lru_cache(DOUBT_CACHE_SIZE)  # sorting and counting test every lake, and few texts are distinct
def _has_any_doubt(text: str | None, doubts: tuple[Doubt, ...]) -> bool:
    return any(has_doubt(text, doubt) for doubt in doubts)


def get_reviewer() -> str:
    """Return the name that edits are stamped with: the setting, or else the account's name."""
    name = QgsSettings().value(REVIEWER_SETTING) or QgsApplication.userFullName()
    return get_review_stamp(name)["reviewed_by"]


def add_review_stamp(rows: RowsByKey) -> RowsByKey:
    """Return `rows` with `reviewed_by` and `reviewed_at`."""
    stamp = get_review_stamp(get_reviewer())
    return {key: None if row is None else row | stamp for key, row in rows.items()}


def _normalize_status(row: Row) -> Row:
    """Replace another program's spelling of `status` in place. An unknown value is flagged."""
    if row["status"] not in VALID_STATUSES:
        try:
            row["status"] = parse_choice("status", row["status"])
        except ValueError:
            row["status"] = Status.FLAGGED
    return row
