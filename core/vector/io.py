"""Construction, reading and writing of feature tables as GeoDataFrames.

Every frame has a RangeIndex. Text has the `str` dtype, with NaN for null. A `datetime64[s]` column
is a DATE field, and a column with a finer unit is a DATETIME field.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import pyogrio.raw
import shapely
from geopandas import GeoDataFrame
from geopandas.array import from_shapely
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype, is_numeric_dtype
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from ...common.errors import InputError, LimitError
from ...common.paths import is_local_path, parse_layer_uri
from ...common.schema import LayerName
from ..array_types import BoolArray, GeometryArray, IntArray
from .parallel import map_chunks
from .sqlite import add_binary_columns

MAX_FEATURE_COUNT = 2_000_000
GEOMETRY_COLUMN = "geometry"
DATE_DTYPE = "datetime64[s]"


def build_features(
    geometries: GeometryArray, crs: CRS, columns: Mapping[str, Any] | pd.DataFrame | None = None
) -> GeoDataFrame:
    """Build a frame from geometries and columns that are matched by position, not by index.

    A scalar fills its column. An attribute named `geometry` is renamed to `source_geometry`.
    """
    if isinstance(columns, pd.DataFrame):
        columns = dict(get_attributes(columns).items())
    arrays = {}
    for name, values in (columns or {}).items():
        column_name = f"source_{name}" if name == GEOMETRY_COLUMN else str(name)
        arrays[column_name] = _build_column(values, len(geometries))
    arrays[GEOMETRY_COLUMN] = _build_geometry_array(geometries, crs)
    return GeoDataFrame(arrays)


def build_empty_features(crs: CRS, *text_columns: str) -> GeoDataFrame:
    """Build a frame with the given text columns and no rows."""
    return build_features(np.empty(0, object), crs, dict.fromkeys(text_columns))


def _build_geometry_array(geometries: GeometryArray, crs: CRS) -> ExtensionArray:
    return from_shapely(np.array(geometries, object), crs=crs)


def _build_column(values: Any, row_count: int) -> Any:
    if isinstance(values, pd.Series) and values.dtype != object:
        return values.array
    if isinstance(values, date):
        values = np.datetime64(values, "D")
    if values is None or isinstance(values, str):
        values = np.array(values, object)
    if np.ndim(values) == 0:
        values = np.full(row_count, values)
    array = np.asarray(values)
    if array.dtype.kind in "OU" and infer_dtype(array[pd.notna(array)]) in ("string", "empty"):
        return pd.array(array, "str")
    return array


def select_rows[Frame: pd.DataFrame](
    frame: Frame, rows: BoolArray | IntArray | slice | pd.Series
) -> Frame:
    """Select rows by a mask, by positions or by a slice, and reset the index."""
    indexer = rows if isinstance(rows, slice) else np.asarray(rows)
    return frame.iloc[indexer].reset_index(drop=True)


def replace_geometries(frame: GeoDataFrame, geometries: GeometryArray) -> GeoDataFrame:
    """Return a copy of `frame` with other geometries in the same CRS."""
    return frame.set_geometry(_build_geometry_array(geometries, frame.crs))


def iter_records(frame: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield the attributes of each row by column name, with None for every null."""
    columns = {}
    for name, column in get_attributes(frame).items():
        columns[str(name)] = to_field_array(column).astype(object, copy=False)
        columns[str(name)][column.isna().to_numpy()] = None
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def update_rows(frame: GeoDataFrame, updates: Mapping[int, Mapping[str, Any]]) -> GeoDataFrame:
    """Return `frame` with the given values by row position and column name; None is null."""
    values_by_name: dict[str, dict[int, Any]] = {}
    for row, values in updates.items():
        for name, value in values.items():
            values_by_name.setdefault(name, {})[row] = value
    columns = {}
    for name, values_by_row in values_by_name.items():
        array = to_field_array(frame[name])
        array[list(values_by_row)] = np.array(list(values_by_row.values()), array.dtype)
        columns[name] = _build_column(array, len(frame))
    return frame.assign(**columns) if columns else frame


def drop_duplicate_features(frame: GeoDataFrame) -> GeoDataFrame:
    """Return the distinct rows, sorted by geometry so that the input's order has no effect."""
    if len(frame) < 2:
        return frame
    table = get_attributes(frame).assign(geometry=shapely.to_wkb(frame.geometry.to_numpy()))
    distinct = table.drop_duplicates().sort_values(GEOMETRY_COLUMN, kind="stable")
    return select_rows(frame, distinct.index.to_numpy())


def is_binary_column(column: pd.Series) -> bool:
    """Return whether `column` holds the values of a BLOB field."""
    return column.dtype == object and any(isinstance(value, bytes) for value in column)


def reproject_polygons(frame: GeoDataFrame, crs: CRS) -> GeometryArray:
    """Return a copy of the valid polygons of `frame`, in `crs`."""
    if frame.empty or frame.crs == crs:
        return frame.geometry.to_numpy(copy=True)
    return make_valid_polygons(frame.geometry.to_crs(crs).to_numpy())


def get_attributes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `frame` other than its geometry."""
    if isinstance(frame, GeoDataFrame):
        return pd.DataFrame(frame).drop(columns=GEOMETRY_COLUMN, errors="ignore")
    return frame


def concat_features(frames: Sequence[GeoDataFrame], crs: CRS) -> GeoDataFrame:
    """Concatenate frames in `crs`, with valid polygons.

    A column is null in the rows of a frame that lacks it. A column whose type differs between
    frames becomes float if all those types are numeric, and text otherwise.
    """
    # An empty frame matters only for columns that no other has.
    names = {name for frame in frames if len(frame) for name in frame.columns}
    frames = [
        frame
        for index, frame in enumerate(frames)
        if len(frame) or index == 0 or not names.union(frames[0].columns) >= set(frame.columns)
    ]
    if len(frames) == 1 and frames[0].crs == crs and frames[0].empty:
        return frames[0].copy(deep=False)
    tables = [get_attributes(frame) for frame in frames]
    attributes = pd.concat(tables, ignore_index=True)
    for name in attributes.columns[attributes.dtypes == np.dtype(object)]:
        dtypes = {table[name].dtype for table in tables if name in table}
        if all(is_numeric_dtype(dtype) for dtype in dtypes):
            attributes[name] = attributes[name].astype(float)
        elif len(dtypes) > 1 and not is_binary_column(attributes[name]):
            attributes[name] = attributes[name].astype("str")
    geometries = np.concatenate([reproject_polygons(frame, crs) for frame in frames])
    return build_features(make_valid_polygons(geometries), crs, attributes)


def make_valid_polygons(geometries: GeometryArray) -> GeometryArray:
    """Return a copy with invalid polygons repaired and collections reduced to their polygons."""
    geometries = np.array(geometries, object)
    is_invalid = ~map_chunks(shapely.is_valid, geometries) & ~shapely.is_missing(geometries)
    geometries[is_invalid] = shapely.make_valid(
        geometries[is_invalid], method="structure", keep_collapsed=False
    )
    is_collection = shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION
    geometries[is_collection] = shapely.buffer(geometries[is_collection], 0)
    return geometries


def read_polygons(source: str, bbox: tuple[float, ...] | None = None) -> GeoDataFrame:
    """Read valid 2D polygons from `PATH` or `PATH|layername=NAME`, dropping rows without one.

    `bbox` is `(xmin, ymin, xmax, ymax)` in the layer's CRS.
    """
    layer_name, features = _read_layer(source, _find_polygon_layer, bbox)
    is_polygon = shapely.area(features.geometry.to_numpy()) > 0
    if len(features) and not is_polygon.any():
        raise InputError(f"{layer_name} holds no polygons; choose a polygon layer.")
    return features if is_polygon.all() else select_rows(features, is_polygon)


def read_layer_features(source: str) -> GeoDataFrame:
    """Read the 2D features of any type, or without a geometry, of a vector layer."""
    return _read_layer(source, _find_spatial_layer)[1]


def _read_layer(
    source: str, find_layer: Callable[[str], str], bbox: tuple[float, ...] | None = None
) -> tuple[str, GeoDataFrame]:
    """Return the layer's name and its features, with invalid polygons repaired."""
    path, layer_name = parse_layer_uri(source)
    if is_local_path(path) and not Path(path).exists():
        raise InputError(f"{path} does not exist; check the path.")
    try:
        layer_name = layer_name or find_layer(path)
        layer_info = pyogrio.read_info(path, layer_name, force_feature_count=True)
        if layer_info["features"] > MAX_FEATURE_COUNT:
            raise LimitError(
                f"{layer_name} has more than {MAX_FEATURE_COUNT:,} features; use a subset."
            )
        metadata, _, wkb, field_arrays = pyogrio.raw.read(
            path, layer=layer_name, bbox=bbox, force_2d=True
        )
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"{Path(path).name} is not a vector layer that GDAL can read; "
            "choose a GeoPackage, Shapefile or GeoJSON file."
        ) from error
    if not metadata["crs"]:
        raise InputError(
            f"{layer_name} has no CRS; set it with Assign Projection and save it again."
        )
    geometries = shapely.from_wkb(wkb, on_invalid="fix")
    is_areal = shapely.get_dimensions(geometries) == 2
    geometries[is_areal] = make_valid_polygons(geometries[is_areal])
    columns = dict(zip(metadata["fields"], field_arrays, strict=True))
    return layer_name, build_features(geometries, CRS(metadata["crs"]), columns)


def read_table(path: str, layer_name: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read the attributes of a GeoPackage layer, with the feature IDs in the column `fid`."""
    metadata, feature_ids, _, field_arrays = pyogrio.raw.read(
        path, layer=layer_name, columns=columns, read_geometry=False, return_fids=True
    )
    arrays = {
        name: _build_column(values, len(feature_ids))
        for name, values in zip(metadata["fields"], field_arrays, strict=True)
    }
    return pd.DataFrame(arrays | {"fid": feature_ids})


def _find_polygon_layer(path: str) -> str:
    layer_names = [
        name
        for name, geometry_type in pyogrio.list_layers(path)
        if geometry_type and "Point" not in geometry_type and "LineString" not in geometry_type
    ]
    if LayerName.LAKES in layer_names:
        return LayerName.LAKES.value
    if not layer_names:
        raise InputError(f"{Path(path).name} holds no polygons; choose a polygon layer.")
    return _require_single_layer(path, layer_names)


def _find_spatial_layer(path: str) -> str:
    layer_names = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
    if not layer_names:
        raise InputError(f"{Path(path).name} holds no geometries; choose another file.")
    return _require_single_layer(path, layer_names)


def _require_single_layer(path: str, layer_names: Sequence[str]) -> str:
    if len(layer_names) > 1:
        raise InputError(
            f"{Path(path).name} has several layers; "
            f'name one, as in "{path}|layername={layer_names[0]}".'
        )
    return layer_names[0]


def to_field_array(column: pd.Series) -> np.ndarray:
    """Convert a column to a new array whose dtype determines the OGR field type.

    Null is None in text, NaN in numbers and NaT in dates.
    """
    if column.dtype == DATE_DTYPE:
        return column.to_numpy().astype("datetime64[D]")
    if column.dtype.kind == "M":
        return column.to_numpy().astype("datetime64[ms]")
    if column.dtype.kind == "O":
        return column.to_numpy(object, na_value=None, copy=True)
    return column.to_numpy(copy=True)


def write_layer(
    path: str | BytesIO,
    layer_name: str,
    frame: GeoDataFrame,
    geometry_type: str = "MultiPolygon",
    **options: Any,
) -> None:
    """Add a layer to a GeoPackage, or to a file of another `driver`, creating it if necessary."""
    _write_features(
        path,
        layer_name,
        get_attributes(frame),
        shapely.to_wkb(frame.geometry.to_numpy()),
        geometry_type=geometry_type,
        promote_to_multi=geometry_type.startswith("Multi"),
        crs=frame.crs.to_wkt(),
        **options,
    )


def write_table(path: str, layer_name: str, table: pd.DataFrame, **options: Any) -> None:
    """Add a table without geometry to a GeoPackage, creating the file if necessary."""
    _write_features(path, layer_name, get_attributes(table), None, **options)


def _write_features(
    path: str | BytesIO,
    layer_name: str,
    attributes: pd.DataFrame,
    wkb: np.ndarray | None,
    driver: str = "GPKG",
    **options: Any,
) -> None:
    # pyogrio would write the text of each value's repr.
    binary_columns = {
        str(name): column for name, column in attributes.items() if is_binary_column(column)
    }
    if binary_columns:
        attributes = attributes.drop(columns=list(binary_columns))
    # GeoDataFrame.to_file would write every date as DATETIME.
    field_arrays = [to_field_array(column) for _, column in attributes.items()]
    field_names = [str(name) for name in attributes.columns]
    # The file is staged, so syncing it to disk after each layer would only take time.
    pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": "OFF"})
    try:
        pyogrio.raw.write(
            path, wkb, field_arrays, field_names, layer=str(layer_name), driver=driver, **options
        )
    except RuntimeError as error:  # the base class of pyogrio's errors
        raise OSError(str(error)) from error
    finally:
        pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": None})
    if binary_columns and driver == "GPKG":
        add_binary_columns(str(path), str(layer_name), binary_columns)
