"""A record without the traces of the program that saved it, and within the limits on its size."""

import re
import unicodedata
from math import isinf, isnan
from typing import Any

from diagtree.cases.limits import MAX_NAME_CHARACTERS, MAX_NESTING, MAX_RECORD_CHARACTERS

_INVISIBLE = re.compile("[\0\u200b\ufeff]")
_NO_BREAK_SPACE = re.compile("[\u00a0\u202f]")
_CARRIAGE_RETURN = re.compile("\r\n?")


def tidy_text(text: str) -> str:
    if not text.isprintable():
        text = _CARRIAGE_RETURN.sub("\n", _NO_BREAK_SPACE.sub(" ", _INVISIBLE.sub("", text)))
    return unicodedata.normalize("NFC", text)


def tidy_record(record: dict[str, Any]) -> dict[str, Any]:
    """Raises a ValueError past a limit. NaN, which pandas writes for a gap, becomes null.

    A key counts towards the size for each value under it, as some formats repeat it for each.
    """
    size = 0

    def tidy(value: Any, depth: int, keys_size: int) -> Any:
        nonlocal size
        size += keys_size + (len(value) if isinstance(value, str) else 1)
        if size > MAX_RECORD_CHARACTERS:
            raise ValueError(f"it is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters")
        if isinstance(value, str):
            return tidy_text(value)
        if isinstance(value, float) and isinf(value):
            raise ValueError("it holds an infinite number")
        if not isinstance(value, dict | list):
            return None if isinstance(value, float) and isnan(value) else value
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if isinstance(value, list):
            return [tidy(item, depth + 1, keys_size) for item in value]
        tidied = {}
        for key, item in value.items():
            if len(key) > MAX_NAME_CHARACTERS:
                raise ValueError(f"a key is past the limit of {MAX_NAME_CHARACTERS:,} characters")
            if (name := tidy_text(key).strip()) in tidied:
                raise ValueError(f"the key {key!r} is given twice")
            tidied[name] = tidy(item, depth + 1, keys_size + len(key))
        return tidied

    tidied: dict[str, Any] = tidy(record, 1, 0)
    return tidied
