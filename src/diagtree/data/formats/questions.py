"""mediQ's and ATPO's formats: multiple-choice questions with atomic facts."""

import ast
import re

from pydantic import BaseModel

from diagtree.data.case import Draft
from diagtree.utils.errors import InputError

_BULLET = re.compile(r"^\s*(?:\d+\.\s+|-(?!\d)\s*)")


class MediqRecord(BaseModel):
    id: int | str
    question: str
    context: list[str]
    options: dict[str, str]
    answer: str
    answer_idx: str
    facts: list[str]

    def draft(self, set_name: str, origin: str) -> Draft:
        return Draft(
            id=f"mediq-{set_name}-{self.id}",
            opening=self.context[0] if self.context else "",
            question=self.question,
            options=self.options,
            answer=self.answer_idx,
            facts=_without_bullets(self.facts),
            read_from=origin,
        )


class AtpoRecord(BaseModel):
    class Message(BaseModel):
        role: str
        content: str

    class Truth(BaseModel):
        answer: str
        answer_info: str | None = None

    class Extra(BaseModel):
        atomic_facts: list[str]

    prompt: list[Message]
    ground_truth: Truth
    extra_info: Extra
    data_source: str | None = None
    index: int | str | None = None

    def draft(self, set_name: str, place: int | str, origin: str) -> Draft:
        message = next((turn.content for turn in self.prompt if turn.role == "user"), "")
        opening, _, rest = message.partition("\nProblem: ")
        question, marker, listed = rest.rpartition("\nOptions: ")
        if not marker:
            raise InputError(f"{origin}: the user message lacks 'Problem:' or 'Options:'")
        try:
            options = ast.literal_eval(listed.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise InputError(f"{origin}: what follows 'Options:' is not a dictionary") from None
        number = place if self.index is None else self.index
        return Draft(
            id=f"atpo-{self.data_source or set_name}-{number}",
            opening=opening,
            question=question,
            options=options,
            answer=self.ground_truth.answer,
            facts=_without_bullets(self.extra_info.atomic_facts),
            read_from=origin,
        )


def _without_bullets(facts: list[str]) -> tuple[str, ...]:
    return tuple(_BULLET.sub("", fact) for fact in facts)
