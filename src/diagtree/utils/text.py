"""When two pieces of text count as the same, and where a sentence ends."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import TypeVar

Item = TypeVar("Item")

# Chinese and Japanese are written without spaces, so each character stands for a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_SENTENCE_END = re.compile(r"(?<=[^\sA-Z][.!?])\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])|\n")
_QUOTES = (("\u2018", "'"), ("\u2019", "'"), ("\u201c", '"'), ("\u201d", '"'))
_BULLET = re.compile(r"(?:(?P<dash>[-\u2013])|\*|(?P<number>\d{1,3})[.)])\s+|[\u2022\u00b7]\s*")
_THINKING = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_OPENED_IN_PROMPT = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL | re.IGNORECASE)
_MARKUP = re.compile(r"```\w*(?=[ \t]*$)|[*`]|(?<![^\W_])_+|(?<!_)_+(?![^\W_])", re.MULTILINE)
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


def without_bullets(lines: Iterable[str]) -> list[str]:
    """Numbers are bullets only if they count from 1, and a dash only if no line has a plus."""
    bare = [line.strip() for line in lines]
    marks = [None if line[:1].isalpha() else _BULLET.match(line) for line in bare]
    if not any(marks):
        return bare
    numbers = [int(mark["number"]) for mark in marks if mark and mark["number"]]
    counted = numbers[:1] == [1] and all(now in (1, last + 1) for last, now in pairwise(numbers))
    signed = any(line.startswith("+ ") for line in bare)
    return [
        line[mark.end() :]
        if mark and (counted if mark["number"] else not (signed and mark["dash"]))
        else line
        for line, mark in zip(bare, marks, strict=True)
    ]


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def common_start(sequences: Iterable[Sequence[Item]]) -> list[Item]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]


def without_thinking(text: str) -> str:
    """Drops thinking blocks, one that never closes and one that the prompt opened included."""
    return _OPENED_IN_PROMPT.sub("", _THINKING.sub("", text)).strip()


def without_markup(text: str) -> str:
    return _MARKUP.sub("", text)
