"""Public formats with options, and facts to ask about: mediQ, ATPO, Dxy and MZ-10."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from pydantic import AliasPath, BaseModel, BeforeValidator, ConfigDict, Field

from diagtree.data.case import MAX_ITEMS, Draft, Identifier, lettered
from diagtree.utils.errors import InputError
from diagtree.utils.settings import Text
from diagtree.utils.text import fold

_BULLET = re.compile(r"^\s*(?:\d+\.\s+|-(?!\d)\s*)")
SYMPTOMS_PREFIX = "symptoms-"
_STATEMENTS = {"1": "I have {}.", "0": "I do not have {}.", "2": "I am not sure that I have {}."}

Finding = Annotated[Literal["0", "1", "2"], BeforeValidator(lambda code: str(code).strip())]


class MediqRecord(BaseModel):
    id: int | str
    question: str
    context: list[str]
    options: dict[str, str]
    answer: str
    answer_idx: str
    facts: list[str]

    def draft(self, set_name: str, place: int | str) -> Draft:
        return Draft(
            id=f"mediq-{set_name}-{self.id}",
            opening=self.context[0] if self.context else "",
            question=self.question,
            options=self.options,
            answer=self.answer_idx,
            facts=_without_bullets(self.facts),
        )


class AtpoRecord(BaseModel):
    class Message(BaseModel):
        role: str
        content: str

    prompt: list[Message]
    answer_idx: str = Field(validation_alias=AliasPath("ground_truth", "answer"))
    answer: str | None = Field(None, validation_alias=AliasPath("ground_truth", "answer_info"))
    facts: list[str] = Field(validation_alias=AliasPath("extra_info", "atomic_facts"))
    data_source: str | None = None
    index: int | str | None = None

    def draft(self, set_name: str, place: int | str) -> Draft:
        message = next((turn.content for turn in self.prompt if turn.role == "user"), "")
        opening, _, rest = message.partition("\nProblem: ")
        question, marker, listed = rest.rpartition("\nOptions: ")
        if not marker:
            raise ValueError("the user message lacks 'Problem:' or 'Options:'")
        try:
            options = ast.literal_eval(listed.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise ValueError("what follows 'Options:' is not a dictionary") from None
        return Draft(
            id=f"atpo-{self.data_source or set_name}-{place if self.index is None else self.index}",
            opening=opening,
            question=question,
            options=options,
            answer=self.answer_idx,
            facts=_without_bullets(self.facts),
        )


def _without_bullets(facts: list[str]) -> tuple[str, ...]:
    return tuple(_BULLET.sub("", fact) for fact in facts)


class SymptomsRecord(BaseModel):
    """Dxy's and MZ-10's: volunteered symptoms, hidden symptoms and a diagnosis."""

    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    pid: Identifier | None = None
    exp_sxs: dict[Text, Finding]
    imp_sxs: dict[Text, Finding]
    label: Text

    def draft(self, set_name: str, place: int | str) -> Draft:
        """Still without options: they depend on the other records."""
        return Draft(
            id=f"{SYMPTOMS_PREFIX}{set_name}-{self.pid or place}",
            opening="\n".join(_stated(self.exp_sxs)) or "I have come to see the doctor.",
            question="What is the diagnosis?",
            answer=self.label,
            facts=_stated(self.imp_sxs),
        )


def _stated(findings: dict[str, Finding]) -> tuple[str, ...]:
    return tuple(_STATEMENTS[findings[name]].format(name) for name in sorted(findings))


class Diagnoses:
    """Gives cases of the symptom format the same options: every diagnosis among those added."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def add(self, draft: Draft) -> None:
        if _can_be_offered(draft):
            self._names.update([draft.truth, *draft.options.values()])
            if len(self._names) > MAX_ITEMS and len(set(map(fold, self._names))) > MAX_ITEMS:
                limit = f"the limit of {MAX_ITEMS:,} options"
                raise InputError(f"{draft.where()}: the labels so far are past {limit}")

    def offer(self, drafts: Iterable[Draft]) -> Iterator[Draft]:
        options = lettered({fold(name): name for name in sorted(self._names)}.values())
        keys = {fold(name): key for key, name in options.items()}
        for draft in drafts:
            if _can_be_offered(draft):
                answer = keys[fold(draft.truth)]
                draft = draft.model_copy(update={"options": options, "answer": answer})
            yield draft


def _can_be_offered(draft: Draft) -> bool:
    """A case saved in our format keeps its id, and may have been edited. Validation reports it."""
    answered = draft.answer in draft.options if draft.options else bool(draft.answer)
    return answered and draft.id.startswith(SYMPTOMS_PREFIX)
