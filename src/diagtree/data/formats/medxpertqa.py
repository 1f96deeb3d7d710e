"""MedXpertQA: board examination questions, whose text repeats their options."""

import re
from collections.abc import Collection
from typing import Annotated

from pydantic import JsonValue

from diagtree.data.case import Draft, Identifier
from diagtree.data.formats.record import InCell, Options, Question, Source

_REPEATED_OPTIONS = re.compile(r"answer choices:\s*\(?A\b", re.IGNORECASE)


class MedXpertQaRecord(Question):
    title = "MedXpertQA"
    marks = ("medical_task", "body_system")
    unused = (*marks, "question_type")

    options: Options
    label: Annotated[str | tuple[str], InCell]
    images: Annotated[JsonValue, InCell] = None
    id: Identifier | None = None

    @classmethod
    def recognises(cls, keys: Collection[str]) -> bool:
        return super().recognises(keys) and "question" in keys

    def draft(self, source: Source, place: int | str) -> Draft:
        if self.images:
            raise ValueError("it cannot be answered without its images")
        return Draft(
            id=f"medxpertqa-{source.name}-{self.id or place}",
            opening=_REPEATED_OPTIONS.split(self.question)[0],
            options=self.options,
            answer="".join(self.label),
        )
