"""MedQA: licensing examination questions, with the answer as a letter and as text."""

from collections.abc import Collection

from diagtree.data.case import Draft, Identifier
from diagtree.data.formats.record import Options, Question, Source


class MedQaRecord(Question):
    title = "MedQA"
    marks = ("answer_idx", "meta_info")
    unused = ("meta_info", "metamap_phrases")

    options: Options
    answer_idx: Identifier
    answer: str | None = None
    id: Identifier | None = None

    @classmethod
    def recognises(cls, keys: Collection[str]) -> bool:
        """mediQ's records are these, with the vignette made into a context and facts."""
        return super().recognises(keys) and "context" not in keys and "facts" not in keys

    def draft(self, source: Source, place: int | str) -> Draft:
        return Draft(
            id=f"medqa-{source.name}-{self.id or place}",
            opening=self.question,
            options=self.options,
            answer=(self.answer_idx.isdecimal() and self.answer) or self.answer_idx,
        )

    def stated_answer(self) -> str | None:
        return None if self.answer == self.answer_idx else self.answer

    def answers_by_index(self) -> bool:
        return not self.answer
