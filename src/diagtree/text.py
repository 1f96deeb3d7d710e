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
_QUOTES = (("\u2018", "'"), ("\u2019", "'"), ("\u201c", '"'), ("\u201d", '"'))
_BULLET = re.compile(r"\A(?:[-*\u2013]\s+|[\u2022\u00b7]\s*|\d{1,3}[.)]\s+)")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def fold_once(text: str) -> str:
    """`fold` for a text that will not come again, and would only churn its cache."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    if not plain.isascii():
        for curly, straight in _QUOTES:
            plain = plain.replace(curly, straight)
    if "  " in plain or not plain.isprintable():  # no other white space is printable
        plain = " ".join(plain.split())
    return plain.lstrip(" ").rstrip(".。 ")


@lru_cache(maxsize=65536)
def fold(text: str) -> str:
    """Text without its letter case, spacing or final full stop. Signs stay: CD4+ is not CD4-."""
    return fold_once(text)


def squeeze(name: str) -> str:
    """Equal for `key_exams`, `Key exams:` and `KeyExams`."""
    return _NOT_ALPHANUMERIC.sub("", fold(name))


def without_bullet(line: str) -> str:
    """The number in `3.5 kg` and the sign in `-2` are no bullets."""
    line = line.strip()
    return line if line[:1].isalpha() else _BULLET.sub("", line)


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def common_start(sequences: Iterable[Sequence[Item]]) -> list[Item]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
