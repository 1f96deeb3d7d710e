"""A teacher that needs no model: it asks at random, follows the reference, and answers rightly."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from diagtree.data.case import Case
from diagtree.env.actions import Ask, Order
from diagtree.env.consultation import Consultation
from diagtree.env.environment import Environment
from diagtree.env.patients import question_for
from diagtree.utils.seeds import derive_seed


class ScriptedTeacher:
    """It knows the training cases and no medicine. It shows the format, what findings mean and
    which are relevant. Which of them tell the options apart is left to RL."""

    def __init__(self, cases: Sequence[Case]) -> None:
        counts = Counter(fact for case in cases for fact in case.facts)
        self._usual = {fact for fact, count in counts.items() if 2 * count > len(cases)}
        self._similar = defaultdict(list)
        for case in cases:
            self._similar[self._kind(case)].append(case)

    async def consult(self, state: Consultation, env: Environment, seed: int) -> Consultation:
        """Questions fill the turns that the reference's orders leave. Where it may, it asks one."""
        room = max(state.max_turns - (2 if state.allows(Ask) else 1), 0)
        orders = state.case.trajectory()[:room] if state.allows(Order) else ()
        if state.allows(Ask):
            state = await self._ask(state, state.max_turns - 1 - len(orders), env, seed)
        if state.ended:
            return state
        for step in orders:
            state = state.follow(step)
        return _answered(state)

    def note(self, state: Consultation, seed: int) -> Consultation:
        """Some findings shown, from one to all but mostly few, and the answer at once."""
        rng, hidden = random.Random(seed), state.hidden()
        shown = self._notable(hidden, round(len(hidden) ** rng.random()), rng)
        return _answered(replace(state, shown=tuple(shown)))

    async def _ask(
        self, state: Consultation, count: int, env: Environment, seed: int
    ) -> Consultation:
        rng, case = random.Random(seed), state.case
        # Were they always this patient's findings, the questions alone would give the answer away.
        source = rng.choice([case, rng.choice(self._similar[self._kind(case)])])
        visit = env.visit(case, seed)
        for turn, fact in enumerate(self._notable(source.facts, count, rng)):
            with visit.turn(state, derive_seed(seed, turn)) as responders:
                state = await state.step(Ask(question_for(fact)).written(turn + 1), responders)
            if state.ended:
                break
        return state

    @staticmethod
    def _kind(case: Case) -> frozenset[str] | str:
        return frozenset(case.options.values()) or case.id

    def _notable(self, findings: Sequence[str], count: int, rng: random.Random) -> list[str]:
        """Some, in random order. One that most cases have, such as a denial, is seldom drawn."""
        drawn = sorted(
            findings, key=lambda finding: rng.expovariate(0.01 if finding in self._usual else 1)
        )[:count]
        return rng.sample(drawn, len(drawn))


def _answered(state: Consultation) -> Consultation:
    return state.conclude(state.write_answer(state.right_answer, state.case.rationale))
