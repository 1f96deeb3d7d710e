"""How the scripted teacher treats: by what has helped other training cases with this answer."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from diagtree.data.case import Case
from diagtree.env.actions import Treat
from diagtree.env.consultation import Consultation
from diagtree.env.environment import Visit
from diagtree.env.precautions import Precautions, check_for
from diagtree.utils.seeds import derive_seed


class Prescriber:
    """It checks for a treatment's contraindications before it gives it, and tries another if the
    first fails. It does not know beforehand what will help this patient."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._helped: dict[str, Counter[str]] = defaultdict(Counter)
        self._allowed: dict[str, Counter[str]] = defaultdict(Counter)
        self._precautions = Precautions(cases)
        for case in cases:
            for one in case.treatment_effects:
                if not one.contraindication:
                    self._allowed[case.truth][one.name] += 1
                    self._helped[case.truth][one.name] += one.effect == "helps"

    async def treat(self, state: Consultation, visit: Visit, seed: int, guess: str) -> Consultation:
        """Once for the `guess`, and then for the truth while the turns allow."""
        rng, case = random.Random(seed), state.case
        first = self._in_order(guess, rng)[:1]
        later = [
            one
            for one in self._in_order(case.truth, rng)
            if one.text not in {t.text for t in first}
        ]
        listed = {one.name: one for one in case.treatment_effects}
        for treat in first + later:
            steps = self._precautions.outstanding(name := treat.text, state)
            if len(state.turns) + len(steps) + 1 >= state.max_turns:
                continue
            if name in listed and (why := listed[name].contraindication):
                found_by = check_for(why, case)
                steps = steps[: steps.index(found_by) + 1] if found_by in steps else []
            else:
                steps.append(treat)
            for step in steps:
                with visit.turn(state, derive_seed(seed, len(state.turns))) as responders:
                    state = await state.act(state.write_step(step), step, responders)
            if state.was_helped:
                break
        return state

    def _in_order(self, answer: str, rng: random.Random) -> list[Treat]:
        """At random, with the more helpful ones likelier to come first."""
        helped, allowed = +self._helped[answer], self._allowed[answer]
        chances = {name: helped[name] / allowed[name] for name in helped}
        names = sorted(chances, key=lambda name: rng.expovariate(chances[name]))
        return [Treat(name, chances[name]) for name in names]
