"""A layout of the user's own, whose fields the settings map to ours."""

from collections.abc import Iterable, Iterator
from typing import Any

from diagtree.data.case import option_keys
from diagtree.data.config import FieldMap
from diagtree.data.tables.header import Column, Header, Row, columns_of, field_of
from diagtree.utils.text import squeeze

_ABSENT = object()


def lacking(fields: FieldMap, records: list[Any]) -> list[str]:
    """The mapped names that none of these records has."""
    names = _all(fields.named())
    return [name for name in names if all(_find(record, name) is _ABSENT for record in records)]


def mapped_record(fields: FieldMap, record: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The record in our format, and its keys that are not read."""
    named = fields.named()
    used = {squeeze(part) for name in _all(named) for part in (name, name.split(".")[0])}
    others = Row(0, {place: key for place, key in enumerate(record) if squeeze(key) not in used})
    kept = [others.cells[place] for place in _still_ours(others, named)]
    ours = {key: record[key] for key in kept}
    for field, names in named.items():
        values = [None if (one := _find(record, name)) is _ABSENT else one for name in names]
        ours[field] = values[0] if len(names) == 1 else list(_joined(values, field))
    ours = {key: value for key, value in ours.items() if value is not None}
    return ours, [key for key in others.cells.values() if key not in kept]


def mapped_header(fields: FieldMap, row: Row) -> Header | None:
    """The row as a header, if it has every mapped name as a title."""
    named = fields.named()
    if not named or lacking(fields, [dict.fromkeys(row.cells.values(), "")]):
        return None
    columns: dict[int, Column] = {}
    for field, names in named.items():
        for name, column in zip(names, _columns(field, len(names)), strict=False):
            columns |= {p: column for p, t in row.cells.items() if squeeze(t) == squeeze(name)}
    others = Row(0, {place: title for place, title in row.cells.items() if place not in columns})
    header = Header(row, dict(sorted((_still_ours(others, named) | columns).items())))
    return header if header.is_complete() else None


def _all(named: dict[str, list[str]]) -> Iterator[str]:
    return (name for names in named.values() for name in names)


def _still_ours(row: Row, named: dict[str, list[str]]) -> dict[int, Column]:
    """A field that is not mapped is found under its usual names."""
    return {p: column for p, column in columns_of(row).items() if field_of(column) not in named}


def _columns(field: str, count: int) -> Iterable[Column]:
    if count == 1:
        return [Column(field)]
    if field == "options":
        return (Column("option", key) for key in option_keys())
    return (Column("fact", f"{number:04}") for number in range(count))


def _joined(values: list[Any], field: str) -> Iterator[Any]:
    """A missing option keeps its place, so that the later ones keep their letters."""
    for value in values:
        if isinstance(value, list):
            yield from value
        elif field == "options" or value not in (None, ""):
            yield value


def _find(value: Any, name: str) -> Any:
    """`case.lines.0` is the first item of `lines`, in the object under `case`."""
    for step in (name, name.split(".")[0]):
        if (inner := _step(value, step)) is not _ABSENT:
            return inner if step == name else _find(inner, name.partition(".")[2])
    return _ABSENT


def _step(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return value[int(name)] if name.isdecimal() and int(name) < len(value) else _ABSENT
    if not isinstance(value, dict):
        return _ABSENT
    alike = (inner for key, inner in value.items() if squeeze(key) == squeeze(name))
    return value[name] if name in value else next(alike, _ABSENT)
