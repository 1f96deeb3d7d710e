"""What a CSV file and a sheet have in common."""

from typing import NamedTuple


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it."""
    cells: dict[int, str]
    """Those that are not blank, by their place from 0."""
    width: int = 0
    """In a CSV file, how many cells it has, with the blank ones."""


class Number(str):
    """A cell that the workbook stores as a number, so that a point in it is a decimal point."""


class Merged(str):
    """A cell that is merged with the one above, and has its text."""


class Unreadable(str):
    """A cell that does not hold what was typed into it. The text says why."""


def column_letters(place: int) -> str:
    rest, last = divmod(place, 26)
    return (column_letters(rest - 1) if rest else "") + chr(ord("A") + last)
