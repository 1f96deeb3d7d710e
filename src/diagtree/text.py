"""When two pieces of text count as the same, and where a sentence ends."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import TypeVar

Item = TypeVar("Item")

# Chinese and Japanese are written without spaces, so each character stands for a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_SENTENCE_END = re.compile(r"(?<=[^\sA-Z][.!?])\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])|\n")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


@lru_cache(maxsize=65536)
def fold(text: str) -> str:
    """Text without its letter case, spacing or final full stop. Signs stay: CD4+ is not CD4-."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_QUOTES)
    return " ".join(plain.split()).rstrip(".。 ")


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def common_start(sequences: Iterable[Sequence[Item]]) -> list[Item]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
