"""A judged dialogue: a line of `transcripts.jsonl`, and all that the metrics are computed from."""

from typing import Any, Literal

from pydantic import BaseModel

from diagtree.env.actions import ExamResult
from diagtree.env.doctors import Duty
from diagtree.inference.endpoint import Message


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
