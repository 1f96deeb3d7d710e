"""A table's rows as records of our format."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from diagtree.data.case import MAX_NAME_CHARACTERS, MAX_RECORD_CHARACTERS, key_meant, option_keys
from diagtree.data.tables import cells
from diagtree.data.tables.header import (
    LISTS,
    OWN,
    Column,
    Header,
    Row,
    Table,
    Unreadable,
    as_header,
    columns_of,
    field_of,
)
from diagtree.data.tidying import TOO_LONG, tidy_text
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify
from diagtree.utils.text import fold, squeeze

Parts = dict[str, dict[str, Any]]
"""A row's values, by what their columns hold and by those columns' keys."""

OWN_CELLS = "_own_cells"
"""The key under which a row's record has the field, title and text of each of its own columns."""
_IGNORED = f"{OWN}ignore"
_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!)")
_ABSENT = ("", "NA", "N/A", "n/a")  # as R and people write a gap
_WHOLE = re.compile(r"\A(\d+)\.0\Z")
_READERS: dict[str, Callable[[str], Any]] = {
    "id": lambda text: _WHOLE.sub(r"\1", text),
    "options": cells.options,
    "exams": cells.exams,
    "rubrics": partial(cells.items, read_line=cells.rubric),
    "reference": cells.reference,
    "treatment_effects": partial(cells.items, read_line=cells.treatment),
    **dict.fromkeys(["true_differential", "severe_conditions"], cells.names),
    **dict.fromkeys(["facts", "key_exams", "unsafe_exams"], cells.items),
    **dict.fromkeys(["budget", "cost", "named_cost", "points"], cells.number),
}


def table_records(table: Table) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record, with where it is."""
    header = table.header
    if header.notice:
        notify(f"warning: {table.name}: {header.notice}")
    if unread := header.unread():
        notify(f"{table.name}: these columns are not read: {', '.join(map(repr, unread))}")
    columns = set(header.columns.values())
    own = {
        column: header.title(place)
        for place, column in header.columns.items()
        if column.holds.startswith(OWN) and column.holds != _IGNORED
    }
    for row in _case_rows(table):
        origin = f"{table.name}, row {row.number}"
        try:
            record = _record(parts := _parts(row, header), columns)
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None
        if own:
            record[OWN_CELLS] = [
                (holds.removeprefix(OWN), title, parts[holds].get(key, ""))
                for (holds, key), title in sorted(own.items())
            ]
        yield origin, record


def foreign_records(table: Table) -> Iterator[tuple[str, dict[str, str] | ValueError]]:
    """Each row's cells under their titles, or why they do not fit, with where it is."""
    header = table.header
    titles = {place: header.title(place) for place in header.columns}
    for row in table.rows:
        origin = f"{table.name}, row {row.number}"
        if row.width and max(row.cells) >= header.row.width:
            yield origin, ValueError("it has more cells than the header")
        elif row.cells != header.row.cells:
            yield origin, {title: _text(row.cells.get(at)) for at, title in titles.items()}


def _text(cell: str | None) -> Any:
    if cell is None or isinstance(cell, Unreadable):
        return cell
    return Unreadable(f"it holds the error {cell}") if _ERROR.fullmatch(cell) else cell.strip()


def from_columns(record: dict[str, Any]) -> dict[str, Any]:
    """For a JSON record with a table's keys, such as `option_a`, or a list typed as text."""
    typed = {k: str(value) for k, value in record.items() if type(value) in (str, int, float)}
    header = _header_for(tuple(typed), frozenset(k for k in record if record[k] and k not in typed))
    if header is None:
        return record
    texts = list(typed.values())
    row = Row(0, {place: texts[place] for place in header.columns})
    read = {header.row.cells[place] for place in header.columns}
    kept = {key: value for key, value in record.items() if key not in read}
    return kept | _record(_parts(row, header), set(header.columns.values()))


@lru_cache(maxsize=256)
def _header_for(keys: tuple[str, ...], structured: frozenset[str]) -> Header | None:
    """None if the keys are a case's own. Beside a list of exams, `exam` is the user's own field."""
    row = Row(0, dict(enumerate(keys)))
    columns = {}
    for place, column in columns_of(row).items():
        field, key = field_of(column), keys[place]
        plain = key == field and field not in ("answer", *LISTS)
        if not (plain or field in structured or key.startswith("_")):
            columns[place] = column
    return Header(row, columns) if {keys[place] for place in columns} - {"answer"} else None


def _case_rows(table: Table) -> Iterator[Row]:
    """Less any repeat of the header, as where two files were joined."""
    header = table.header
    answer = next(place for place, column in header.columns.items() if column.holds == "answer")
    titles = {squeeze(header.title(place)) for place in header.columns}
    too_long, widths, count = None, set(), 0
    for row in table.rows:
        if row.cells == header.row.cells:
            continue
        if (
            1 < len(cell := row.cells.get(answer, "")) < MAX_NAME_CHARACTERS
            and squeeze(cell) in titles
        ):
            if (other := as_header(row)) and other.columns == header.columns:
                continue
            if other:
                raise InputError(f"{table.name}, row {row.number}: a second, different header")
        count += 1
        widths.add(row.width)
        if row.width > header.row.width:
            too_long = too_long or row
        # A stray separator may push only a blank cell out. One at the end of every row is harmless.
        if too_long and (len(widths) > 1 or max(row.cells) >= header.row.width):
            break
        yield row
    else:
        if count > 1:
            return
    if too_long:
        raise InputError(
            f"{table.name}, row {too_long.number}: it has {too_long.width} cells, and the header "
            f"{header.row.width}; put quotes around a cell that holds the separator"
        )


def _parts(row: Row, header: Header) -> Parts:
    if sum(map(len, row.cells.values())) > MAX_RECORD_CHARACTERS:
        raise ValueError(TOO_LONG)
    parts: Parts = defaultdict(dict)
    for place, cell in row.cells.items():
        if column := header.columns.get(place):
            try:
                if (value := _value(cell, column)) != "":
                    parts[column.holds][column.key] = value
            except ValueError as error:
                raise ValueError(f"column {header.title(place)!r}: {error}") from None
        # pandas puts its index, with no title, before the first column.
        elif place > min(header.row.cells) and place not in header.row.cells:
            letters = next(islice(option_keys(), place, None))
            raise ValueError(f"column {letters} holds a value, but has no title")
    return parts


def plain_text(cell: str) -> str:
    return str(_value(cell, Column(OWN)))


def _value(cell: str, column: Column) -> Any:
    if column.holds == _IGNORED:
        return ""
    if isinstance(cell, Unreadable):
        raise ValueError(cell)
    if isinstance(cell, cells.Merged) and column.holds in ("id", "opening", "vignette"):
        raise ValueError("it is merged with the cell above; give each case one row")
    text = cell if isinstance(cell, cells.Number) else tidy_text(cell).strip()
    if _ERROR.fullmatch(text):
        raise ValueError(f"it holds the error {text}")
    if text in _ABSENT:
        return ""
    return _READERS.get(column.holds, str)(text)


def _record(parts: Parts, columns: set[Column]) -> dict[str, Any]:
    record = {holds: values[""] for holds, values in parts.items() if "" in values}
    lists = {"exams": _exams(parts, columns), "rubrics": _rubrics(parts, columns)}
    for part in ("fact", "key_exam", "unsafe_exam"):
        lists[f"{part}s"] = [parts[part][key] for key in sorted(parts[part])]
    for name, values in lists.items():
        if values:
            record[name] = [*record.get(name, ()), *values]
    for name in ("key_exams", "unsafe_exams"):
        if name in record:
            record[name] = _exam_names(record[name], record.get("exams", []))
    if parts["option"] and "options" in record:
        raise ValueError("it has options both in one cell and in a column for each")
    return record | _choice(parts["option"] or record.get("options"), record.get("answer"))


def _choice(options: Any, answer: str | None) -> dict[str, Any]:
    """Numbered options get letters. Unlike in JSON, an answer that is a key may be a text too."""
    if not isinstance(options, dict) or not options:
        return {}
    options = cells.without_own_keys(options)
    numbered = any(key.isdecimal() for key in options)
    if answer and (numbered or not answer.isdecimal()):  # or else it may be an index
        answer = key_meant(
            answer, {k: str(text) for k, text in options.items() if text is not None}
        )
    if all(key.isdecimal() and 0 < int(key) < 100 for key in options):
        letters = list(islice(option_keys(), 99))
        answer = letters[int(answer) - 1] if answer and answer in options else answer
        options = {letters[int(key) - 1]: text for key, text in options.items()}
    return {"options": options, "answer": answer}


def _exams(parts: Parts, columns: set[Column]) -> list[Any]:
    exams = []
    for key in sorted(parts["exam"] | parts["result"] | parts["cost"]):
        name, result, cost = (parts[part].get(key) for part in ("exam", "result", "cost"))
        if name and Column("result", key) not in columns:
            exams += _priced(cells.exams(name), cost)
        elif name and "\n" in name:
            raise ValueError(f"{name[:60]!r} names several exams; give each its own columns")
        elif name and result:
            exams.append({"name": name, "result": result, "cost": cost})
        else:
            raise ValueError(f"exam {int(key) or 1} has no {'result' if name else 'name'}")
    costs = {fold(name): cost for name, cost in parts["named_cost"].items()}
    return exams + [
        {"name": name, "result": result, "cost": costs.get(fold(name))}
        for name, result in parts["named_result"].items()
    ]


def _priced(exams: list[Any], cost: float | None) -> list[Any]:
    if cost is None:
        return exams
    if (
        len(exams) != 1
        or not isinstance(exams[0], dict)
        or exams[0].get("cost") not in (None, cost)
    ):
        raise ValueError("the cost column fits only one exam, which has no other cost")
    return [exams[0] | {"cost": cost}]


def _rubrics(parts: Parts, columns: set[Column]) -> list[Any]:
    rubrics = []
    for key in sorted(parts["rubric"] | parts["points"]):
        criterion, points = parts["rubric"].get(key), parts["points"].get(key)
        if criterion and Column("points", key) not in columns:
            rubrics += cells.items(criterion, cells.rubric)
        else:
            rubrics.append({"criterion": criterion, "points": points})
    return rubrics


def _exam_names(lines: list[Any], exams: list[Any]) -> list[Any]:
    """A line may list several. A comma may also be part of a name: `Chest X-ray, PA view`."""
    recorded = {fold(str(exam.get("name"))) for exam in exams if isinstance(exam, dict)}
    names = []
    for line in lines:
        if not isinstance(line, str) or fold(line) in recorded:
            names.append(line)
            continue
        for part in filter(None, map(str.strip, re.split("[;|\uff1b\u3001]", line))):
            pieces = [piece.strip() for piece in re.split("[,\uff0c]", part)]
            known = [fold(piece) in recorded for piece in pieces]
            if any(known) and not all(known) and fold(part) not in recorded:
                raise ValueError(f"is {part[:60]!r} one exam or several? Put each on its own line")
            names += pieces if all(known) and fold(part) not in recorded else [part]
    return names
