"""A layout of the user's own, whose fields the settings map to ours."""

from collections.abc import Iterable, Iterator
from typing import Any

from diagtree.data.case import option_keys
from diagtree.data.config import FieldMap
from diagtree.data.sheet import Cell
from diagtree.data.tables.header import OWN, Column, Header, Row, columns_of, field_of
from diagtree.data.tables.records import plain_text
from diagtree.utils.text import fold, squeeze

_ABSENT = object()


def lacking(fields: FieldMap, records: list[Any]) -> list[str]:
    """The mapped names that none of these records has."""
    names = fields.needed()
    return [name for name in names if all(_find(record, name) is _ABSENT for record in records)]


def mapped_record(fields: FieldMap, record: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The record in our format, and its keys that are not read."""
    named = fields.named()
    used = {squeeze(part) for name in _all(named) for part in (name, name.split(".")[0])}
    others = Row(0, {place: key for place, key in enumerate(record) if squeeze(key) not in used})
    kept = [others.cells[place] for place in _still_ours(others, fields)]
    ours = {key: record[key] for key in kept}
    for field in filter(fields.is_whole, named):
        names = named[field]
        values = [None if (one := _find(record, name)) is _ABSENT else one for name in names]
        ours[field] = values[0] if len(names) == 1 else list(_joined(values, field))
    ours = {key: value for key, value in ours.items() if value is not None}
    return ours, [key for key in others.cells.values() if key not in kept]


def without_private(fields: FieldMap, record: dict[str, Any]) -> dict[str, Any]:
    """For a record that is not mapped, and whose other keys would be kept with its case."""
    named = fields.named()
    names = {squeeze(n) for field in ("group", "split", "ignore") for n in named.get(field, ())}
    return {k: value for k, value in record.items() if squeeze(k) not in names} if names else record


def own_cells(fields: FieldMap, record: dict[str, Any]) -> list[Cell]:
    """A record's values as a sheet's cells. May raise a ValueError."""
    cells = []
    for field, names in fields.named().items():
        for name in () if fields.is_whole(field) or field == "ignore" else names:
            if (value := _find(record, name)) is _ABSENT:
                continue
            keys = list(record)
            title = next((keys[at] for at in _places(name, dict(enumerate(keys)))), None)
            try:
                cells.append(Cell(field, title or name.rpartition(".")[2], _as_text(value)))
            except ValueError as error:
                raise ValueError(f"{name!r}: {error}") from None
    return cells


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        raise ValueError("it holds an object; name a key in it, as in `labs.crp`")
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else plain_text(str(value))


def mapped_header(fields: FieldMap, row: Row) -> Header | None:
    """The row as a header, if it has every mapped name as a title."""
    named = fields.named()
    if not named or lacking(fields, [dict.fromkeys(row.cells.values(), "")]):
        return None
    columns: dict[int, Column] = {}
    for field, names in named.items():
        if fields.is_whole(field):
            for name, column in zip(names, _columns(field, len(names)), strict=False):
                columns |= dict.fromkeys(_places(name, row.cells), column)
        else:
            for number, name in enumerate(names):
                for place in _places(name, row.cells):  # ignored columns may share a title
                    key = f"{place if field == 'ignore' else number:04}"
                    columns[place] = Column(f"{OWN}{field}", key)
    others = Row(0, {place: title for place, title in row.cells.items() if place not in columns})
    header = Header(row, dict(sorted((_still_ours(others, fields) | columns).items())))
    return header if header.is_complete() else None


def _all(named: dict[str, list[str]]) -> Iterator[str]:
    return (name for names in named.values() for name in names)


def _places(name: str, titles: dict[int, str]) -> list[int]:
    """Punctuation counts only where it tells titles apart, as in `CD4+` and `CD4-`."""
    alike = [place for place, title in titles.items() if squeeze(title) == squeeze(name)]
    return [place for place in alike if fold(titles[place]) == fold(name)] or alike


def _still_ours(row: Row, fields: FieldMap) -> dict[int, Column]:
    """A field that is not mapped is found under its usual names."""
    taken = {field for field in fields.named() if fields.is_whole(field) or field == "opening"}
    return {p: column for p, column in columns_of(row).items() if field_of(column) not in taken}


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
