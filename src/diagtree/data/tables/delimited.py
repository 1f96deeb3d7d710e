"""The rows of a CSV or TSV file."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from diagtree.data.case import MAX_RECORD_CHARACTERS
from diagtree.data.tables.header import (
    ROWS_SEARCHED,
    HeaderFinder,
    Row,
    Table,
    find_table,
    no_header,
)
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_lines

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)


def delimited_table(path: Path, name: str, header_of: HeaderFinder) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    lines = read_lines(path, MAX_RECORD_CHARACTERS)
    head = list(islice(lines, ROWS_SEARCHED))
    declared = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
    if declared and declared[1] not in ' "':
        separator, head = declared[1], head[1:]
    else:
        separator = max(_SEPARATORS, key=lambda one: _fit(head, one, header_of))
    if table := find_table(name, _rows(name, chain(head, lines), separator), header_of):
        return table
    others = (row for one in _SEPARATORS if one != separator for row in _glance(head, one))
    raise no_header(name, list(_glance(head, separator)), others)


def _fit(head: list[str], separator: str, header_of: HeaderFinder) -> tuple[int, int]:
    """The right separator gives a header. Frequency decides only how a failure is worded."""
    header = next(filter(None, map(header_of, _glance(head, separator))), None)
    return len(header.columns) if header else 0, sum(line.count(separator) for line in head[:1])


def _glance(head: list[str], separator: str) -> Iterator[Row]:
    """The first lines may end inside a cell."""
    with suppress(InputError):
        yield from _rows("", head, separator, strict=False)


def _rows(name: str, lines: Iterable[str], separator: str, *, strict: bool = True) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, start=1):
            if filled := {place: cell for place, cell in enumerate(cells) if cell.strip()}:
                yield Row(number, filled, len(cells))
    except csv.Error as error:
        raise InputError(f"{name}, row {number + 1}: {_cause(error)}") from None


def _cause(error: csv.Error) -> str:
    if "end of data" in str(error):
        return "a quote is never closed"
    if "field limit" in str(error):
        limit = f"the limit of {MAX_RECORD_CHARACTERS:,} characters"
        return f"a quote is not closed, or a cell is past {limit}"
    return 'a quote is not closed, or text follows one (inside quotes, write a quote as "")'
