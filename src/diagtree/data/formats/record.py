"""What the public formats have in common."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from diagtree.data.case import Draft, lettered
from diagtree.data.config import Reading
from diagtree.data.tables.cells import structure
from diagtree.data.tables.header import Unreadable
from diagtree.utils.text import squeeze


@dataclass(frozen=True, eq=False)
class Source:
    """The set that a record is read from."""

    name: str
    folder: Path
    reading: Reading


def _from_cell(value: Any) -> Any:
    return held if isinstance(value, str) and (held := structure(value)) is not None else value


def _by_key(options: Any) -> Any:
    """From a list of texts, or of objects that each hold a key and then a text."""
    if isinstance(options := _from_cell(options), list):
        keyed = all(isinstance(one, dict) and len(one) == 2 for one in options)
        options = dict(map(_key_and_text, options)) if keyed else lettered(options)
    if isinstance(options, dict):
        return {key: text for key, text in options.items() if text not in (None, "")}
    return options


def _key_and_text(option: dict[str, Any]) -> tuple[str, Any]:
    key, text = sorted(option, key=lambda name: squeeze(name) not in ("key", "letter", "label"))
    return str(option[key]), option[text]


InCell = BeforeValidator(_from_cell)
"""For a list or an object, which a CSV file holds as text."""
Options = Annotated[dict[str, str], BeforeValidator(_by_key)]


def spelt_as(names: Collection[str], record: dict[str, Any]) -> dict[str, Any]:
    """With these names for its keys, whatever their letter case and spacing."""
    return dict(zip(_spellings(tuple(names), tuple(record)), record.values(), strict=True))


@lru_cache(maxsize=256)
def _spellings(names: tuple[str, ...], keys: tuple[str, ...]) -> list[str]:
    absent = {squeeze(name): name for name in names if name not in keys}
    spelt = [key if key.startswith("_") else absent.get(squeeze(key), key) for key in keys]
    for name in absent.values():
        if spelt.count(name) > 1:
            raise ValueError(f"the key {name!r} is given twice")
    return spelt


class Part(BaseModel):
    """An object in a public record. Its keys may be in any letter case and spacing."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, record: Any) -> Any:
        if not isinstance(record, dict):
            return record
        record = spelt_as(cls.model_fields, record)
        for name in cls.model_fields:
            if isinstance(cell := record.get(name), Unreadable):
                raise ValueError(f"{name}: {cell}")
        return {key: value for key, value in record.items() if value is not None}


class PublicRecord(Part):
    """A record as a public set's authors ship it."""

    title: ClassVar[str]
    marks: ClassVar[tuple[str, ...]]
    """Any one of these keys shows that a record is of this format."""
    index_field: ClassVar[str] = "answer"
    usual_index_from: ClassVar[int | None] = None
    beside: ClassVar[tuple[str, ...]] = ()
    """The files that are read from the same folder as the records."""
    may_repeat_ids: ClassVar[bool] = True
    """False spares a large set, whose ids are its records' places, from holding them all."""

    @classmethod
    def recognises(cls, keys: Collection[str]) -> bool:
        """The keys are squeezed."""
        return any(squeeze(mark) in keys for mark in cls.marks)

    @classmethod
    def has_all_it_needs(cls, keys: Collection[str]) -> bool:
        needed = (name for name, field in cls.model_fields.items() if field.is_required())
        return all(squeeze(name) in keys for name in needed)

    @classmethod
    def titles_for(cls, cells: Sequence[str]) -> Sequence[str]:
        """The titles of a table that is shipped with no header, if this is its first row."""
        return ()

    @abstractmethod
    def draft(self, source: Source, place: int | str) -> Draft:
        """`place` is the record's key, or else its number from 0. May raise a ValueError."""

    def stated_answer(self) -> str | None:
        """The right option's text, if the record gives it besides the key."""
        return None

    def answers_by_index(self) -> bool:
        """Whether a number as the answer is surely an index, and not an option's text."""
        return False

    def unread(self) -> list[str]:
        """Keys that the authors' files do not have, and that might hold a part of the case."""
        return []


class Question(PublicRecord):
    """An examination question, whose one text holds both the vignette and what is asked."""

    model_config = ConfigDict(extra="allow")

    unused: ClassVar[tuple[str, ...]] = ()
    """The other keys of the authors' files."""

    question: str

    def unread(self) -> list[str]:
        known = set(map(squeeze, self.unused))
        return [key for key in self.model_extra or () if squeeze(key) not in known]
