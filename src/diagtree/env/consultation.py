"""One consultation, in text. Its state is immutable, so a fork costs nothing."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from math import inf
from typing import Protocol, Self, runtime_checkable

from typing_extensions import TypedDict

from diagtree.config import Actions
from diagtree.data.case import Case, Step
from diagtree.env import replies
from diagtree.env.options import named_diagnosis, named_option
from diagtree.env.replies import Answer, Order, Question, parse_reply

_TO_ASK = f'"{replies.QUESTION_MARKER}" and a question'
_TO_ORDER = '"The following investigation should be performed:" and one exam'
REMINDERS: dict[Actions, str] = {
    "ask": f'Reply with {_TO_ASK}, or "{replies.ANSWER_MARKER}" and one answer.',
    "order": f'Reply with {_TO_ORDER}, or "Diagnosis:" and one diagnosis.',
    "both": f'Reply with {_TO_ASK}, {_TO_ORDER}, or "Diagnosis:" and one diagnosis.',
}
OVER_BUDGET = "That exam costs more than is left of the budget, and was not done."


class Message(TypedDict):
    role: str
    content: str


class Ending(StrEnum):
    ANSWERED = "answered"
    INVALID_ANSWER = "invalid_answer"
    TURN_LIMIT = "turn_limit"
    TOKEN_LIMIT = "token_limit"


@dataclass(frozen=True, slots=True)
class Chart:
    """All that a patient may know. It has no field for the options or the answer."""

    opening: str
    facts: tuple[str, ...]


@runtime_checkable
class Patient(Protocol):
    async def respond(self, chart: Chart, question: str, seed: int) -> str: ...

    async def aclose(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Report:
    """What the lab made of an order."""

    exam: str
    """As it was ordered."""
    result: str
    source: str
    """`record`, `unavailable`, or the kind of lab that made the result up."""
    price: float = 0.0
    unsafe: bool = False
    leaked: bool = False
    """Whether a made-up result named the diagnosis, and had that part removed."""


Lab = Callable[[str, float], Awaitable[Report | None]]
"""Does an exam, unless it costs more than the given sum."""


@dataclass(frozen=True, slots=True)
class Turn:
    reply: str
    observation: str = ""
    report: Report | None = None


@dataclass(frozen=True, slots=True)
class Consultation:
    case: Case
    instructions: str
    max_turns: int
    actions: Actions = "ask"
    budget: float | None = None
    shown: tuple[str, ...] = ()
    """Facts and results that the doctor is told at the start."""
    turns: tuple[Turn, ...] = ()
    ended: Ending | None = None
    answer: str | None = None
    """An option's key or, without options, the diagnosis in the doctor's words."""

    @property
    def may_ask(self) -> bool:
        return self.actions != "order"

    @property
    def may_order(self) -> bool:
        return self.actions != "ask"

    @property
    def reports(self) -> list[Report]:
        return [turn.report for turn in self.turns if turn.report]

    @property
    def cost(self) -> float:
        return sum(report.price for report in self.reports)

    @property
    def allowance(self) -> float:
        return inf if self.budget is None else round(self.budget - self.cost, 9)

    @property
    def answer_marker(self) -> str:
        return replies.DIAGNOSIS_MARKER if self.may_order else replies.ANSWER_MARKER

    def hidden(self) -> tuple[str, ...]:
        """All that the doctor could learn."""
        facts = self.case.facts if self.may_ask else ()
        exams = self.case.exams if self.may_order else ()
        return (*facts, *(f"{exam.name}: {exam.result}" for exam in exams))

    def prompt(self) -> str:
        options = [f"{key}: {text}" for key, text in self.case.options.items()]
        budget = "" if self.budget is None else f"The budget for exams is {self.budget:.10g}."
        lines = [self.case.opening, budget, *self.shown, self.case.question, *options]
        return "\n".join(filter(None, lines))

    def messages(self) -> list[Message]:
        messages = [
            Message(role="system", content=self.instructions),
            Message(role="user", content=self.prompt()),
        ]
        for turn in self.turns:
            messages.append(Message(role="assistant", content=turn.reply))
            if turn.observation:
                messages.append(Message(role="user", content=turn.observation))
        return messages

    async def step(self, reply: str, patient: Patient, lab: Lab, seed: int) -> Self:
        """The consultation after the doctor's reply and, if it goes on, the response."""
        action = parse_reply(reply)
        if isinstance(action, Answer):
            return self.conclude(reply)
        if len(self.turns) + 1 >= self.max_turns:
            return self.end(reply, Ending.TURN_LIMIT)
        if isinstance(action, Question) and self.may_ask:
            chart = Chart(self.case.opening, self.case.facts)
            return self.add(Turn(reply, await patient.respond(chart, action.text, seed)))
        if isinstance(action, Order) and self.may_order:
            report = await lab(action.exam, self.allowance)
            return self.add(_reported(reply, report) if report else Turn(reply, OVER_BUDGET))
        return self.add(Turn(reply, REMINDERS[self.actions]))

    def follow(self, step: Step) -> Self:
        """The consultation after an order of the reference, with the reference's result."""
        reply = replies.write_order(step.exam, step.diagnosis, step.reason, first=not self.reports)
        return self.add(_reported(reply, Report(step.exam, step.result, "record")))

    def write_answer(self, text: str, reason: str = "") -> str:
        if self.may_order:
            return replies.write_diagnosis(text, reason)
        return f"{replies.ANSWER_MARKER} {text}"

    @property
    def right_answer(self) -> str:
        """By name, since a small model cannot learn to look up the letter of a shuffled option."""
        case = self.case
        return case.answer if case.truth.upper() in case.options else case.truth

    def conclude(self, reply: str) -> Self:
        """Ends on this reply, whether or not it holds an answer."""
        action = parse_reply(reply)
        answer = self._read_answer(action.text) if isinstance(action, Answer) else None
        return self.end(reply, Ending.ANSWERED if answer else Ending.INVALID_ANSWER, answer)

    def add(self, turn: Turn) -> Self:
        return replace(self, turns=(*self.turns, turn))

    def end(self, reply: str, ending: Ending, answer: str | None = None) -> Self:
        return replace(self, turns=(*self.turns, Turn(reply)), ended=ending, answer=answer)

    def _read_answer(self, text: str) -> str | None:
        if self.case.options:
            return named_option(text, self.case.options)
        return named_diagnosis(text)


def _reported(reply: str, report: Report) -> Turn:
    return Turn(reply, f"{replies.RESULT_MARKER} {report.result}", report)
