"""Which option an answer means, however it was typed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, product
from string import ascii_uppercase
from typing import TypeVar

from diagtree.text import fold

Item = TypeVar("Item")

_KEYED = re.compile(r"(?:option |choice )?\(?(\w+)(?:\)|[.:]| -|$) ?(.*)")


def option_keys() -> Iterator[str]:
    """A to Z, then AA and so on."""
    return ("".join(key) for size in count(1) for key in product(ascii_uppercase, repeat=size))


def lettered(options: Iterable[Item]) -> dict[str, Item]:
    return dict(zip(option_keys(), options, strict=False))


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
