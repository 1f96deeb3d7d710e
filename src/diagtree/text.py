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
_SINGLE_QUOTE = re.compile("[\u2018\u2019]")
_DOUBLE_QUOTE = re.compile("[\u201c\u201d]")
_BULLET = re.compile(r"\A(?:[-*\u2013]\s+|[\u2022\u00b7]\s*|\d{1,3}[.)]\s+)")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


@lru_cache(maxsize=65536)
def fold(text: str) -> str:
    """Text without its letter case, spacing or final full stop. Signs stay: CD4+ is not CD4-."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    if not plain.isascii():
        plain = _DOUBLE_QUOTE.sub('"', _SINGLE_QUOTE.sub("'", plain))
    return " ".join(plain.split()).rstrip(".。 ")


def squeeze(name: str) -> str:
    """Equal for `key_exams`, `Key exams:` and `KeyExams`."""
    return _NOT_ALPHANUMERIC.sub("", fold(name))


def without_bullet(line: str) -> str:
    """The number in `3.5 kg` and the sign in `-2` are no bullets."""
    return _BULLET.sub("", line.strip())


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def common_start(sequences: Iterable[Sequence[Item]]) -> list[Item]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
