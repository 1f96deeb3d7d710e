"""One consultation, in text. Its state is immutable, so a fork costs nothing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from math import inf
from typing import Self

from diagtree.data.case import Case, Step
from diagtree.env import differential
from diagtree.env.actions import (
    ACTION_SETS,
    REMINDERS,
    Action,
    Actions,
    Answer,
    Ask,
    ExamResult,
    Inquiry,
    Order,
    Responders,
    Treat,
    TreatmentResult,
    Turn,
    Unparsed,
)
from diagtree.env.commitment import named_diagnosis
from diagtree.env.differential import Candidate
from diagtree.env.options import is_an_option, named_option
from diagtree.env.parsing import parse_reply, question_in
from diagtree.inference.endpoint import Message, Reply
from diagtree.utils.text import without_markup, without_thinking

BUDGET_LINE = "The budget for exams is "
PLAN_MARKER = "Treatment plan:"
_BEFORE_A_PLAN = re.compile(r"\A\W*(?:treatment plan|final answer)[ \t]*(?::|\n)", re.IGNORECASE)


class Ending(StrEnum):
    ANSWERED = "answered"
    INVALID_ANSWER = "invalid_answer"
    TURN_LIMIT = "turn_limit"
    TOKEN_LIMIT = "token_limit"
    CONTEXT_OVERFLOW = "context_overflow"
    ONLY_REASONING = "only_reasoning"
    ONLY_TOOL_CALLS = "only_tool_calls"

    @classmethod
    def forced_by(cls, reply: Reply) -> "Ending | None":
        """For a reply that cannot be read, and after which the dialogue cannot go on."""
        return cls.TOKEN_LIMIT if reply.cut_short else cls(reply.void) if reply.void else None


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
    ranked: bool = False
    """Whether the answer is to be a differential. `answer` is then its likeliest."""
    differential: tuple[Candidate, ...] = ()

    def allows(self, kind: type[Action]) -> bool:
        return kind in ACTION_SETS[self.actions]

    @property
    def exams(self) -> list[ExamResult]:
        return [exam for turn in self.turns for exam in turn.exams]

    @property
    def treatments(self) -> list[TreatmentResult]:
        return [given for turn in self.turns for given in turn.treatments]

    @property
    def was_helped(self) -> bool:
        return any(one.effect == "helps" for one in self.treatments)

    @property
    def has_good_outcome(self) -> bool:
        """A treatment has helped, and none has harmed or was contraindicated."""
        return self.was_helped and not any(one.is_harmful for one in self.treatments)

    @property
    def cost(self) -> float:
        return sum(exam.price for exam in self.exams)

    @property
    def allowance(self) -> float:
        return inf if self.budget is None else round(self.budget - self.cost, 9)

    def hidden(self) -> tuple[str, ...]:
        """All that the doctor could learn."""
        kinds = ACTION_SETS[self.actions]
        return tuple(finding for kind in kinds for finding in kind.could_reveal(self.case))

    def prompt(self) -> str:
        options = [f"{key}: {text}" for key, text in self.case.options.items()]
        budget = "" if self.budget is None else f"{BUDGET_LINE}{self.budget:.10g}."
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

    async def step(self, reply: str, responders: Responders) -> Self:
        """The consultation after the doctor's reply and, if it goes on, the response."""
        action = self._parse(reply)
        if isinstance(action, Answer) and (asked := question_in(reply)) and not self._read(action):
            action = asked
        return await self.act(reply, action, responders)

    async def act(self, reply: str, action: Action, responders: Responders) -> Self:
        if isinstance(action, Answer):
            return self._answered(reply, action)
        if len(self.turns) + 1 >= self.max_turns:
            return self.end(Turn(reply, action), Ending.TURN_LIMIT)
        if isinstance(action, Inquiry) and self.allows(type(action)):
            return self.add(await action.take(reply, responders))
        return self.add(Turn(reply, Unparsed(reply), REMINDERS[self.actions]))

    def follow(self, step: Step) -> Self:
        """The consultation after an order of the reference, with the reference's result."""
        order = Order(step.exam)
        reply = order.written(step.diagnosis, step.reason, first=not self.exams)
        return self.add(order.reported(reply, [ExamResult(step.exam, step.result, "record")]))

    def conclude(self, reply: str) -> Self:
        """Ends on this reply, whether or not it holds an answer."""
        return self._answered(reply, self._parse(reply))

    def _parse(self, reply: str) -> Action:
        """A reply that is one option, by its letter and its text, needs no marker."""
        if self.case.asks_for == "plan":
            return Answer(_BEFORE_A_PLAN.sub("", without_markup(without_thinking(reply))).strip())
        action = parse_reply(reply, treating=self.allows(Treat))
        if self.ranked:
            action = differential.ranked_action(reply, action)
        bare = isinstance(action, Unparsed) and is_an_option(action.text, self.case.options)
        return Answer(action.text) if bare else action

    def _named(self, text: str) -> str | None:
        if self.case.asks_for == "plan":
            return text
        options = self.case.options
        return named_option(text, options) if options else named_diagnosis(text)

    def _read(self, answer: Answer) -> tuple[Candidate, ...]:
        if self.ranked:
            return differential.read(answer.text, self._named)
        return (Candidate(name, 1.0),) if (name := self._named(answer.text)) else ()

    def _answered(self, reply: str, action: Action) -> Self:
        if not (named := self._read(action) if isinstance(action, Answer) else ()):
            return self.end(Turn(reply, action), Ending.INVALID_ANSWER)
        end = self.end(Turn(reply, action), Ending.ANSWERED, named[0].name)
        return replace(end, differential=named) if self.ranked else end

    def cut_short(self, reply: str, ending: Ending = Ending.TOKEN_LIMIT) -> Self:
        return self.end(Turn(reply, Unparsed(reply)), ending)

    def add(self, turn: Turn) -> Self:
        return replace(self, turns=(*self.turns, turn))

    def end(self, last: Turn, ending: Ending, answer: str | None = None) -> Self:
        return replace(self, turns=(*self.turns, last), ended=ending, answer=answer)

    def earlier(self, turns: int) -> Self:
        """As it stood after that many turns, before it ended."""
        return replace(self, turns=self.turns[:turns], ended=None, answer=None, differential=())

    @property
    def answer_marker(self) -> str:
        if self.case.asks_for == "plan":
            return PLAN_MARKER
        return Answer.diagnosis_marker if self.allows(Order) else Answer.marker

    def write_step(self, step: Inquiry) -> str:
        """As the next reply, with no working diagnosis."""
        if isinstance(step, Ask):
            return step.written(len(self.turns) + 1)
        if isinstance(step, Order):
            return step.written("", "", first=not self.exams)
        assert isinstance(step, Treat)
        return step.written()

    def write_answer(self, text: str, reason: str = "") -> str:
        why = f"\nReason: {reason or 'It fits the findings best.'}" if self.allows(Order) else ""
        return f"{self.answer_marker} {text}{why}"

    def write_ranking(self, candidates: Sequence[Candidate], reason: str = "") -> str:
        """Only the first of them, unless the answer is to be a differential."""
        text = differential.written(candidates) if self.ranked else candidates[0].name
        return self.write_answer(text, reason)

    def write_belief(self, belief: Mapping[str, float]) -> str:
        return self.write_ranking(differential.best_list(belief))

    def spelling_of(self, key: str) -> str:
        """By name, since a small model cannot learn to look up the letter of a shuffled option."""
        name = self.case.options.get(key, key)
        return key if name.upper() in self.case.options else name

    def severe_answers(self) -> frozenset[str]:
        """As the doctor writes them."""
        case = self.case
        keys = (key for key, name in case.options.items() if case.is_severe(name))
        return frozenset(map(self.spelling_of, keys) if case.options else case.severe_conditions)

    @property
    def right_answer(self) -> str:
        return self.spelling_of(self.case.answer)
