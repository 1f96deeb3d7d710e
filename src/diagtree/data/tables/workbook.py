"""The rows of an Excel workbook."""

import re
import warnings
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, is_zipfile

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from diagtree.data.tables.cells import Merged, Number
from diagtree.data.tables.header import (
    ROWS_SEARCHED,
    HeaderFinder,
    Row,
    Table,
    Unreadable,
    find_table,
    no_header,
)
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify

MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_INFLATION = 100
_HARMLESS_BYTES = 10_000_000
_UNIT = re.compile(r'[0#.,]+\\?( ?)"([^"]+)"')
_NO_VALUE = Unreadable("its formula has no stored value; open the file in Excel and save it")
_DATE = Unreadable("Excel made a date or a time of it; format the cell as text and type it again")
_MERGED_ACROSS = Unreadable("it is merged with the cell to its left; unmerge them")


def workbook_table(path: Path, name: str, header_of: HeaderFinder) -> Table:
    """The one visible sheet that has a header."""
    sheets = _read_sheets(path, name)
    tables = {
        title: table
        for title, rows in sheets.items()
        if (table := find_table(f"{name}, sheet {title!r}", iter(rows), header_of))
    }
    if not tables:
        raise no_header(name, [row for rows in sheets.values() for row in rows[:ROWS_SEARCHED]])
    filled = [title for title in tables if sheets[title][-1] is not tables[title].header.row]
    if len(filled) > 1:
        raise InputError(
            f"{name}: the sheets {' and '.join(map(repr, filled))} each hold cases; save each as "
            "a file of its own, or hide all but one"
        )
    if others := [title for title, rows in sheets.items() if rows and title not in tables]:
        notify(f"{name}: sheets with no header are not read: {', '.join(map(repr, others))}")
    return tables[next(iter(filled or tables))]


def _read_sheets(path: Path, name: str) -> dict[str, list[Row]]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    with file, warnings.catch_warnings(action="ignore"):  # they are about styles and extensions
        if not is_zipfile(file):
            raise InputError(f"{name}: not an .xlsx workbook, or one that has a password")
        try:
            _check_size(file, path.stat().st_size, name)
            with closing(load_workbook(file, read_only=True, keep_links=False)) as book:
                visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
                return {sheet.title: _rows(sheet) for sheet in visible}
        except InputError:
            raise
        except Exception as error:  # openpyxl has no exception of its own for a damaged file
            cause = f"{type(error).__name__}: {str(error)[:100]}"
            raise InputError(f"{name}: the workbook is damaged ({cause})") from None


def _check_size(file: IO[bytes], packed: int, name: str) -> None:
    """No part is ever inflated past the size that the archive declares for it."""
    with ZipFile(file) as archive:
        size = sum(part.file_size for part in archive.infolist())
    if size > (limit := min(max(MAX_INFLATION * packed, _HARMLESS_BYTES), MAX_WORKBOOK_BYTES)):
        raise InputError(
            f"{name}: it unpacks to {size:,} bytes, past the limit of {limit:,} for a workbook of "
            "its size; save it as CSV"
        )


class _Parser(WorkSheetParser):
    """The private parser behind openpyxl's sheets. They fill the gaps up to a far-off cell, show a
    formula that was never calculated as a blank and, when read-only, know of no merged cells."""

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        blank = cell["value"] is None and cell["data_type"] != "str"
        if blank and element.find(FORMULA_TAG) is not None:
            cell["value"] = _NO_VALUE
        return cell


def _rows(sheet: Any) -> list[Row]:
    book, rows = sheet.parent, []
    with sheet._get_source() as source:
        parser = _Parser(
            source, sheet._shared_strings, data_only=True, date_formats=book._date_formats
        )
        for number, cells in parser.parse():
            texts = ((cell["column"] - 1, _text(sheet, cell)) for cell in cells)
            if filled := {place: text for place, text in texts if text.strip()}:
                rows.append(Row(number, filled))
    if parser.merged_cells:
        _mark_merged(rows, parser.merged_cells.mergeCell)
    return rows


def _text(sheet: Any, cell: dict[str, Any]) -> str:
    value = cell["value"]
    if value is None:
        return ""
    if cell["data_type"] == "e":
        return Unreadable(f"it holds the error {value}")
    if isinstance(value, str) and "_x" in value:
        # Excel writes a carriage return as `_x000D_`, and may so write each half of an emoji.
        return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16")
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _as_typed(value, ReadOnlyCell(sheet, **cell).number_format or "")
    return _DATE


def _as_typed(value: float, number_format: str) -> Number:
    """Excel stores `95%` as 0.95, and may keep a unit or leading zeros in the format alone."""
    if unit := _UNIT.fullmatch(number_format):
        return Number(f"{value:.15g}{unit[1]}{unit[2]}")
    if number_format.endswith("%") and not number_format.endswith("\\%"):
        return Number(f"{100 * value:.15g}%")
    text = str(value) if isinstance(value, int) else f"{value:.15g}"
    return Number(text.zfill(len(number_format)) if set(number_format) == {"0"} else text)


def _mark_merged(rows: list[Row], ranges: Iterable[Any]) -> None:
    numbers = [row.number for row in rows]
    for merged in ranges:
        place, first = merged.min_col - 1, bisect_right(numbers, merged.min_row) - 1
        if first < 0 or numbers[first] != merged.min_row or place not in rows[first].cells:
            continue
        text = rows[first].cells[place]
        if merged.max_col > merged.min_col:
            rows[first].cells[place + 1] = _MERGED_ACROSS
        for row in rows[first + 1 : bisect_right(numbers, merged.max_row)]:
            if isinstance(row.cells.get(place), Merged):
                raise ValueError("merged ranges overlap")
            row.cells[place] = text if isinstance(text, Unreadable) else Merged(text)
