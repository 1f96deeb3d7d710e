"""Which option an answer means, however it was typed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, product
from string import ascii_uppercase
from typing import Any, TypeVar

from diagtree.utils.text import fold

Item = TypeVar("Item")

_KEYED = re.compile(r"(?:option |choice )?\(?(\w+)(?:\)|[.:]| [-\u2013\u2014]|$) ?(.*)")
_LABELLED = re.compile(r"\(?(\w)[.):]\s+(\S.*)", re.DOTALL)


def option_keys() -> Iterator[str]:
    """A to Z, then AA and so on."""
    return ("".join(key) for size in count(1) for key in product(ascii_uppercase, repeat=size))


def lettered(options: Iterable[Item]) -> dict[str, Item]:
    return dict(zip(option_keys(), options, strict=False))


def without_own_keys(options: dict[str, Any]) -> dict[str, Any]:
    """For options that all repeat their key, as in `A. Angina`. `A. baumannii` does not."""
    bare = {}
    for key, text in options.items():
        found = isinstance(text, str) and text.startswith((key, "(")) and _LABELLED.fullmatch(text)
        if not found or found[1] != key or found[2][0].islower():
            return options
        bare[key] = found[2]
    return bare


def key_meant(answer: str, options: Mapping[str, str]) -> str:
    """The key of the option that `b`, `(B)`, `Reflux` or `B. Reflux` names, or else the answer.

    Raises a ValueError if it could name several.
    """
    typed = fold(answer)
    keyed = _KEYED.fullmatch(typed)
    meant = [
        key
        for key, text in options.items()
        if typed in (fold(key), fold(text))
        or (keyed and keyed[1] == fold(key) and keyed[2] in ("", fold(text)))
    ]
    if len(meant) > 1:
        raise ValueError(
            f"the answer {answer!r} could mean option {' or '.join(meant)}; give the key and "
            f"the text, as in '{meant[0]}. {options[meant[0]]}'"
        )
    return meant[0] if meant else answer
