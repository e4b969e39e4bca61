"""Reading and writing of CSV files and spreadsheets."""

import csv
import io
import logging
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pyogrio.raw
import xlsxwriter
from charset_normalizer import from_bytes
from pyogrio.errors import DataLayerError, DataSourceError
from xlsxwriter.exceptions import FileCreateError

from ...common.errors import InputError, LimitError
from .columns import LATITUDE_PATTERNS, LONGITUDE_PATTERNS, find_column
from .io import MAX_FEATURE_COUNT, get_attributes, to_field_array
from .number_parsing import NumberFormat

log = logging.getLogger(__name__)

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".ods")
# With the equivalent open options, GDAL still consumes a header row that it recognises.
WORKBOOK_CONFIG = {
    "OGR_XLSX_HEADERS": "DISABLE",
    "OGR_XLSX_FIELD_TYPES": "STRING",
    "OGR_ODS_HEADERS": "DISABLE",
    "OGR_ODS_FIELD_TYPES": "STRING",
}
TEXT_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
DELIMITERS = ",;\t|"
MAX_TEXT_BYTES = 2**30
HEADER_SEARCH_ROW_COUNT = 50
SUMMARY_LABEL_COLUMN_COUNT = 3
WORKSHEET_COLUMN_WIDTH = 19  # characters
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")

SUMMARY_LABEL_PATTERN = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|summe|gesamt|итого|合计):?", re.IGNORECASE
)

type Rows = Iterator[list[str]]


@dataclass(frozen=True)
class CoordinateTable:
    """A table with latitude and longitude. All `columns` are text, and empty cells are null."""

    columns: pd.DataFrame
    longitude_name: str
    latitude_name: str
    number_format: NumberFormat


def is_table(path: Path) -> bool:
    """Return whether `path` is delimited text, a workbook, or a ZIP of one delimited text file."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        member_names = list_archive_members(path)
        return len(member_names) == 1 and member_names[0].lower().endswith(TEXT_SUFFIXES)
    return path.suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES


def list_archive_members(path: Path) -> list[str]:
    """List the files of a ZIP archive in sorted order, without hidden files and macOS metadata."""
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    return sorted(
        name for name in names if not name.endswith("/") and not name.startswith(("__MACOSX", "."))
    )


def read_coordinate_table(path: Path) -> CoordinateTable:
    """Read a table whose header is the first row that names latitude and longitude.

    Empty rows, repeated headers and summary rows are skipped.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        table = _read_workbook(path)
    else:
        table = _read_delimited_text(path)
    if table is None:
        raise InputError(
            f"{path.name} has no columns named latitude and longitude; "
            "rename its coordinate columns."
        )
    return table


def _read_delimited_text(path: Path) -> CoordinateTable | None:
    text = _read_text(path)
    csv.field_size_limit(MAX_TEXT_BYTES)
    for delimiter in DELIMITERS:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        if table := _parse_table(path.name, rows, delimiter):
            return table
    return None


def _read_workbook(path: Path) -> CoordinateTable | None:
    """Read the first worksheet that has coordinates, and warn of any other."""
    tables = {}
    for sheet_name, rows in _iter_worksheets(path):
        if table := _parse_table(path.name, rows, None):
            tables[sheet_name] = table
    sheet_names = [name for name, table in tables.items() if len(table.columns)] or list(tables)
    if len(sheet_names) > 1:
        log.warning(
            "Only the worksheet %s of %s is read; save %s separately to read them.",
            sheet_names[0],
            path.name,
            ", ".join(sheet_names[1:]),
        )
    return tables[sheet_names[0]] if sheet_names else None


def _iter_worksheets(path: Path) -> Iterator[tuple[str, Rows]]:
    pyogrio.set_gdal_config_options(WORKBOOK_CONFIG)
    try:
        for sheet_name, _ in pyogrio.list_layers(path):
            *_, columns = pyogrio.raw.read(path, layer=sheet_name)
            yield sheet_name, ([cell or "" for cell in row] for row in zip(*columns, strict=True))
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"{path.name} is empty, encrypted or not a workbook; save it again as XLSX or CSV."
        ) from error


def _parse_table(file_name: str, rows: Rows, delimiter: str | None) -> CoordinateTable | None:
    for row in islice(rows, HEADER_SEARCH_ROW_COUNT):
        header = [name.strip() for name in row]
        longitude_name = find_column(header, LONGITUDE_PATTERNS)
        latitude_name = find_column(header, LATITUDE_PATTERNS)
        if longitude_name and latitude_name:
            columns = _build_table(file_name, header, rows)
            coordinate_names = (longitude_name, latitude_name)
            number_format = NumberFormat.from_table(columns, coordinate_names, delimiter)
            return CoordinateTable(columns, longitude_name, latitude_name, number_format)
    return None


def _read_text(path: Path) -> str:
    is_archive = path.suffix.lower() == ".zip"
    file = zipfile.Path(path, list_archive_members(path)[0]) if is_archive else path
    with file.open("rb") as stream:
        content = stream.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise LimitError(f"{path.name} is larger than 1 GB; use a subset.")
    return str(from_bytes(content, cp_isolation=TEXT_ENCODINGS, threshold=1).best() or "")


def _is_data_row(row: list[str], header: list[str]) -> bool:
    cells = [cell.strip() for cell in row]
    if not any(cells) or cells == header:
        return False
    return not any(map(SUMMARY_LABEL_PATTERN.fullmatch, cells[:SUMMARY_LABEL_COLUMN_COUNT]))


def _build_table(file_name: str, header: list[str], rows: Rows) -> pd.DataFrame:
    data_rows = list(
        islice((row for row in rows if _is_data_row(row, header)), MAX_FEATURE_COUNT + 1)
    )
    if len(data_rows) > MAX_FEATURE_COUNT:
        raise LimitError(f"{file_name} has more than {MAX_FEATURE_COUNT:,} rows; use a subset.")
    for row in data_rows:
        if any(map(str.strip, row[len(header) :])):
            raise InputError(
                f'The row "{" ".join(row[:4])}…" of {file_name} has more cells than the header; '
                "put values that contain the separator in quotes."
            )
    columns: dict[str, pd.Series] = {}
    for name, *cells in zip_longest(header, *data_rows, fillvalue=""):
        if not name:
            continue
        if name.lower() in map(str.lower, columns):
            raise InputError(f"{file_name} has two columns named {name}; rename one.")
        texts = [_unescape_formula(cell.strip()) or None for cell in cells]
        columns[name] = pd.Series(texts, dtype="str")
    return pd.DataFrame(columns)


def iter_rows(table: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    """Yield the attributes of each row as Python values, with None for every null."""
    columns = []
    for _, column in get_attributes(table).items():
        values = to_field_array(column).astype(object, copy=False)
        values[column.isna().to_numpy()] = None
        columns.append(values)
    return zip(*columns, strict=True)


def write_csv(path: Path | str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV with a byte-order mark. Nulls are empty, and no cell is a formula."""
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_format_csv_cell, header))
        writer.writerows(map(_format_csv_cell, row) for row in rows)


def write_workbook(path: Path, sheets: Mapping[str, pd.DataFrame]) -> None:
    """Write one worksheet per table. Text is stored as text, never as a formula or a link."""
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}
    # On a full disk, XlsxWriter would leave its ZipFile open, to fail again when it is collected.
    buffer = io.BytesIO()
    try:
        with xlsxwriter.Workbook(buffer, options) as workbook:
            for sheet_name, table in sheets.items():
                _write_worksheet(workbook, sheet_name, table)
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError of one of XlsxWriter's temporary files
    path.write_bytes(buffer.getbuffer())


def _write_worksheet(workbook: xlsxwriter.Workbook, sheet_name: str, table: pd.DataFrame) -> None:
    sheet = workbook.add_worksheet(sheet_name)
    if len(table) >= sheet.xls_rowmax:
        raise LimitError(f"A worksheet cannot hold {len(table):,} rows; export them as CSV.")
    header = list(get_attributes(table))
    sheet.freeze_panes(1, 1)
    sheet.set_column(0, len(header), WORKSHEET_COLUMN_WIDTH)
    header_format = workbook.add_format({"bold": True})
    for column_index, name in enumerate(header):
        sheet.write_string(0, column_index, str(name), header_format)
    for row_index, row in enumerate(iter_rows(table), start=1):
        for column_index, cell in enumerate(row):
            if cell is None:
                continue
            if isinstance(value := _convert_cell(cell), str):
                sheet.write_string(row_index, column_index, value)
            else:
                sheet.write(row_index, column_index, value)


def _convert_cell(value: object) -> object:
    """Return a value that a spreadsheet can hold. Binary data is replaced by its size."""
    if isinstance(value, bytes):
        return f"(binary, {len(value)} bytes)"
    if isinstance(value, list | np.ndarray):
        return ", ".join(map(str, value))
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def _format_csv_cell(value: object) -> object:
    if value is None or (isinstance(value, float) and math.isfinite(value)):  # most cells
        return value
    value = _convert_cell(value)
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA_PREFIXES) else value
    return None if pd.isna(value) else value


def _unescape_formula(text: str) -> str:
    is_escaped = text.startswith("'") and text[1:].startswith(FORMULA_PREFIXES)
    return text[1:] if is_escaped else text
