"""How well a judge or a patient agrees with a file of labelled pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ValidationError, model_validator

from diagtree.data.case import Exam
from diagtree.env.commitment import named_diagnosis
from diagtree.env.environment import Environment
from diagtree.env.keywords import keywords
from diagtree.env.patients import CANNOT_ANSWER, Chart
from diagtree.eval.intervals import share
from diagtree.utils.concurrency import Limits, run_each
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_jsonl
from diagtree.utils.settings import Count, Text
from diagtree.utils.text import fold


@dataclass(frozen=True)
class Finding:
    """What the labels call right, and what the part gave. For a judge, {1} stands for yes."""

    line: int
    right: set[int]
    given: set[int]
    said: str | None = None

    @property
    def agrees(self) -> bool:
        return self.given <= self.right and bool(self.given) == bool(self.right)


class AnswerPair(BaseModel):
    part: ClassVar[str] = "judge"
    truth: Text
    answer: str
    same: bool

    async def put_to(self, env: Environment, line: int) -> Finding:
        named = named_diagnosis(self.answer)
        accepted = named is not None and await env.judge.same_diagnosis(named, self.truth)
        return Finding(line, {1} if self.same else set(), {1} if accepted else set(), named)


class QuestionPair(BaseModel):
    part: ClassVar[str] = "patient"
    question: Text
    opening: str = ""
    facts: tuple[Text, ...]
    answering: set[Count]

    @model_validator(mode="after")
    def _numbers_exist(self) -> Self:
        _check_numbers("answering", self.answering, self.facts)
        return self

    async def put_to(self, env: Environment, line: int) -> Finding:
        said = await env.patient.respond(Chart(self.opening, self.facts), self.question, line)
        return Finding(line, self.answering, self._told_in(said), said)

    def _told_in(self, said: str) -> set[int]:
        """A patient who rephrases has given the fact of which it repeats the largest share of
        words. {0} stands for a response that is in no fact."""
        if fold(CANNOT_ANSWER) in fold(said):
            return set()
        if said in self.facts:
            return {self.facts.index(said) + 1}
        shares = [len(keywords(said) & keywords(f)) / (len(keywords(f)) or 1) for f in self.facts]
        return {shares.index(max(shares)) + 1 if any(shares) else 0}


class OrderPair(BaseModel):
    part: ClassVar[str] = "judge"
    order: Text
    exams: list[Exam]
    matching: set[Count]

    @model_validator(mode="after")
    def _numbers_exist(self) -> Self:
        _check_numbers("matching", self.matching, self.exams)
        return self

    async def put_to(self, env: Environment, line: int) -> Finding:
        found = (await env.judge.find_exams(self.order, self.exams))[:1]
        given = {self.exams.index(exam) + 1 for exam in found}
        return Finding(line, self.matching, given, found[0].name if found else None)


Pair = AnswerPair | QuestionPair | OrderPair
_KINDS: dict[str, type[Pair]] = {
    "same": AnswerPair,
    "answering": QuestionPair,
    "matching": OrderPair,
}


def _check_numbers(field: str, numbers: set[int], listed: Sequence[object]) -> None:
    if max(numbers, default=0) > len(listed):
        raise ValueError(
            f"{field}: {max(numbers)} is past the end of the list, which counts from 1"
        )


def read_pairs(path: Path) -> dict[int, Pair]:
    """By line. The first one's label says which kind they all are."""
    pairs: dict[int, Pair] = {}
    kind = None
    for line, record in read_jsonl(path):
        if not (kind := kind or next((_KINDS[key] for key in record if key in _KINDS), None)):
            raise InputError(f"{path}:{line}: it has no label: expected one of {', '.join(_KINDS)}")
        try:
            pairs[line] = kind.model_validate(record)
        except ValidationError as error:
            raise InputError(f"{path}:{line}: {explain(error)}") from None
    if not pairs:
        raise InputError(f"{path}: there are no pairs")
    return pairs


async def audit(pairs: dict[int, Pair], env: Environment, limits: Limits) -> list[Finding]:
    return await run_each(lambda line: pairs[line].put_to(env, line), list(pairs), "audit", limits)


def agreement(findings: Sequence[Finding], attempted: int) -> dict[str, Any]:
    """Pairs lost to an outage are counted in `failed`, and in nothing else."""
    return {
        "pairs": len(findings),
        "failed": attempted - len(findings),
        **share("agreement", [one.agrees for one in findings]),
        **share("recall", [one.agrees for one in findings if one.right]),
        **share("precision", [one.agrees for one in findings if one.given]),
        **share("wrongly_given", [bool(one.given - one.right) for one in findings]),
    }


def disagreements(pairs: dict[int, Pair], findings: Sequence[Finding]) -> Iterator[dict[str, Any]]:
    for one in findings:
        if not one.agrees:
            pair = pairs[one.line].model_dump(mode="json", exclude_none=True)
            yield {"line": one.line, **pair, "accepted": bool(one.given), "said": one.said}
