"""What is typed into one cell: a number, or a list. Each function may raise a ValueError."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Callable
from string import ascii_uppercase
from typing import Any

from diagtree.data.case import lettered
from diagtree.data.tidying import tidy_json
from diagtree.utils.files import parse_json
from diagtree.utils.text import without_bullets

_STRUCTURE = re.compile(r"""\[\s*(?:["'{]|\]$)|\{\s*(?:["']|\d+:|\}$)|\(['{].*\)$""")
_PYTHON_STRING = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?|['"].*""", re.S
)
_KEYED = re.compile(r"\(?([A-Za-z])(?:[.):]| [-\u2013\u2014])\s*(\S.*)")
_LABELLED = re.compile(r"\(?(\w)[.):]\s+(\S.*)", re.DOTALL)
_COLON = re.compile(r"[:\uff1a](?!(?<=\d:)\d)")
_SEVERAL = re.compile(r"[^:]++:[^:;]++;[^:]++:(?!(?<=\d:)\d)")
_CURRENCY = "$\u20ac\u00a3\u00a5\u20b9\u20bd "
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_PLAIN = re.compile(r"\d+(?:[.,]\d+)?(?:[eE][-+]?\d{1,2})?")
_GROUPED = re.compile(r"\d{1,3}([.,' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


class Number(str):
    """A cell that the workbook stores as a number, so that a point in it is a decimal point."""


class Merged(str):
    """A cell that is merged with the one above, and has its text."""


def number(text: str) -> int | float:
    """With a decimal point or comma, any marks between thousands, and any currency sign."""
    if text.isdecimal() and len(text) < 16:
        return int(text)
    digits = unicodedata.normalize("NFKC", text).strip(_CURRENCY)
    if _AMBIGUOUS.fullmatch(digits) and not isinstance(text, Number):
        whole, decimal = re.sub("[.,]", "", digits), digits.replace(",", ".")
        plain = decimal.rstrip("0").rstrip(".") if decimal.endswith("0") else f"{decimal}0"
        raise ValueError(f"{digits!r} is ambiguous; write {whole} or {plain}")
    if not _PLAIN.fullmatch(digits):
        if not (grouped := _GROUPED.fullmatch(digits)):
            raise ValueError(f"{text[:40]!r} is not a number of 0 or more")
        digits = digits.replace(grouped[1], "")
    value = float(digits.replace(",", "."))
    return int(value) if value.is_integer() else value


def structure(text: str) -> Any:
    """The list or object that the cell holds in JSON, or as pandas exports it. None for text."""
    return tidy_json(_parse(text)) if _STRUCTURE.match(text) else None


def _parse(text: str) -> Any:
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        cause = error.msg
    # NumPy prints no commas between strings, and Python would join them.
    separated = _PYTHON_STRING.sub(lambda found: f"{found[1]}," if found[2] else found[0], text)
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_json(json.dumps(ast.literal_eval(separated)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"it begins like JSON, but is not: {cause}") from None


def items(text: str, read_line: Callable[[str], Any] = str) -> list[Any]:
    """One to a line, less any bullets, unless the cell holds a list."""
    if (held := structure(text)) is None:
        return [read_line(line) for line in without_bullets(text.split("\n")) if line]
    return held if isinstance(held, list) else [held]


def options(text: str) -> Any:
    """Lines may begin with their letters, if all do: `E. coli` alone has none."""
    if (held := structure(text)) is not None:
        return lettered(held) if isinstance(held, list) else held
    lines = items(text)
    if len(lines) < 2:
        raise ValueError("expected one option on each line, or a column for each")
    if text.startswith(("1. ", "1) ")):
        return {str(number): line for number, line in enumerate(lines, start=1)}
    keyed = [found for line in lines if (found := _KEYED.fullmatch(line))]
    letters = "".join(found[1].upper() for found in keyed)
    if len(keyed) == len(lines) and ascii_uppercase.startswith(letters):
        return lettered(found[2] for found in keyed)
    if letters.startswith(("AB", "AC")):
        raise ValueError("expected lines that begin A, B, C and so on, or none that do")
    return lettered(lines)


def without_own_keys(options: dict[str, Any]) -> dict[str, Any]:
    """For options that all repeat their key, as in `A. Angina`. `A. baumannii` does not."""
    bare = {}
    for key, text in options.items():
        found = isinstance(text, str) and text.startswith((key, "(")) and _LABELLED.fullmatch(text)
        if not found or found[1] != key or found[2][0].islower():
            return options
        bare[key] = found[2]
    return bare


def exams(text: str) -> list[Any]:
    held = structure(text)
    if isinstance(held, dict) and "name" not in held:
        return [{"name": name, "result": result} for name, result in held.items()]
    return held if isinstance(held, list) else items(text, _exam)


def _exam(line: str) -> dict[str, Any]:
    """A colon with a space after it outranks that in `Albumin:creatinine ratio`."""
    parts = line.split("|")
    if ";" in parts[0] and _SEVERAL.match(parts[0]):
        raise ValueError(
            f"is {line[:60]!r} one exam or several? Put each on its own line, or write one as "
            "'name | result'"
        )
    if ": " in parts[0] and "\uff1a" not in parts[0]:
        parts[:1] = parts[0].split(": ", maxsplit=1)
    elif len(parts) < 3:
        parts[:1] = _COLON.split(parts[0], maxsplit=1)
    name, result, cost, *_ = *map(str.strip, parts), "", ""
    if not (name and result) or len(parts) > 3:
        raise ValueError(
            f"expected 'name: result' or 'name: result | cost', not {line[:60]!r}. A column that "
            "is one exam goes in a list, as in data.fields.exams=[CRP]"
        )
    return {"name": name, "result": result, "cost": number(cost) if cost else None}


def rubric(line: str) -> dict[str, Any]:
    criterion, bar, points = line.rpartition("|")
    if not bar:
        raise ValueError(f"expected 'criterion | points', not {line[:60]!r}")
    return {"criterion": criterion, "points": number(points)}


def names(text: str) -> list[Any]:
    """On lines, or between semicolons. A comma may be part of a name."""
    return items(text if structure(text) is not None else re.sub("[;|\uff1b]", "\n", text))


def treatment(line: str) -> dict[str, Any]:
    fields, parts = ("name", "effect", "outcome", "cost", "contraindication"), line.split("|")
    if not 2 <= len(parts) <= len(fields):
        raise ValueError(
            f"expected '{' | '.join(fields)}', of which the last three may be left out, not "
            f"{line[:60]!r}"
        )
    named = zip(fields, map(str.strip, parts), strict=False)
    given = {field: part for field, part in named if part not in ("", "-", "NA", "N/A", "n/a")}
    return given | ({"cost": number(given["cost"])} if "cost" in given else {})


def reference(text: str) -> Any:
    if (held := structure(text)) is None:
        raise ValueError("expected a list of orders in JSON")
    return held
