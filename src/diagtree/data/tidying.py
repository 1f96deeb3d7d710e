"""A record without the traces of the program that saved it, and within the limits on its size."""

import re
import unicodedata
from functools import lru_cache
from math import isinf, isnan
from typing import Any

from diagtree.data.case import MAX_ITEMS, MAX_NAME_CHARACTERS, MAX_NESTING, MAX_RECORD_CHARACTERS

_REPLACED = (
    *((end, "\n") for end in ("\r\n", "\r")),
    *((no_break_space, " ") for no_break_space in "\u00a0\u202f"),
    *((invisible, "") for invisible in "\0\u200b\ufeff"),
)
_MARK = r"[^\w\s\0-\x7f]"
_HEAP_OF_MARKS = re.compile(rf"(?<!{_MARK}){_MARK}{{{MAX_ITEMS + 1}}}")
TOO_LONG = f"it is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters"


def tidy_text(text: str) -> str:
    if text.isascii() and "\r" not in text and "\0" not in text:
        return text
    for old, new in _REPLACED:
        text = text.replace(old, new)
    # Composing accents takes time in the square of their number.
    if len(text) > MAX_NAME_CHARACTERS and _HEAP_OF_MARKS.search(text):
        raise ValueError(f"it has more than the limit of {MAX_ITEMS:,} accents or symbols in a row")
    return unicodedata.normalize("NFC", text)


def tidy_json(record: Any) -> Any:
    """Raises a ValueError past a limit. NaN, which pandas writes for a gap, becomes null.

    A key counts towards the size for each value under it, as some formats repeat it for each.
    """
    size = 0

    def tidy(value: Any, depth: int, keys_size: int) -> Any:
        nonlocal size
        if (kind := type(value)) is str:
            size += keys_size + len(value)
            return tidy_text(value)
        size += keys_size + 1
        if kind is float and isinf(value):
            raise ValueError("it holds an infinite number")
        if kind is not dict and kind is not list:
            return None if kind is float and isnan(value) else value
        if depth > MAX_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if kind is list:
            return [tidy(item, depth + 1, keys_size) for item in value]
        tidied = {
            _tidy_key(k): tidy(item, depth + 1, keys_size + len(k)) for k, item in value.items()
        }
        if len(tidied) < len(value):
            raise ValueError("a key is given twice, in forms that look the same")
        return tidied

    tidied = tidy(record, 1, 0)
    if size > MAX_RECORD_CHARACTERS:
        raise ValueError(TOO_LONG)
    return tidied


@lru_cache(maxsize=1024)
def _tidy_key(key: str) -> str:
    if len(key) > MAX_NAME_CHARACTERS:
        raise ValueError(f"a key is longer than the limit of {MAX_NAME_CHARACTERS:,} characters")
    return tidy_text(key).strip()
