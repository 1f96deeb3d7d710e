"""A judged dialogue: a line of `transcripts.jsonl`, and all that the metrics are computed from."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from diagtree.env.actions import ExamResult, TreatmentResult
from diagtree.env.differential import Candidate
from diagtree.env.doctors import Duty
from diagtree.inference.endpoint import Message

Value = TypeVar("Value")


class Ranking(BaseModel):
    """A differential, judged. Its conditions are in words."""

    listed: list[Candidate]
    place: int | None
    """Of the truth in the list, from 0."""
    brier: float
    severe: bool | None = None
    """Whether the truth is severe, if the case knows which conditions are."""
    recall: float | None = None
    precision: float | None = None
    severe_rivals: int | None = None
    severe_rivals_missed: int | None = None
    """Of the true differential's severe conditions, those that are not in the top three."""
    running: list[list[Candidate]] | None = None
    """What the doctor answered when it was made to, before each of its turns but the last."""


class Care(BaseModel):
    """What came of a consultation in which the doctor could treat."""

    given: list[TreatmentResult]
    good_outcome: bool
    prognosis_errors: list[float]


class Transcript(BaseModel):
    protocol: Literal["end_to_end", "single_turn"]
    case: str
    messages: list[Message]
    answer: str | None
    """An option's key, a diagnosis or, where the duty is to order, the exam."""
    correct: bool
    ended: str
    truth: str | None = None
    diagnosis: str | None = None
    """The right answer and the doctor's, in words. An order has neither."""
    duty: Duty | None = None
    leaked: bool | None = None
    """Whether the patient or the lab named the diagnosis."""
    exams: list[ExamResult] | None = None
    exam_precision: float | None = None
    exam_recall: float | None = None
    differential: Ranking | None = None
    treatment: Care | None = None
    rubric_score: float | None = None
    unjudged: list[str] | None = None
    """The rubrics that the judge could not decide."""
    single_turns_failed: int | None = None
    """How many of this case's single turns an outage or a refusal kept from being scored."""
    sample: int | None = None
    """Counted from 1, where a case is put to the doctor several times."""
    omitted: int | None = None
    """How many messages after the opening are left out. The single-turn diagnosis has them."""

    @property
    def turns(self) -> int:
        return sum(message["role"] == "assistant" for message in self.messages)

    def record(self) -> dict[str, Any]:
        """Without the fields that do not apply."""
        fields = self.model_dump(mode="json")
        return {k: value for k, value in fields.items() if value is not None or k == "answer"}


Outcome = list[Transcript]
"""One sample of a case: its whole consultation, then any single turns."""


def by_case(
    transcripts: Iterable[Transcript], value: Callable[[Transcript], Value | None]
) -> dict[str, list[Value]]:
    values = defaultdict(list)
    for one in transcripts:
        if (found := value(one)) is not None:
            values[one.case].append(found)
    return values


def means(
    transcripts: Iterable[Transcript], value: Callable[[Transcript], float | None]
) -> list[float]:
    """Each case's, over its samples."""
    return list(map(fmean, by_case(transcripts, value).values()))
