"""The doctor whose treatment can be expected to do best, found by searching every plan.

A *world* is a condition with a set of hidden risks. Findings are independent given the world, so
their order does not matter, and what is known is a set of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod

import numpy as np

from diagtree.env.actions import Ask, Inquiry, Order, Treat, Turn
from diagtree.env.consultation import Consultation
from diagtree.env.environment import Visit
from diagtree.toy.bayes import CERTAIN, BayesianDoctor, information_gain
from diagtree.toy.clinic import question_about, statement
from diagtree.toy.treating import AskedRisk, TreatingClinic

HORIZON = 5
"""The most steps that are planned exactly. Any further ones are planned two at a time."""
_TIE = 1e-12
_Finding = tuple[Inquiry, str]


class Planner:
    """For the patients who have these options, and state these risks."""

    def __init__(self, clinic: TreatingClinic, group: list[str], stated: frozenset[str]) -> None:
        self.conditions, risks = group, clinic.hidden_risks
        patterns = [
            dict(zip(risks, one, strict=True)) for one in product([0, 1], repeat=len(risks))
        ]
        self._worlds = worlds = list(product(group, patterns))
        self._prior = np.array(
            [
                clinic.conditions[condition].prior
                * prod(risk.chance if has[k] else 1 - risk.chance for k, risk in risks.items())
                for condition, has in worlds
            ]
        )
        self._chances: dict[_Finding, np.ndarray] = dict(self._findings(clinic, stated))
        self._cures: dict[Inquiry, np.ndarray] = {}
        gains: dict[Inquiry, np.ndarray] = {}
        for name, remedy in clinic.treatments.items():
            safe = np.array([not any(map(has.get, remedy.unsafe_with)) for _, has in worlds])
            cure = safe * np.array([remedy.helps.get(condition, 0) for condition, _ in worlds])
            if cure.any() and stated.isdisjoint(remedy.unsafe_with):
                self._cures[Treat(name)] = cure
                self._chances[Treat(name), "none"] = safe - cure
                gains[Treat(name)] = cure - clinic.harm * ~safe
        self.steps = list(dict.fromkeys(step for step, _ in self._chances))
        self._rows = {finding: row for row, finding in enumerate(self._chances)}
        self._table = np.array([*self._chances.values()])
        self._step_of = np.array([self.steps.index(step) for step, _ in self._chances])
        self._gain = np.array([gains.get(step, 0 * self._prior) for step in self.steps])
        self._values: dict[tuple[frozenset[int], int], float] = {}

    def weights(self, known: list[_Finding]) -> np.ndarray:
        """Each world's probability, but for a constant."""
        cured = [self._cures[step] for step, outcome in known if outcome == "helps"]
        found = [self._chances[one] for one in known if one in self._chances]
        return np.asarray(np.prod([self._prior, *found, *cured], axis=0))

    def belief(self, known: list[_Finding]) -> dict[str, float]:
        weights = self.weights(known).reshape(len(self.conditions), -1).sum(1)
        return dict(zip(self.conditions, (weights / weights.sum()).tolist(), strict=True))

    def prognosis(self, known: list[_Finding], treatment: Inquiry) -> float:
        weights = self.weights(known)
        return float(self._cures[treatment] @ weights / weights.sum())

    def prospects(self, known: list[_Finding], left: int) -> np.ndarray:
        """For each step, if it is next and the best ones follow: the chance of a good outcome,
        less the clinic's `harm` times that of a contraindicated treatment."""
        rows = frozenset(self._rows[one] for one in known if one in self._rows)
        weights, tried = self.weights(known), [step for step, _ in known]
        untried = [step not in tried for step in self.steps]
        return np.asarray(self._prospects(rows, weights, left) * untried / weights.sum())

    def _prospects(self, rows: frozenset[int], weights: np.ndarray, left: int) -> np.ndarray:
        is_open = np.ones(len(self.steps), dtype=bool)
        is_open[self._step_of[list(rows)]] = False
        worth, after = self._gain @ weights, self._table * weights
        if left == 2:  # the last step is a treatment, so all are tried at once
            last = after @ self._gain.T * is_open
            last[np.arange(len(after)), self._step_of] = 0
            worth += np.bincount(self._step_of, last.max(1))
        elif left > 2:
            for row in np.flatnonzero(is_open[self._step_of]).tolist():
                if (key := (rows | {row}, left - 1)) not in self._values:
                    self._values[key] = self._prospects(key[0], after[row], left - 1).max()
                worth[self._step_of[row]] += self._values[key]
        return np.asarray(worth * is_open)

    def _findings(
        self, clinic: TreatingClinic, stated: frozenset[str]
    ) -> Iterator[tuple[_Finding, np.ndarray]]:
        """Each one's chance in each world. What tells no two worlds apart is left out."""
        for name, risk in clinic.hidden_risks.items():
            present = np.array([has[name] for _, has in self._worlds], dtype=float)
            if isinstance(risk, AskedRisk):
                for said, chances in [(True, present), (False, 1 - present)]:
                    yield (Ask(question_about(risk.words)), statement(risk.words, said)), chances
            else:
                yield (Order(risk.exam), risk.present), present
                yield (Order(risk.exam), risk.absent), 1 - present
        for source, table in clinic.chances.items():
            exam, first = clinic.exams.get(source), table[self.conditions[0]]
            is_safe = not exam or stated.isdisjoint(exam.unsafe_with)
            if is_safe and any(table[condition] != first for condition in self.conditions):
                for outcome in first:
                    chances = np.array([table[condition][outcome] for condition, _ in self._worlds])
                    yield (_step_for(clinic, source), outcome), chances


def _step_for(clinic: TreatingClinic, source: str) -> Inquiry:
    return Order(source) if source in clinic.exams else Ask(question_about(clinic.symptoms[source]))


@dataclass(frozen=True)
class BestDoctor(BayesianDoctor):
    """No doctor who takes one step a turn, orders nothing unsafe, and reads a number only as low,
    normal or high has better prospects. It takes no heed of prices or of a budget.
    Any turns that are left go on the diagnosis."""

    clinic: TreatingClinic
    _planners: dict[tuple[frozenset[str], ...], Planner] = field(default_factory=dict)

    async def consult(self, start: Consultation, visit: Visit, seed: int) -> Consultation:
        if not start.allows(Treat):
            return await super().consult(start, visit, seed)
        planner, state, known = self._planner(start), start, list[_Finding]()
        while step := self._next(planner, state, known):
            reply = f"{Ask.marker} {step.text}"
            if isinstance(step, Treat):
                reply = Treat(step.text, planner.prognosis(known, step)).written()
            elif isinstance(step, Order):
                belief = planner.belief(known)
                reply = step.written(max(belief, key=belief.__getitem__), "", first=not state.exams)
            with visit.turn(state, seed) as responders:
                state = await state.step(reply, responders)
            known.append((step, self._outcome(state, state.turns[-1], step)))
        return state.conclude(state.write_belief(planner.belief(known)))

    def _planner(self, start: Consultation) -> Planner:
        """Of the stated risks, only those count that forbid something of use to this group."""
        clinic, group = self.clinic, frozenset(start.case.options.values())
        useful = [one for one in clinic.treatments.values() if group & one.helps.keys()]
        forbidding = {risk for one in useful for risk in one.unsafe_with}
        for exam in clinic.exams.values():
            forbidding.update(exam.unsafe_with if group & exam.conditions() else ())
        stated = frozenset(clinic.stated_risks(start.case).keys() & forbidding)
        if (group, stated) not in self._planners:
            self._planners[group, stated] = Planner(clinic, sorted(group), stated)
        return self._planners[group, stated]

    def _next(self, planner: Planner, state: Consultation, known: list[_Finding]) -> Inquiry | None:
        if not (left := state.max_turns - 1 - len(state.turns)):
            return None
        if all(one.effect == "none" for one in state.treatments):
            prospects = planner.prospects(known, min(left, max(HORIZON - len(known), 2)))
            if prospects.max() > 0:  # checks come first among the steps, and treatments last
                return planner.steps[int((prospects >= prospects.max() - _TIE).argmax())]
        belief, done = planner.belief(known), [step for step, _ in known]
        unasked = [s for s in self.clinic.symptoms if _step_for(self.clinic, s) not in done]
        if not unasked or max(belief.values()) >= CERTAIN:
            return None
        best = max(unasked, key=lambda source: information_gain(self.clinic, belief, source))
        return _step_for(self.clinic, best)

    def _outcome(self, state: Consultation, turn: Turn, step: Inquiry) -> str:
        """Empty for an exam that was not done. A response is read from the case itself."""
        if isinstance(step, Treat):
            return turn.treatments[0].effect
        if isinstance(step, Order):
            exam = self.clinic.exams.get(step.text)
            result = "".join(one.result for one in turn.exams if one.source != "unavailable")
            return exam.outcome_of(result) if exam and result else result
        words = step.text.removeprefix("Do you have ").removesuffix("?")
        present = statement(words, True) in state.case.facts
        if words in self.clinic.symptoms.values():
            return "yes" if present else "no"
        return statement(words, present)
