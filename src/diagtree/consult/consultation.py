"""One consultation, in text. Its state is immutable, so a fork costs nothing."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Protocol, Self, TypedDict

from diagtree.cases.case import Case
from diagtree.consult.options import named_option
from diagtree.consult.replies import ANSWER_MARKER, QUESTION_MARKER, Answer, parse_reply
from diagtree.text import fold

REMINDER = f'Reply with "{QUESTION_MARKER}" and a question, or "{ANSWER_MARKER}" and one answer.'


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


class Patient(Protocol):
    async def respond(self, chart: Chart, question: str, seed: int) -> str: ...

    async def aclose(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Turn:
    reply: str
    observation: str = ""


@dataclass(frozen=True, slots=True)
class Consultation:
    case: Case
    instructions: str
    max_turns: int
    shown_facts: tuple[str, ...] = ()
    """Facts that the doctor is told at the start."""
    turns: tuple[Turn, ...] = ()
    ended: Ending | None = None
    answer: str | None = None

    @property
    def correct(self) -> bool:
        return self.answer is not None and fold(self.answer) == fold(self.case.answer)

    def prompt(self) -> str:
        options = [f"{key}: {text}" for key, text in self.case.options.items()]
        lines = [self.case.opening, *self.shown_facts, self.case.question, *options]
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

    async def step(self, reply: str, patient: Patient, seed: int) -> Self:
        """The consultation after the doctor's reply and, if it goes on, the response."""
        action = parse_reply(reply)
        if isinstance(action, Answer):
            answer = self._read_answer(action.text)
            return self.end(reply, Ending.ANSWERED if answer else Ending.INVALID_ANSWER, answer)
        if len(self.turns) + 1 >= self.max_turns:
            return self.end(reply, Ending.TURN_LIMIT)
        if action is None:
            return self.add(Turn(reply, REMINDER))
        chart = Chart(self.case.opening, self.case.facts)
        return self.add(Turn(reply, await patient.respond(chart, action.text, seed)))

    def add(self, turn: Turn) -> Self:
        return replace(self, turns=(*self.turns, turn))

    def end(self, reply: str, ending: Ending, answer: str | None = None) -> Self:
        return replace(self, turns=(*self.turns, Turn(reply)), ended=ending, answer=answer)

    def _read_answer(self, text: str) -> str | None:
        if self.case.options:
            return named_option(text, self.case.options)
        return text.partition("\n")[0].strip() or None
