"""Reads and writes an inventory's features. Each write is one committed transaction."""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from osgeo import gdal, ogr

from ...common.errors import TarnmapError
from ...common.paths import parse_layer_uri
from ...common.provenance import (
    FORMAT_VERSION,
    FORMAT_VERSION_KEY,
    check_format_version,
    find_setting_input,
)
from ...common.schema import PROVENANCE_TABLE, LayerName
from ..resources import tr
from .migration import upgrade_inventory

GEOMETRY_COLUMN = "geom"
BUSY_TIMEOUT_MS = 2000
READ_FLAGS = gdal.OF_VECTOR | gdal.OF_READONLY
UPDATE_FLAGS = gdal.OF_VECTOR | gdal.OF_UPDATE
EDITABLE_LAYERS = (LayerName.LAKES, LayerName.SUGGESTIONS)
REQUIRED_LAYERS = (LayerName.LAKES, LayerName.ORIGINALS, PROVENANCE_TABLE)


class FeatureKey(NamedTuple):
    layer_name: LayerName
    fid: int


Row = dict[str, Any]  # values by field name, with WKB under GEOMETRY_COLUMN
RowsByKey = Mapping[FeatureKey, Row | None]  # None: the feature does not exist


@dataclass(frozen=True)
class Snapshot:
    """The state before a write, from which the write can be undone."""

    rows: RowsByKey
    max_original_fid: int
    provenance: Mapping[str, str | None] = field(default_factory=dict)  # None: no such entry


class _ThreadState(threading.local):
    depth = 0  # of nested `keep_open` blocks
    dataset: gdal.Dataset | None = None

    def close_dataset(self) -> None:
        dataset, self.dataset = self.dataset, None
        if dataset is not None:
            dataset.Close()


class GeoPackageStore:
    """Opens the file for each call, so that a move or an external change is detected."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.file_name = Path(path).name
        self._thread_state = _ThreadState()

    def read_provenance(self) -> dict[str, str]:
        """Read the provenance entries; none if the file is not a readable Tarnmap result."""
        with suppress(TarnmapError), self._open_dataset() as dataset:
            features = dataset.GetLayerByName(PROVENANCE_TABLE) or []
            return {feature["key"]: feature["value"] for feature in features}
        return {}

    @contextmanager
    def keep_open(self) -> Iterator[None]:
        """Share one dataset among this thread's reads inside the block, until a write."""
        state = self._thread_state
        state.depth += 1
        try:
            yield
        finally:
            state.depth -= 1
            if state.depth == 0:
                state.close_dataset()

    @contextmanager
    def _open_dataset(self, update: bool = False) -> Iterator[gdal.Dataset]:
        if not Path(self.path).is_file():
            message = tr("{} has been moved or deleted; restore it, or open it at its new path.")
            raise TarnmapError(message.format(self.path))
        state = self._thread_state
        try:
            with (
                gdal.ExceptionMgr(),
                ogr.ExceptionMgr(),
                gdal.config_option("SQLITE_BUSY_TIMEOUT", str(BUSY_TIMEOUT_MS)),
                self.keep_open(),
            ):
                if update:
                    state.close_dataset()
                    with gdal.OpenEx(self.path, UPDATE_FLAGS, ["GPKG"]) as dataset:
                        yield dataset
                else:
                    if state.dataset is None:
                        state.dataset = gdal.OpenEx(self.path, READ_FLAGS, ["GPKG"])
                    yield state.dataset
        except RuntimeError as error:
            raise self._convert_gdal_error(str(error)) from error

    @contextmanager
    def _open_transaction(self) -> Iterator[gdal.Dataset]:
        with self._open_dataset(update=True) as dataset:
            dataset.StartTransaction()
            try:
                yield dataset
                dataset.CommitTransaction()
            except BaseException:
                with suppress(RuntimeError):
                    dataset.RollbackTransaction()
                raise

    def _convert_gdal_error(self, gdal_message: str) -> TarnmapError:
        path = Path(self.path)
        is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        if "locked" in gdal_message:
            message = tr("{} is locked by another program; close it there and try again.")
        elif "readonly" in gdal_message or not is_writable:
            message = tr("{} or its directory is read-only; copy it to a writable directory.")
        elif "not recognized" in gdal_message or "not a database" in gdal_message:
            return self._build_format_error()
        else:
            message = tr("{} could not be read or written ({}); check the free disk space.")
        return TarnmapError(message.format(self.file_name, gdal_message))

    def _build_format_error(self) -> TarnmapError:
        message = tr("{} is not a Tarnmap inventory; use Import Lakes.")
        return TarnmapError(message.format(self.file_name))


class InventoryStore(GeoPackageStore):
    def __init__(self, path: str) -> None:
        super().__init__(path)
        # Opening for update also rolls back a transaction that a crash interrupted.
        with self._open_dataset(update=True) as dataset:
            if any(dataset.GetLayerByName(name) is None for name in REQUIRED_LAYERS):
                raise self._build_format_error()
            features = dataset.GetLayerByName(PROVENANCE_TABLE)
            self.provenance = {feature["key"]: feature["value"] for feature in features}
        check_format_version(self.provenance, self.file_name)
        if int(self.provenance.get(FORMAT_VERSION_KEY, 1)) < FORMAT_VERSION:
            with self._open_dataset(update=True) as dataset:
                upgrade_inventory(dataset)
            self.provenance[FORMAT_VERSION_KEY] = str(FORMAT_VERSION)

    def read_crs_wkt(self) -> str:
        """Read the CRS of the lakes."""
        with self._open_dataset() as dataset:
            crs = dataset.GetLayerByName(LayerName.LAKES).GetSpatialRef()
            return crs.ExportToWkt(["FORMAT=WKT2"]) if crs else ""

    def read_all_rows(self, fields: Sequence[str]) -> dict[FeatureKey, Row]:
        """Read `fields` of every lake and suggestion."""
        rows = {}
        columns = ", ".join(fields)
        with self._open_dataset() as dataset:
            for layer_name in EDITABLE_LAYERS:
                # One JSON string per layer is many times faster than one OGR feature per lake.
                sql = f"SELECT json_group_array(json_array(fid, {columns})) FROM {layer_name}"  # noqa: S608  # nosec B608
                for fid, *values in json.loads(_select_scalar(dataset, sql)):
                    rows[FeatureKey(layer_name, fid)] = dict(zip(fields, values, strict=True))
        return rows

    def read_rows(
        self, keys: Iterable[FeatureKey], fields: Sequence[str] | None = None
    ) -> dict[FeatureKey, Row | None]:
        """Read `fields`, or all fields and the geometry. A missing feature maps to None."""
        with self._open_dataset() as dataset:
            return {key: _read_row(dataset, key, fields) for key in keys}

    def read_geometries(
        self, layer_name: LayerName, bounds: tuple[float, float, float, float]
    ) -> dict[FeatureKey, bytes]:
        """Read the WKB of the features that intersect `bounds` (xmin, ymin, xmax, ymax)."""
        with self._open_dataset() as dataset:
            layer = dataset.GetLayerByName(layer_name)
            layer.SetSpatialFilterRect(*bounds)
            return {
                FeatureKey(layer_name, feature.GetFID()): _export_wkb(feature) for feature in layer
            }

    def get_unused_keys(self, count: int) -> list[FeatureKey]:
        """Return `count` lake keys whose fids have never been used. They are not reserved."""
        sql = f"SELECT max(seq) FROM sqlite_sequence WHERE name = '{LayerName.LAKES}'"  # noqa: S608  # nosec B608
        with self._open_dataset() as dataset:
            first_fid = (_select_scalar(dataset, sql) or 0) + 1
        return [FeatureKey(LayerName.LAKES, fid) for fid in range(first_fid, first_fid + count)]

    def create_snapshot(self, keys: Iterable[FeatureKey]) -> Snapshot:
        """Read the current state of `keys`."""
        with self._open_dataset() as dataset:
            rows = {key: _read_row(dataset, key) for key in keys}
            return Snapshot(rows, _select_max_original_fid(dataset))

    def write_rows(
        self,
        rows: RowsByKey,
        max_original_fid: int | None = None,
        provenance: Mapping[str, str | None] | None = None,
    ) -> Snapshot:
        """Create, update or delete features in one transaction, and return the previous state.

        The row of a new feature must include the geometry. If `max_original_fid` is given, the
        features of `originals` with a higher fid are deleted. `provenance` has entries to set.
        """
        provenance = provenance or {}
        with self._open_transaction() as dataset:
            previous_max_fid = _select_max_original_fid(dataset)
            previous_rows = {key: _write_row(dataset, key, row) for key, row in rows.items()}
            if max_original_fid is not None:
                sql = f"DELETE FROM {LayerName.ORIGINALS} WHERE fid > {max_original_fid:d}"  # noqa: S608  # nosec B608
                dataset.ExecuteSQL(sql)
            _write_provenance(dataset, provenance)
        previous_provenance = {key: self.provenance.get(key) for key in provenance}
        entries = {**self.provenance, **provenance}.items()
        self.provenance = {key: value for key, value in entries if value is not None}
        return Snapshot(previous_rows, previous_max_fid, previous_provenance)


def list_earlier_inventories(path: str) -> list[str]:
    """Return the layer URIs that the review `path` was carried over from, most recent first."""
    uris: list[str] = []
    uri, visited_paths = path, {Path(path).resolve()}
    while True:
        provenance = GeoPackageStore(parse_layer_uri(uri).path).read_provenance()
        uri = find_setting_input(provenance, "previous", uri) or ""
        earlier_path = Path(parse_layer_uri(uri).path).resolve()
        if not uri or earlier_path in visited_paths:
            return uris
        visited_paths.add(earlier_path)
        uris.append(uri)


def get_iso_date(lake: Mapping[str, Any]) -> str | None:
    """Return `acquired` as YYYY-MM-DD, or None. OGR separates the parts of a date by slashes."""
    return (lake.get("acquired") or "").replace("/", "-")[: len("YYYY-MM-DD")] or None


def build_missing_lake_error() -> TarnmapError:
    """Return the error for a feature that the review lists but the file lacks."""
    return TarnmapError(tr("Another program deleted this lake; open the review again."))


def _read_row(
    dataset: gdal.Dataset, key: FeatureKey, fields: Iterable[str] | None = None
) -> Row | None:
    feature = dataset.GetLayerByName(key.layer_name).GetFeature(key.fid)
    return None if feature is None else convert_to_row(feature, fields)


def _write_row(dataset: gdal.Dataset, key: FeatureKey, row: Row | None) -> Row | None:
    """Return the previous values of the fields in `row`, or of all fields for a deletion."""
    layer = dataset.GetLayerByName(key.layer_name)
    feature = layer.GetFeature(key.fid)
    previous_row = None if feature is None else convert_to_row(feature, row)
    if row is None:
        if feature is not None:
            layer.DeleteFeature(key.fid)
        return previous_row
    if feature is None:
        if GEOMETRY_COLUMN not in row:
            raise build_missing_lake_error()
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetFID(key.fid)
    field_indexes, geometry_indexes = [], []
    for name, value in row.items():
        if name == GEOMETRY_COLUMN:
            feature.SetGeometry(ogr.CreateGeometryFromWkb(value) if value else None)
            geometry_indexes.append(0)
        elif (index := feature.GetFieldIndex(name)) >= 0:
            feature[index] = value
            field_indexes.append(index)
    if previous_row is None:
        layer.CreateFeature(feature)
    else:
        layer.UpdateFeature(feature, field_indexes, geometry_indexes, False)
    return previous_row


def _write_provenance(dataset: gdal.Dataset, entries: Mapping[str, str | None]) -> None:
    for key, value in entries.items():
        table = dataset.GetLayerByName(PROVENANCE_TABLE)
        for fid in [feature.GetFID() for feature in table if feature["key"] == key]:
            table.DeleteFeature(fid)
        if value is not None:
            feature = ogr.Feature(table.GetLayerDefn())
            feature["key"], feature["value"] = key, value
            table.CreateFeature(feature)


def convert_to_row(feature: ogr.Feature, fields: Iterable[str] | None) -> Row:
    """Return those of `fields` that `feature` has, or for None all fields and the geometry."""
    row = {}
    for name in fields or [*feature.keys(), GEOMETRY_COLUMN]:
        if name == GEOMETRY_COLUMN:
            row[name] = _export_wkb(feature)
        elif (index := feature.GetFieldIndex(name)) >= 0:
            row[name] = feature.GetField(index)
    return row


def _export_wkb(feature: ogr.Feature) -> bytes:
    geometry = feature.GetGeometryRef()
    return bytes(geometry.ExportToIsoWkb()) if geometry else b""


def _select_scalar(dataset: gdal.Dataset, sql: str) -> Any:
    with dataset.ExecuteSQL(sql) as result:
        return result.GetNextFeature().GetField(0)


def _select_max_original_fid(dataset: gdal.Dataset) -> int:
    # Without "+ 0", OGR can take the column for the result's fid and not expose it as a field.
    return _select_scalar(dataset, f"SELECT max(fid) + 0 FROM {LayerName.ORIGINALS}") or 0  # noqa: S608  # nosec B608
