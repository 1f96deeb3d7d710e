"""Answers that are numbers. Only the whole set can tell whether they count options, and how."""

from collections import Counter
from string import ascii_uppercase
from typing import Any, NamedTuple

from diagtree.data.case import Draft
from diagtree.data.config import setting_or_flag
from diagtree.data.formats.record import spelt_as
from diagtree.utils.errors import InputError
from diagtree.utils.text import fold

_SETTING = setting_or_flag("index_from", "--index-from")
_OUTNUMBERED = 10
"""A stray index is an irregular record if this many times as many speak for the other count."""


class Numbering(NamedTuple):
    """What a record's format says of its answer."""

    field: str = "answer"
    is_index: bool = False
    usual_first: int | None = None
    unlike_options: bool = False


def is_numbered(draft: Draft) -> bool:
    answer, options = draft.answer, draft.options
    if not (answer.isdecimal() and len(answer) < 5):
        return False
    return bool(options) and not any(key.isdecimal() for key in options)


def is_unlike_options(draft: Draft, record: dict[str, Any]) -> bool:
    """Whether the record has the number 2 as its answer, and the text "2" as an option."""
    if not is_numbered(draft):
        return False
    record = spelt_as(["answer", "options", "choices"], record)
    options = record.get("options") or record.get("choices")
    texts = list(options.values()) if isinstance(options, dict) else options
    return type(record.get("answer")) is int and isinstance(texts, list) and draft.answer in texts


def _keys_with_its_text(draft: Draft) -> list[str]:
    return [key for key, text in draft.options.items() if fold(text) == fold(draft.answer)]


def _places(draft: Draft) -> list[str]:
    """The keys in order. A blank option, which was dropped, still has its place."""
    keys = list(draft.options)
    if all(len(key) == 1 and key in ascii_uppercase for key in keys):
        return list(ascii_uppercase[: ascii_uppercase.index(keys[-1]) + 1])
    return keys


class Indexes:
    """Is shown every record of a set, and then settles the numbered ones."""

    def __init__(self, name: str, first: int | None) -> None:
        self._name, self._given = name, first
        self._all_numbered = True
        self._is_a_text: Counter[bool] = Counter()
        self._votes: Counter[int] = Counter()
        """An index of 0 speaks for counting from 0, and one past the last place for 1."""

    def add(self, draft: Draft) -> None:
        if not is_numbered(draft):
            self._all_numbered &= not (draft.options and draft.answer)
            return
        self._is_a_text[bool(_keys_with_its_text(draft))] += 1
        if (index := int(draft.answer)) in (0, len(_places(draft))):
            self._votes[min(index, 1)] += 1

    def settled(self, draft: Draft, numbering: Numbering) -> Draft:
        """With a key as its answer, unless the number names no option."""
        if not is_numbered(draft):
            return draft
        index, places = int(draft.answer), _places(draft)
        if not (numbering.is_index or self._are_indexes()):
            if numbering.unlike_options and index <= len(places):
                raise InputError(
                    f"{draft.where()}: the answer {index} is ambiguous: it may be an option's text "
                    "or an index. Write the text in quotes or, if every answer is an index, set "
                    f"{_SETTING} to 0 or 1"
                )
            keys = _keys_with_its_text(draft)
        elif index <= len(places):
            keys = [key for n, key in enumerate(places, self._first(numbering)) if n == index]
        else:
            keys = []
        found = len(keys) == 1 and keys[0] in draft.options
        return draft.model_copy(update={"answer": keys[0]}) if found else draft

    def _are_indexes(self) -> bool:
        mostly = self._is_a_text[False] > self._is_a_text[True]
        return self._all_numbered and (mostly or self._given is not None)

    def _first(self, numbering: Numbering) -> int:
        if self._given is not None:
            return self._given
        if (usual := numbering.usual_first) is not None:
            if self._votes[usual] or not self._votes:
                return usual
        else:
            for first in (0, 1):
                if self._votes[first] > _OUTNUMBERED * self._votes[1 - first]:
                    return first
        raise InputError(
            f"{self._name}: {numbering.field} is ambiguous: the records do not show whether it "
            f"counts the options from 0 or from 1. Set {_SETTING} to say which"
        )
