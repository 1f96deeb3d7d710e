"""MMLU: its authors' CSV files, which have no header, and the hub's copy, which has `choices`."""

from collections.abc import Collection, Sequence
from typing import ClassVar

from diagtree.data.case import Draft, Identifier
from diagtree.data.formats.record import Options, Question, Source
from diagtree.utils.text import squeeze

_COLUMNS = ("question", "a", "b", "c", "d", "answer")


class MmluRecord(Question):
    title = "MMLU"
    marks = ()
    usual_index_from: ClassVar[int | None] = 0

    choices: Options
    answer: Identifier
    subject: str
    id: Identifier | None = None

    @classmethod
    def recognises(cls, keys: Collection[str]) -> bool:
        return all(key in keys for key in ("question", "choices", "subject"))

    def draft(self, source: Source, place: int | str) -> Draft:
        return Draft(
            id=f"mmlu-{source.name}-{self.id or place}",
            opening=self.question,
            options=self.choices,
            answer=self.answer,
        )

    def answers_by_index(self) -> bool:
        return True


class MmluLikeRecord(MmluRecord):
    """Other sets have the same keys but for the subject, and may count from 1."""

    usual_index_from = None

    subject: str = ""

    @classmethod
    def recognises(cls, keys: Collection[str]) -> bool:
        return {"question", "choices"} <= set(keys) <= {"question", "choices", "answer", "id"}

    def answers_by_index(self) -> bool:
        return False


class MmluRow(Question):
    title = "MMLU"
    marks = ()
    unused = ("subject", "id", "Unnamed: 0")

    a: str
    b: str
    c: str
    d: str
    answer: Identifier

    @classmethod
    def recognises(cls, keys: Collection[str]) -> bool:
        return set(keys) - set(map(squeeze, cls.unused)) == set(_COLUMNS)

    @classmethod
    def titles_for(cls, cells: Sequence[str]) -> Sequence[str]:
        fits = len(cells) == len(_COLUMNS) and cells[-1].strip().upper() in ("A", "B", "C", "D")
        return _COLUMNS if fits else ()

    def draft(self, source: Source, place: int | str) -> Draft:
        return Draft(
            id=f"mmlu-{source.name}-{place}",
            opening=self.question,
            options={"A": self.a, "B": self.b, "C": self.c, "D": self.d},
            answer=self.answer,
        )
