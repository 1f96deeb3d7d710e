"""The records in a file of any supported kind, whatever their format."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast
from zipfile import BadZipFile, ZipFile
from zipfile import Path as ZipPath

from diagtree.data.case import MAX_RECORD_CHARACTERS
from diagtree.data.tables.delimited import delimited_table
from diagtree.data.tables.header import Column, HeaderFinder, Table
from diagtree.data.tables.records import foreign_records, table_records
from diagtree.data.tidying import tidy_json
from diagtree.utils.errors import InputError
from diagtree.utils.files import first_lines, read_json, read_jsonl
from diagtree.utils.text import squeeze

MAX_DOCUMENT_BYTES = 500_000_000
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".docx", ".pdf", ".gz", ".arrow", ".pkl")
_ZIPPED = ("", ".csv", ".tsv", ".txt", ".json", ".jsonl")


class Record(NamedTuple):
    origin: str
    """Where it is, for messages."""
    key: str | None
    """Any key that it stands under."""
    value: Any
    """As JSON would hold it, or a ValueError for a public table's row that is out of shape."""
    is_row: bool = False
    """It needs no id, as it can be counted."""
    is_ours: bool = False
    """Its table's header has already made it a record of our format."""


class Layouts(NamedTuple):
    """How to tell where a file's records begin."""

    header_of: HeaderFinder
    is_one_record: Callable[[dict[str, Any]], bool]
    """Of a JSON document, which may otherwise hold records by their keys."""


def file_records(path: Path, name: str, layouts: Layouts) -> Iterator[Record]:
    suffix = Path(name).suffix.lower()
    if suffix in _UNSUPPORTED:
        raise InputError(
            f"{name}: {suffix} is not read; save it as .xlsx, .csv, .json, .jsonl or .parquet"
        )
    if suffix == ".zip":
        return _zipped_records(path, name, layouts)
    if suffix == ".parquet":
        from diagtree.data.parquet import parquet_rows

        rows = enumerate(parquet_rows(path, name), start=1)
        return _tidied(Record(f"{name}, row {n}", None, row, is_row=True) for n, row in rows)
    if suffix in (".xlsx", ".xlsm"):
        from diagtree.data.tables.workbook import workbook_table

        return _rows(workbook_table(path, name, layouts.header_of))
    if suffix in (".csv", ".tsv") or (suffix in (".txt", "") and not _begins_like_json(path)):
        return _rows(delimited_table(path, name, layouts.header_of))
    return _tidied(_json_records(path, name, layouts))


def _begins_like_json(path: Path) -> bool:
    return first_lines(path, 1, 1)[0] in "{["


def _zipped_records(path: Path, name: str, layouts: Layouts) -> Iterator[Record]:
    """The archive's one file is read as it is unpacked, and never written out."""
    try:
        with ZipFile(path) as archive:
            held = [one for one in archive.namelist() if not _is_clutter(one)]
            if len(held) != 1 or Path(held[0]).suffix.lower() not in _ZIPPED:
                raise InputError(
                    f"{name}: a zip file must hold one CSV or JSON file, and this holds "
                    f"{', '.join(held[:5]) or 'none'}; unpack it"
                )
            member = cast(Path, ZipPath(archive, held[0]))  # it opens as a Path does
            yield from file_records(member, f"{name}/{held[0]}", layouts)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{name}: the zip file cannot be read: {error!s:.200}") from None


def _is_clutter(member: str) -> bool:
    return member.endswith("/") or Path(member).name.startswith(".")


def _rows(table: Table) -> Iterator[Record]:
    if table.header.is_foreign():
        return _tidied(Record(at, None, row, is_row=True) for at, row in foreign_records(table))
    no_ids = Column("id") not in table.header.columns.values()
    return (Record(at, None, row, no_ids, is_ours=True) for at, row in table_records(table))


def _tidied(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        try:
            yield record._replace(value=tidy_json(record.value))
        except ValueError as error:
            raise InputError(f"{record.origin}: {error}") from None


def _json_records(path: Path, name: str, layouts: Layouts) -> Iterator[Record]:
    if _is_json_lines(path, name):
        for line, record in read_jsonl(path, MAX_RECORD_CHARACTERS):
            yield Record(f"{name}:{line}", None, record)
        return
    if path.is_file() and _size(path) > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{name}: past the limit of {MAX_DOCUMENT_BYTES:,} bytes for JSON; use JSON Lines"
        )
    records = _unwrapped(read_json(path), layouts)
    if isinstance(records, dict):
        yield from (Record(f"{name}, record {key}", key, one) for key, one in records.items())
    else:
        yield from (Record(f"{name}, record {n}", None, one) for n, one in enumerate(records, 1))


def _size(path: Path | ZipPath) -> int:
    if isinstance(path, ZipPath):
        return path.root.getinfo(path.at).file_size
    return path.stat().st_size


def _is_json_lines(path: Path, name: str) -> bool:
    """Either kind is often saved under the other's suffix."""
    first, second = first_lines(path, 2, MAX_RECORD_CHARACTERS)
    if Path(name).suffix.lower() == ".json":
        return first.startswith("{") and first.endswith("}") and second.startswith("{")
    return not (first == "{" or first.startswith("["))


def _unwrapped(document: Any, layouts: Layouts) -> list[Any] | dict[str, Any]:
    """A list of records, or records by their keys."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    texts = [document.get(key) for key in ("opening", "question")]
    if any(isinstance(text, dict) for text in texts):  # by column, as pandas writes by default
        rows: dict[str, dict[str, Any]] = {}
        for name, column in document.items():
            for row, value in column.items() if isinstance(column, dict) else ():
                rows.setdefault(row, {})[name] = value
        return list(rows.values())
    if layouts.is_one_record(document):
        return [document]
    lists = [key for key, value in document.items() if isinstance(value, list)]
    if len(lists) == 1 and squeeze(lists[0]) in ("cases", "data", "records"):
        return list(document[lists[0]])
    return document
