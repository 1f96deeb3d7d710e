"""What a judge decides, and the lexical judge, which decides by names alone."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Protocol

from diagtree.data.case import NUMBER_MARKER, Case, Exam, Rubric
from diagtree.data.names import QUALIFIERS, Names
from diagtree.env.commitment import committed
from diagtree.env.consultation import Consultation
from diagtree.env.keywords import keywords
from diagtree.env.rubrics import Exams, demand_of, diagnosis_in, says_only
from diagtree.utils.concurrency import Resource
from diagtree.utils.text import LIST_ITEM

MAX_SIMILARITY = 5

_LABEL = re.compile(rf"(?:^|[\n;:])[ \t-]*(?!{NUMBER_MARKER})([^:;\n]{{1,60}})(?=:)")
_NOT_A_PART = re.compile(r"(?:units?|findings?|results?|value|impression|comments?)\s*", re.I)
_SPECIMEN = re.compile(r"\b(?:urin|csf\b|cerebrospinal|stool|sputum|semen|\w+ fluid)\w*", re.I)
_JOINER = (
    r"(?:and(?: then| also)?|then|plus|also|as well as|followed by|in addition to|alongside"
    r"|(?:along|together|combined) with)"
)
_AND = re.compile(
    rf"\s*(?:[,;]\s*(?:{_JOINER}\s)?|[+&|\uff0c\uff1b\u3001]|\s{_JOINER}\s|\s\(?\d[.)]\s)\s*", re.I
)
_SLASH = re.compile(r"\s*/\s*(?!.*\bratio\b)", re.IGNORECASE)


class Judge(Resource, Protocol):
    name: str
    names: Names

    async def same_diagnosis(self, answer: str, truth: str) -> bool:
        """A synonym is the same, and so is the truth with complications added."""

    async def same_plan(self, plan: str, case: Case) -> bool:
        """Whether a plan of treatment agrees with the recorded one, which is the case's answer."""

    async def match_exams(self, ordered: Sequence[str], known: Sequence[str]) -> list[set[int]]:
        """For each order, the places of the known exams that it names."""

    async def find_exams(self, ordered: str, record: Sequence[Exam]) -> list[Exam]:
        """The exams that an order names or, without any, that it names a part of."""

    async def meets(self, rubric: Rubric, consultation: Consultation, correct: bool) -> bool | None:
        """None if this judge cannot decide such a criterion."""

    async def similarity(self, generated: Exam, real: Exam) -> float:
        """From 0 to `MAX_SIMILARITY`."""

    async def consistent(self, case: Case, generated: Sequence[Exam], real: Sequence[Exam]) -> bool:
        """Whether a whole chain of generated results fits the patient."""

    def weakness(self, cases: Sequence[Case]) -> str | None:
        """Why it cannot be trusted on these cases, if that is known."""
        return None


class LexicalJudge(Judge):
    name = "lexical"

    def __init__(self, names: Names) -> None:
        self.names = names

    def weakness(self, cases: Sequence[Case]) -> str | None:
        if any(case.asks_for == "plan" for case in cases):
            return (
                "this judge compares plans of treatment only by their words, so these figures "
                "mean little; choose judge=llm"
            )
        if all(case.options and not case.has_exams for case in cases):
            return None
        return (
            "the lexical judge knows a diagnosis or an exam only by the case's own words, so "
            "these figures are too low; choose judge=semantic or judge=llm"
        )

    async def same_diagnosis(self, answer: str, truth: str) -> bool:
        given = committed(answer)
        for words in map(
            self.names.in_full, [answer, *([given.statement, given.core] if given else [])]
        ):
            for spelling in self.names.spellings(truth):
                extra = words[: -len(spelling)]
                if words[len(extra) :] == spelling and QUALIFIERS.issuperset(extra):
                    return True
        return False

    async def same_plan(self, plan: str, case: Case) -> bool:
        """Whether half their words or more are in common."""
        one, other = keywords(plan), keywords(case.answer)
        return 4 * len(one & other) >= max(len(one) + len(other), 1)

    async def match_exams(self, ordered: Sequence[str], known: Sequence[str]) -> list[set[int]]:
        same = self.names.same_exam
        return [{at for at, name in enumerate(known) if same(order, name)} for order in ordered]

    async def find_exams(self, ordered: str, record: Sequence[Exam]) -> list[Exam]:
        """A part is a label inside a result, such as `Hemoglobin:` in a blood count."""
        same = self.names.same_exam
        return [exam for exam in record if same(ordered, exam.name)] or [
            exam
            for exam in record
            if any(same(ordered, part) for part in _parts(exam.name, exam.result))
        ]

    async def meets(self, rubric: Rubric, consultation: Consultation, correct: bool) -> bool | None:
        """Only a criterion about the diagnosis, or about exams that the case names."""
        case, names = consultation.case, self.names
        known = [*(exam.name for exam in case.exams), *case.key_exam_names(), *case.unsafe_exams]
        known = list(dict.fromkeys(known))
        if (named := diagnosis_in(rubric.criterion, known, names)) is not None:
            only = says_only(named, case.truth, names, QUALIFIERS)
            is_truth = not named or (only and await self.same_diagnosis(named, case.truth))
            return correct if is_truth else None
        if not (demand := demand_of(rubric.criterion, known, names)):
            return None
        wanted, forbidden = [await self._named(t, known) for t in (demand.wanted, demand.forbidden)]
        if not all([*wanted, *forbidden]):
            return None
        orders = await self.match_exams([result.exam for result in consultation.exams], known)
        ever, counted = set(chain(*orders)), set(chain(*orders[: 1 if demand.first else None]))
        enough = any if demand.wanted.any_one else all
        return enough(exam & counted for exam in wanted) and not any(e & ever for e in forbidden)

    async def _named(self, exams: Exams, known: Sequence[str]) -> list[set[int]]:
        """Their places among the known ones. Likeness alone would overlook "no" or "twice"."""
        matches = await self.match_exams(exams.names, known)
        return [
            {at for at in places if says_only(name, known[at], self.names)}
            for name, places in zip(exams.names, matches, strict=True)
        ]

    async def similarity(self, generated: Exam, real: Exam) -> float:
        """By the share of words in common."""
        one, other = (set(self.names.words(exam.result)) for exam in (generated, real))
        return MAX_SIMILARITY * 2 * len(one & other) / max(len(one) + len(other), 1)

    async def consistent(self, case: Case, generated: Sequence[Exam], real: Sequence[Exam]) -> bool:
        """Whether half the results or more have at least half their words in common."""
        scores = [await self.similarity(*pair) for pair in zip(generated, real, strict=True)]
        return 2 * sum(2 * score >= MAX_SIMILARITY for score in scores) >= len(scores)


async def split_order(ordered: str, known: Sequence[str], judge: Judge) -> list[str]:
    """Each line is an order. Within one, the known exams tell where a name ends."""
    lines = [LIST_ITEM.sub("", line.strip()) for line in ordered.splitlines() if line.strip()]
    exams: list[str] = []
    for line in lines or [ordered]:
        for piece in await _split_at(_AND, line, known, judge):
            exams += await _split_at(_SLASH, piece, known, judge)
    return exams


async def _split_at(
    joiner: re.Pattern[str], ordered: str, known: Sequence[str], judge: Judge
) -> list[str]:
    """`ECG and troponin` is two exams, and `CT abdomen and pelvis` is one.

    Many names have a slash, so it divides only where each side is a known exam.
    """
    pieces = [piece for piece in joiner.split(ordered) if piece.strip(". ")]
    if len(pieces) < 2 or any(judge.names.same_exam(ordered, name) for name in known):
        return [ordered]
    whole, *matches = await judge.match_exams([ordered, *pieces], known)
    distinct = {frozenset(places) for places in matches if places}
    least = len(pieces) if joiner is _SLASH else 1 + bool(whole)
    return pieces if len(distinct) >= least else [ordered]


@lru_cache(maxsize=4096)
def labels_in(result: str) -> tuple[str, ...]:
    return tuple(label for label in _LABEL.findall(result) if not _NOT_A_PART.fullmatch(label))


def _parts(name: str, result: str) -> list[str]:
    """Outside the blood, a part has its specimen's name: `Glucose:` in urine is `urine Glucose`."""
    found = _SPECIMEN.search(name)
    specimen = re.sub(r"(?i)urin\w+", "urine", found[0]) if found else ""
    return [f"{specimen} {label}" for label in labels_in(result)]
