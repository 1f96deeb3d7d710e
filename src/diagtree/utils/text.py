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
LIST_ITEM = re.compile(r"\A(?:[-\u2022]|\d+[.)])\s+")
_SENTENCE_END = re.compile(r"(?<=[^\sA-Z][.!?])\s+(?![a-z])|(?<=[\u3002\uff01\uff1f])|\n")
_QUOTES = (("\u2018", "'"), ("\u2019", "'"), ("\u201c", '"'), ("\u201d", '"'))
_BULLET = re.compile(r"(?:(?P<dash>[-\u2013])|\*|(?P<number>\d{1,3})[.)])\s+|[\u2022\u00b7]\s*")
_MARKUP = re.compile(r"```\w*(?=[ \t]*$)|[*`]|(?<![^\W_])_+|(?<!_)_+(?![^\W_])", re.MULTILINE)
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")

_TAG = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|scratchpad)"
# What opens a model's thinking, and what closes it.
_THINKING_MARKS = [
    (f"<{_TAG}>", f"</{_TAG}>"),  # Qwen, DeepSeek, Gemini and most others
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("<unused94>", "<unused95>"),  # MedGemma
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),  # Kimi
    (r"<\|(?:begin_of_thought|start_thinking)\|>", r"<\|(?:end_of_thought|end_thinking)\|>"),
    # gpt-oss, and then the same without its special tokens.
    (r"<\|channel\|>(?:analysis|commentary)", r"<\|channel\|>final[^\n]{0,40}?<\|message\|>"),
    (r"(?-i:\Aanalysis(?=[A-Z]))", "(?-i:assistantfinal)"),
    (r"\A\s*## Thinking\n", "## Final Response\n"),  # HuatuoGPT-o1
    (r"\A\s*Here is my thought process:", "Here is my response:"),  # Granite
]
_THINKING = re.compile(
    "|".join(rf"{start}.*?(?:{end}|\Z)" for start, end in _THINKING_MARKS), re.DOTALL | re.I
)
_THINKING_END = re.compile("|".join(end for _, end in _THINKING_MARKS), re.IGNORECASE)
_FRAMING = re.compile(
    r"<\|start\|>assistant|<\|(?:return|end|(?:begin|end)_of_solution|(?:start|end)_response)\|>",
    re.IGNORECASE,
)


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
    return _FRAMING.sub("", _THINKING_END.split(_THINKING.sub("", text))[-1]).strip()


def without_markup(text: str) -> str:
    return _MARKUP.sub("", text)
