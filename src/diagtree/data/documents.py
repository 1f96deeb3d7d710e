"""The records of a JSON or JSON Lines file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from diagtree.data.limits import MAX_DOCUMENT_BYTES, MAX_RECORD_CHARACTERS
from diagtree.data.tidying import tidy_json
from diagtree.utils.errors import InputError
from diagtree.utils.files import first_lines, read_json, read_jsonl
from diagtree.utils.text import squeeze

_MARKS_OF_ONE_RECORD = frozenset(
    ["opening", "vignette", "extrainfo", "answeridx", "osceexamination", "generatecase"]
) | {"casesummary", "expsxs"}


def json_records(path: Path, name: str) -> Iterator[tuple[str, str | None, Any]]:
    """Each record, with where it is and any key that it stands under."""
    for origin, key, record in _records(path, name):
        try:
            tidied = tidy_json(record)
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None
        yield origin, key, tidied


def _records(path: Path, name: str) -> Iterator[tuple[str, str | None, Any]]:
    if _is_json_lines(path, name):
        for line, record in read_jsonl(path, MAX_RECORD_CHARACTERS):
            yield f"{name}:{line}", None, record
        return
    if path.is_file() and path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{name}: past the limit of {MAX_DOCUMENT_BYTES:,} bytes for JSON; use JSON Lines"
        )
    records = _unwrapped(read_json(path))
    if isinstance(records, dict):
        yield from ((f"{name}, record {key}", key, value) for key, value in records.items())
    else:
        yield from ((f"{name}, record {n}", None, one) for n, one in enumerate(records, start=1))


def _is_json_lines(path: Path, name: str) -> bool:
    """Either kind is often saved under the other's suffix."""
    first, second = first_lines(path, 2, MAX_RECORD_CHARACTERS)
    if Path(name).suffix.lower() == ".json":
        return first.startswith("{") and first.endswith("}") and second.startswith("{")
    return not (first == "{" or first.startswith("["))


def _unwrapped(document: Any) -> list[Any] | dict[str, Any]:
    """A list of records, or records by their keys."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("opening"), dict):  # by column, as pandas writes by default
        rows: dict[str, dict[str, Any]] = {}
        for name, column in document.items():
            for row, value in column.items() if isinstance(column, dict) else ():
                rows.setdefault(row, {})[name] = value
        return list(rows.values())
    if not _MARKS_OF_ONE_RECORD.isdisjoint(map(squeeze, document)):
        return [document]
    lists = [key for key, value in document.items() if isinstance(value, list)]
    if len(lists) == 1 and squeeze(lists[0]) in ("cases", "data", "records"):
        return list(document[lists[0]])
    return document
