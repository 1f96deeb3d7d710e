"""Readers for our format, ATPO's and mediQ's. All three are JSON Lines."""

import ast
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from diagtree.cases.case import Case, Draft
from diagtree.errors import InputError, explain
from diagtree.files import read_jsonl
from diagtree.progress import notify
from diagtree.text import fold

_BULLET = re.compile(r"^\s*(?:\d+\.\s+|-(?!\d)\s*)")
_ATPO_PROMPT = re.compile(r"(.*?)\nProblem: (.*)\nOptions: (\{.*\})\s*", re.DOTALL)


@dataclass(frozen=True)
class SetAside:
    """A record of a public set that is left out, since its user cannot mend the source."""

    origin: str
    id: str
    reason: str


@dataclass
class Reading:
    drafts: list[Draft] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)


class _MediqRecord(BaseModel):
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


class _AtpoRecord(BaseModel):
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

    def draft(self, set_name: str, place: int, origin: str) -> Draft:
        message = next((turn.content for turn in self.prompt if turn.role == "user"), "")
        parts = _ATPO_PROMPT.fullmatch(message)
        if parts is None:
            raise InputError(f"{origin}: the user message lacks 'Problem:' or 'Options:'")
        try:
            options = ast.literal_eval(parts[3])
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise InputError(f"{origin}: what follows 'Options:' is not a dictionary") from None
        number = place if self.index is None else self.index
        return Draft(
            id=f"atpo-{self.data_source or set_name}-{number}",
            opening=parts[1],
            question=parts[2],
            options=options,
            answer=self.ground_truth.answer,
            facts=_without_bullets(self.extra_info.atomic_facts),
            read_from=origin,
        )


def _without_bullets(facts: list[str]) -> tuple[str, ...]:
    return tuple(_BULLET.sub("", fact) for fact in facts)


def _flaw(draft: Draft, stated_answer: str | None) -> str | None:
    """Why a record of a public set cannot be used, if it cannot."""
    if not draft.opening:
        return "it has no opening"
    if not draft.options_differ():
        return "an option is repeated"
    option = draft.options.get(draft.answer)
    if option and stated_answer and fold(option) != fold(stated_answer):
        return "the answer's text and letter disagree"
    return None


def _read_record(
    record: dict[str, Any], set_name: str, place: int, origin: str
) -> tuple[Draft, str | None]:
    if "opening" not in record and "extra_info" in record:
        atpo = _AtpoRecord.model_validate(record)
        draft = atpo.draft(set_name, place, origin)
        return draft, _flaw(draft, atpo.ground_truth.answer_info)
    if "opening" not in record and "answer_idx" in record:
        mediq = _MediqRecord.model_validate(record)
        draft = mediq.draft(set_name, origin)
        return draft, _flaw(draft, mediq.answer)
    return Draft.model_validate({**record, "read_from": origin}), None


def read_drafts(path: Path, shown_as: str | None = None) -> Reading:
    """Every record of a file, unchecked but for its types. Says what it sets aside."""
    reading = Reading()
    name = shown_as or str(path)
    for place, (line, record) in enumerate(read_jsonl(path)):
        origin = f"{name}:{line}"
        try:
            draft, flaw = _read_record(record, Path(name).stem, place, origin)
        except ValidationError as error:
            raise InputError(f"{origin}: {explain(error)}") from None
        if flaw:
            reading.set_aside.append(SetAside(origin, draft.id, flaw))
        else:
            reading.drafts.append(draft)
    for reason, count in Counter(item.reason for item in reading.set_aside).items():
        ids = [item.id for item in reading.set_aside if item.reason == reason]
        listed = ", ".join(ids[:5]) + (", ..." if count > 5 else "")
        notify(f"{name}: set aside {count} because {reason}: {listed}")
    return reading


def read_cases(path: Path) -> list[Case]:
    """The cases of a file in any supported format."""
    cases = [Case.from_draft(draft) for draft in read_drafts(path).drafts]
    if not cases:
        raise InputError(f"{path}: there are no cases")
    return cases
