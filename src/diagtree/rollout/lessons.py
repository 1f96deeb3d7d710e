"""What the case's record shows, in hindsight, that the policy should have written at a state.

The record only sets what is taught. It is never in the context of a token that is sampled.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from diagtree.data.case import Case
from diagtree.env.actions import Ask, Inquiry, Treat
from diagtree.env.codec import ChatCodec
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import State
from diagtree.env.patients import plain_question, question_for
from diagtree.env.precautions import Precautions
from diagtree.inference.engines import Tokens
from diagtree.rl.config import LossConfig
from diagtree.rl.tree import Lesson, Node, Tree
from diagtree.rollout.value import RightAnswer
from diagtree.utils.text import common_start

_DOUBT_REMOVED = 0.25
_CHECK = 0.25
"""A check's share of a treatment's weight. It also teaches when, which is mostly left to RL."""


@dataclass(frozen=True)
class Tutor:
    codec: ChatCodec
    weights: LossConfig
    context_tokens: int
    precautions: Precautions = field(default_factory=lambda: Precautions([]))

    @classmethod
    def if_needed(
        cls, codec: ChatCodec, weights: LossConfig, context_tokens: int, cases: Sequence[Case] = ()
    ) -> "Tutor | None":
        teaches = weights.answer or weights.hindsight or weights.repeat or weights.stop
        teaches = teaches or weights.treatment or weights.harm
        return cls(codec, weights, context_tokens, Precautions(cases)) if teaches else None

    def add_lessons(
        self, tree: Tree, states: Mapping[Node, State], answer: RightAnswer, seed: int
    ) -> None:
        rng, stopping = random.Random(seed), gains_of_stopping(tree) if self.weights.stop else {}
        for node in tree.nodes():
            if not node.terminal:
                lessons = self._lessons(states[node], answer, stopping.get(node), rng)
                room = self.context_tokens - len(states[node].context)
                node.lessons = [one for one in lessons if one.weight and len(one.tokens) <= room]
                if node in stopping:
                    self._leave_the_choice_to_lessons(node, states[node], answer)

    def _leave_the_choice_to_lessons(self, node: Node, state: State, answer: RightAnswer) -> None:
        """An advantage looks one turn ahead, so it would have the doctor answer far too early."""
        asking = self._written("", len(state.consultation.turns) + 1)
        for reply in node.children:
            reply.left_to_lessons = len(common_start([asking, answer.marker])) + 1

    def _lessons(
        self, state: State, answer: RightAnswer, stopping: float | None, rng: random.Random
    ) -> Iterator[Lesson]:
        """Before the last turn, the answer's marker is only context: it would teach stopping."""
        weights, consultation = self.weights, state.consultation
        number = len(consultation.turns) + 1
        is_last = number == consultation.max_turns
        given = 0 if is_last else len(answer.marker)
        yield Lesson(answer.marker + answer.forms[0], given, weights.answer)
        if not is_last and consultation.allows(Treat):
            yield from self._on_treating(consultation)
        if is_last or not consultation.allows(Ask):
            return
        marker = self._written("", number)
        if stopping is not None:
            yield Lesson(answer.marker if stopping > 0 else marker, 0, weights.stop * abs(stopping))
        told, untold = _questions(consultation)
        for question in told if weights.repeat else ():
            yield Lesson(self._written(question, number), len(marker), weights.repeat, avoid=True)
        if weights.hindsight and len(untold) > weights.hindsight_facts:
            untold = rng.sample(untold, weights.hindsight_facts)
        given = 0 if stopping is None else len(marker)
        for question in untold if weights.hindsight else ():
            yield Lesson(self._written(question, number), given, weights.hindsight / len(untold))

    def _on_treating(self, state: Consultation) -> Iterator[Lesson]:
        """Each treatment that helps counts in full, so that its probability comes to follow its
        chance of helping. One that has not been checked for would help only by luck, so its check
        is taught in its place, if nothing else would help."""
        if state.was_helped:
            return
        tried, weights = {one.treatment for one in state.treatments}, self.weights
        steps_left, checks = state.max_turns - 1 - len(state.turns), dict[str, list[Inquiry]]()
        for one in state.case.treatment_effects:
            if one.contraindication or one.effect == "harms" or one.name in tried:
                yield replace(self._treating(one.name), weight=weights.harm, avoid=True)
            elif one.effect == "helps":
                checks[one.name] = self.precautions.outstanding(one.name, state)
        for name in (ready := [name for name, needed in checks.items() if not needed]):
            yield (
                replace(self._treating(name), given=0) if steps_left == 1 else self._treating(name)
            )
        for needed in () if ready else checks.values():
            if len(needed) < steps_left:
                tokens = self.codec.encode_reply(state.write_step(needed[0]))
                yield Lesson(tokens, 0, weights.treatment * _CHECK)

    def _treating(self, name: str) -> Lesson:
        """Which to give, and not when."""
        marker = self.codec.encode_reply(Treat.marker, finished=False)
        tokens = self.codec.encode_reply(Treat(name).written(), finished=False)
        return Lesson(tokens, len(common_start([marker, tokens])), self.weights.treatment)

    def _written(self, question: str, number: int) -> Tokens:
        return self.codec.encode_reply(Ask(question).written(number).rstrip(), finished=False)


def _questions(state: Consultation) -> tuple[list[str], list[str]]:
    """Those that have had their response, and those for the facts that are still untold."""
    told = dict.fromkeys(filter(None, map(plain_question, state.case.opening.splitlines())))
    told |= dict.fromkeys(turn.action.text for turn in state.turns if isinstance(turn.action, Ask))
    heard = {turn.observation for turn in state.turns}
    untold = (question_for(fact) for fact in state.case.facts if fact not in heard)
    return [*told], [question for question in untold if question not in told]


def gains_of_stopping(tree: Tree) -> dict[Node, float]:
    """In a tree whose turns cost something: how much more each state's belief is worth than what
    going on led to. A dialogue counts as the belief of its last state, which luck plays no part in.

    Where the doctor did not go on, one more question is taken to remove a share of the doubt.
    With no lesson there, a doctor who had learnt to stop too early would never learn better.
    """
    nodes = [node for node in tree.nodes() if not node.terminal]
    if not (prices := [-node.reward for node in nodes if node.reward < 0]):
        return {}
    worth: dict[Node, float] = {}
    gains: dict[Node, float] = {}
    for state in reversed(nodes):
        onward = [one.reward + worth[one] for one in state.kept_children if not one.terminal]
        worth[state] = fmean(onward) if onward else state.answering
        guess = min(prices) - _DOUBT_REMOVED * state.doubt
        gains[state] = state.answering - worth[state] if onward else guess
    return gains
