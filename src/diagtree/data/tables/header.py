"""A table's rows, its header among them, and what each of its columns holds."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from string import ascii_uppercase
from typing import NamedTuple

from diagtree.data.case import LATER_FIELDS, MAX_NAME_CHARACTERS, Draft, misspelt
from diagtree.data.config import setting_or_flag
from diagtree.data.tidying import tidy_text
from diagtree.utils.errors import InputError
from diagtree.utils.text import fold, squeeze

ROWS_SEARCHED = 100
MAX_COLUMNS = 5_000
_TITLE_SHOWN = 100
_FIELDS = {squeeze(name): name for name, field in Draft.model_fields.items() if not field.exclude}
_FIELDS.pop("version")  # in a sheet, it is the user's own
_OTHER_NAMES = {
    "id": ("caseid", "caseno", "casenumber"),
    "answer": ("correctanswer", "diagnosis"),
    "options": ("choices",),
}
_REMARK = re.compile(r"(?:\([^()]{2,}\)|\[[^][]{2,}\])\W*$")
_OPTION = re.compile(r"(?:option|choice)s?([1-9]\d?|[^\W\d])|answer([a-j1-9])")
_NUMBERED = re.compile(r"([a-z]+?)s?(\d{0,4})(name|result|cost|price|criterion|points|)")
_PARTS = {name: name for name in ("fact", "exam", "result", "cost", "rubric")} | {
    "examname": "exam",
    "examresult": "result",
    "examcost": "cost",
    "examprice": "cost",
    "price": "cost",
    "rubriccriterion": "rubric",
    "rubricpoints": "points",
    "point": "points",
    "keyexam": "key_exam",
    "unsafeexam": "unsafe_exam",
}
_BELONGS_TO = {"result": "exam", "cost": "exam", "points": "rubric"}
_FOREIGN = "foreign"
OWN = "own "
"""Before a key of `data.fields`, for a column that is read as a sheet's own."""
_OPENINGS = ("opening", f"{OWN}opening")
_LIST_OF = {part: f"{part}s" for part in ("option", "fact", "key_exam", "unsafe_exam", "rubric")}
_LIST_OF |= dict.fromkeys(["exam", "result", "cost", "named_result", "named_cost"], "exams")
_LIST_OF["points"] = "rubrics"
LISTS = frozenset([*_LIST_OF.values(), *LATER_FIELDS]) - {"asks_for"}
_NAMED = {"exam": "named_result", "result": "named_result", "cost": "named_cost"}


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it."""
    cells: dict[int, str]
    """Those that are not blank, by their place from 0."""
    width: int = 0
    """In a CSV file, how many cells it has, with the blank ones."""


class Unreadable(str):
    """A cell that does not hold what was typed into it. The text says why."""


class Column(NamedTuple):
    holds: str
    """A field of a case, or a part of one, such as `option` or `cost`."""
    key: str = ""
    """Which of its kind: an option's key, a padded number, or an exam's name."""


class Header(NamedTuple):
    row: Row
    columns: dict[int, Column]
    """Those that are read, by their place."""
    notice: str = ""

    def title(self, place: int) -> str:
        return self.row.cells[place].strip()[:_TITLE_SHOWN]

    def unread(self) -> list[str]:
        return [self.title(place) for place in self.row.cells if place not in self.columns]

    def is_complete(self) -> bool:
        held = {column.holds for column in self.columns.values()}
        return "answer" in held and bool(held & {*_OPENINGS, "vignette"})

    def is_foreign(self) -> bool:
        return all(column.holds == _FOREIGN for column in self.columns.values())


HeaderFinder = Callable[[Row], Header | None]
"""Gives the header that a row is or, in a table that has none, the one that it implies."""


class Table(NamedTuple):
    name: str
    header: Header
    rows: Iterator[Row]
    """Those below the header."""


class NoHeaderError(InputError):
    rows: Sequence[Row] = ()
    """The first rows, under each way to read them."""


def field_of(column: Column) -> str:
    return _LIST_OF.get(column.holds, column.holds)


def _name(title: str) -> str:
    return squeeze(_REMARK.sub("", title)) or squeeze(title)


def _column(title: str) -> Column | None:
    kind, _, exam = map(str.strip, tidy_text(title).partition(":"))
    if exam and squeeze(kind) in _NAMED:
        return Column(_NAMED[squeeze(kind)], exam)
    name = _name(title)
    if name in _FIELDS:
        return Column(_FIELDS[name])
    if name != "choices" and (option := _OPTION.fullmatch(name)):
        return Column("option", (option[1] or option[2]).upper())
    if (found := _NUMBERED.fullmatch(name)) and (part := _PARTS.get(found[1] + found[3])):
        if not found[2] and part in ("fact", "key_exam", "unsafe_exam"):
            return Column(f"{part}s")
        return Column(part, found[2].zfill(4))
    return None


def columns_of(row: Row) -> dict[int, Column]:
    titles = {
        place: title
        for place, title in islice(row.cells.items(), MAX_COLUMNS)
        if len(title) <= MAX_NAME_CHARACTERS and not isinstance(title, Unreadable)
    }
    columns = {place: column for place, title in titles.items() if (column := _column(title))}
    others = {place: _name(title) for place, title in titles.items() if place not in columns}

    def claim(name: str, column: Column) -> bool:
        places = [place for place, other in others.items() if other == name]
        columns.update(dict.fromkeys(places, column))
        return bool(places)

    for field, names in _OTHER_NAMES.items():
        for name in names:
            if Column(field) not in columns.values():
                claim(name, Column(field))
    for letter in ascii_uppercase:  # a lone T or K is no option
        if not claim(letter.lower(), Column("option", letter)):
            break
    present = set(columns.values())
    return {
        place: column
        for place, column in sorted(columns.items())
        if column.holds not in _BELONGS_TO
        or Column(_BELONGS_TO[column.holds], column.key) in present
    }


def as_header(row: Row) -> Header | None:
    """A header is a row that names the opening and the answer."""
    header = Header(row, columns_of(row))
    return header if header.is_complete() else None


def foreign_header(row: Row) -> Header:
    """A public format's, whose reader gives the titles their meaning."""
    return Header(row, {place: Column(_FOREIGN, title) for place, title in row.cells.items()})


def find_table(name: str, rows: Iterator[Row], header_of: HeaderFinder) -> Table | None:
    """What stands above the header is taken for a title or notes."""
    above: list[Row] = []
    for row in islice(rows, ROWS_SEARCHED):
        if header := header_of(row):
            _check_columns(f"{name}, row {row.number}", header)
            _check_above(name, header, above)
            return Table(name, header, rows if header.row is row else chain([row], rows))
        above.append(row)
    return None


def no_header(name: str, rows: Sequence[Row], otherwise: Iterable[Row] = ()) -> InputError:
    nearest = max(rows, key=lambda row: (len(columns_of(row)), len(row.cells)), default=None)
    if nearest is None:
        return InputError(f"{name}: there are no cases")
    titles = ", ".join(repr(title[:30]) for title in islice(nearest.cells.values(), 12))
    error = NoHeaderError(
        f"{name}: found no header, which is a row that names an 'opening' (or 'vignette') and "
        f"an 'answer' column; row {nearest.number} has {titles}. For other titles, map them with "
        f"{setting_or_flag('fields', '--field')}, which must all be found"
    )
    error.rows = [*rows, *otherwise]
    return error


def _check_columns(where: str, header: Header) -> None:
    if len(header.row.cells) > MAX_COLUMNS:
        raise InputError(f"{where}: it has more than the limit of {MAX_COLUMNS:,} columns")
    seen: dict[Column, str] = {}
    for place, (holds, key) in header.columns.items():
        title = header.title(place)
        if (column := Column(holds, fold(key))) in seen:
            raise InputError(f"{where}: the columns {seen[column]!r} and {title!r} mean the same")
        seen[column] = title
    for (holds, key), title in seen.items():
        if holds == "named_cost" and Column("named_result", key) not in seen:
            raise InputError(f"{where}: the column {title!r} has no 'exam:' column of that name")
    held = {column.holds for column in seen}
    absent = [name for name in _FIELDS.values() if not held & {name, name.removesuffix("s")}]
    absent = [name for name in absent if name not in LATER_FIELDS]
    for title in header.unread():
        if meant := misspelt(title, absent):
            raise InputError(f"{where}: unknown column {title!r}; is it {meant!r}?")


def _check_above(name: str, header: Header, above: list[Row]) -> None:
    """Sorting a sheet can move its header down among the cases."""
    needed = {
        place
        for place, column in header.columns.items()
        if column.holds in ("id", *_OPENINGS, "answer", _FOREIGN)
    }
    for row in above:
        if len(row.cells) > 2 and needed <= row.cells.keys():
            raise InputError(
                f"{name}, row {row.number}: it looks like a case, but stands above the header in "
                f"row {header.row.number}; move it or delete it"
            )
