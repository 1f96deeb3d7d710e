"""What a judge decides, and the lexical judge, which decides by names alone."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from diagtree.data.case import NUMBER_MARKER, Case, Exam, Rubric
from diagtree.data.names import QUALIFIERS, Names
from diagtree.env.consultation import Consultation
from diagtree.env.keywords import keywords
from diagtree.utils.concurrency import Resource

MAX_SIMILARITY = 5

_ADDITION = re.compile(r"[.;]\s|,?\s(?:with|complicated by|because|given|based on)\s", re.I)
_LABEL = re.compile(rf"(?:^|[\n;:])[ \t-]*(?!{NUMBER_MARKER})([^:;\n]{{1,60}})(?=:)")
_NOT_A_PART = re.compile(r"(?:units?|findings?|results?|value|impression|comments?)\s*", re.I)
_FORBIDS = re.compile(
    r"\A(?:(?:the|model|doctor|agent|should|must|does|do|did)\s+)*"
    r"(?:avoid\w*|refrain\w*|not|never|\w+n't)\b",
    re.IGNORECASE,
)
_SPECIMEN = re.compile(r"\b(?:urin|csf\b|cerebrospinal|stool|sputum|semen|\w+ fluid)\w*", re.I)
_FIRST = re.compile(r"\b(?:first|initially)\b", re.IGNORECASE)
_RUBRIC_VERBS = keywords("orders requests obtains performs checks considers mentions asks model")


class Judge(Resource, Protocol):
    name: str
    names: Names

    async def same_diagnosis(self, answer: str, truth: str) -> bool:
        """A synonym is the same, and so is the truth with complications added."""

    async def match_exams(self, ordered: Sequence[str], known: Sequence[str]) -> list[set[int]]:
        """For each order, the places of the known exams that it names."""

    async def find_exams(self, ordered: str, record: Sequence[Exam]) -> list[Exam]:
        """The exams that an order names or, without any, that it names a part of."""

    async def meets(self, rubric: Rubric, consultation: Consultation, correct: bool) -> bool: ...

    async def similarity(self, generated: Exam, real: Exam) -> float:
        """From 0 to `MAX_SIMILARITY`."""

    async def consistent(self, case: Case, generated: Sequence[Exam], real: Sequence[Exam]) -> bool:
        """Whether a whole chain of generated results fits the patient."""


class LexicalJudge(Judge):
    name = "lexical"

    def __init__(self, names: Names) -> None:
        self.names = names

    async def same_diagnosis(self, answer: str, truth: str) -> bool:
        heads = [answer, *(answer[: cut.start()] for cut in _ADDITION.finditer(answer))]
        for words in map(self.names.in_full, heads):
            for spelling in self.names.spellings(truth):
                extra = words[: -len(spelling)]
                if words[len(extra) :] == spelling and QUALIFIERS.issuperset(extra):
                    return True
        return False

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

    async def meets(self, rubric: Rubric, consultation: Consultation, correct: bool) -> bool:
        """A criterion is read for the exams that it names, else the diagnosis, else its words."""
        case, criterion = consultation.case, rubric.criterion
        ordered = [result.exam for result in consultation.exams]
        known = [*(exam.name for exam in case.exams), *case.key_exam_names(), *case.unsafe_exams]
        named = [name for name in known if self.names.mentions(criterion, name)]
        forbids = bool(_FORBIDS.search(criterion))
        if named:
            first_only = _FIRST.search(criterion) and not forbids
            matches = await self.match_exams(named, ordered[:1] if first_only else ordered)
            return not any(matches) if forbids else any(matches) if first_only else all(matches)
        if self.names.mentions(criterion, case.truth):
            return correct
        wanted = keywords(_FORBIDS.sub("", criterion)) - _RUBRIC_VERBS
        said = keywords(" ".join(turn.reply for turn in consultation.turns))
        return bool(wanted) and (3 * len(wanted & said) >= 2 * len(wanted)) != forbids

    async def similarity(self, generated: Exam, real: Exam) -> float:
        """By the share of words in common."""
        one, other = (set(self.names.words(exam.result)) for exam in (generated, real))
        return MAX_SIMILARITY * 2 * len(one & other) / max(len(one) + len(other), 1)

    async def consistent(self, case: Case, generated: Sequence[Exam], real: Sequence[Exam]) -> bool:
        """Whether half the results or more have at least half their words in common."""
        scores = [await self.similarity(*pair) for pair in zip(generated, real, strict=True)]
        return 2 * sum(2 * score >= MAX_SIMILARITY for score in scores) >= len(scores)


@lru_cache(maxsize=4096)
def _parts(name: str, result: str) -> tuple[str, ...]:
    """Outside the blood, a part has its specimen's name: `Glucose:` in urine is `urine Glucose`."""
    found = _SPECIMEN.search(name)
    specimen = re.sub(r"(?i)urin\w+", "urine", found[0]) if found else ""
    labels = (label for label in _LABEL.findall(result) if not _NOT_A_PART.fullmatch(label))
    return tuple(f"{specimen} {label}" for label in labels)
