"""Public formats with options, and facts to ask about: mediQ, ATPO, Dxy and MZ-10."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict

from diagtree.data.case import MAX_ITEMS, Draft, Identifier, lettered
from diagtree.data.formats.record import InCell, Options, Part, PublicRecord, Source
from diagtree.utils.errors import InputError
from diagtree.utils.settings import Text
from diagtree.utils.text import fold

_BULLET = re.compile(r"^\s*(?:\d+\.\s+|-(?!\d)\s*)")
SYMPTOMS_PREFIX = "symptoms-"
STATEMENTS = {"1": "I have {}.", "0": "I do not have {}.", "2": "I am not sure that I have {}."}
NEUTRAL_OPENING = "I have come to see the doctor."
QUESTION = "What is the diagnosis?"

Finding = Annotated[Literal["0", "1", "2"], BeforeValidator(lambda code: str(code).strip())]


class MediqRecord(PublicRecord):
    title = "mediQ"
    marks = ("answer_idx",)

    id: int | str
    question: str
    context: Annotated[list[str], InCell]
    options: Options
    answer: str
    answer_idx: str
    facts: Annotated[list[str], InCell]

    def stated_answer(self) -> str:
        return self.answer

    def draft(self, source: Source, place: int | str) -> Draft:
        return Draft(
            id=f"mediq-{source.name}-{self.id}",
            opening=self.context[0] if self.context else "",
            question=self.question,
            options=self.options,
            answer=self.answer_idx,
            facts=_without_bullets(self.facts),
        )


class _Message(Part):
    role: str
    content: str


class _GroundTruth(Part):
    answer: str
    answer_info: str | None = None


class _ExtraInfo(Part):
    atomic_facts: list[str]


class AtpoRecord(PublicRecord):
    title = "ATPO"
    marks = ("extra_info",)

    prompt: list[_Message]
    ground_truth: _GroundTruth
    extra_info: _ExtraInfo
    data_source: str | None = None
    index: int | str | None = None

    def draft(self, source: Source, place: int | str) -> Draft:
        message = next((turn.content for turn in self.prompt if turn.role == "user"), "")
        opening, _, rest = message.partition("\nProblem: ")
        question, marker, listed = rest.rpartition("\nOptions: ")
        if not marker:
            raise ValueError("the user message lacks 'Problem:' or 'Options:'")
        try:
            options = ast.literal_eval(listed.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise ValueError("what follows 'Options:' is not a dictionary") from None
        index = place if self.index is None else self.index
        return Draft(
            id=f"atpo-{self.data_source or source.name}-{index}",
            opening=opening,
            question=question,
            options=options,
            answer=self.ground_truth.answer,
            facts=_without_bullets(self.extra_info.atomic_facts),
        )

    def stated_answer(self) -> str | None:
        return self.ground_truth.answer_info


def _without_bullets(facts: list[str]) -> tuple[str, ...]:
    return tuple(_BULLET.sub("", fact) for fact in facts)


class SymptomsRecord(PublicRecord):
    """Dxy's and MZ-10's: volunteered symptoms, hidden symptoms and a diagnosis."""

    model_config = ConfigDict(str_strip_whitespace=True)

    title = "Dxy"
    marks = ("exp_sxs", "imp_sxs")

    pid: Identifier | None = None
    exp_sxs: dict[Text, Finding]
    imp_sxs: dict[Text, Finding]
    label: Text

    def draft(self, source: Source, place: int | str) -> Draft:
        """Still without options: they depend on the other records."""
        return Draft(
            id=f"{SYMPTOMS_PREFIX}{source.name}-{self.pid or place}",
            opening="\n".join(_stated(self.exp_sxs)) or NEUTRAL_OPENING,
            question=QUESTION,
            answer=self.label,
            facts=_stated(self.imp_sxs),
        )


def _stated(findings: dict[str, Finding]) -> tuple[str, ...]:
    return tuple(STATEMENTS[findings[name]].format(name) for name in sorted(findings))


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
