"""The Bayesian doctor, who knows the clinic's probabilities and acts by information gain."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import log

from diagtree.env.actions import Ask, Order
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import Doctor, Duty
from diagtree.env.environment import Visit
from diagtree.inference.endpoint import Reply
from diagtree.toy.clinic import Clinic, Evidence, question_about

CERTAIN = 0.99


def information_gain(clinic: Clinic, belief: Mapping[str, float], source: str) -> float:
    """The mutual information, in nats, between the condition and a symptom or an exam."""
    chances = clinic.chances[source]
    gain = 0.0
    for outcome in next(iter(chances.values())):
        joint = {condition: belief[condition] * chances[condition][outcome] for condition in belief}
        overall = sum(joint.values())
        gain += sum(joint[c] * log(chances[c][outcome] / overall) for c in belief)
    return gain


@dataclass(frozen=True)
class BayesianDoctor(Doctor):
    """It keeps to the budget and orders nothing unsafe, but takes no other heed of prices.

    It reads each response from the case, and a number only as low, normal or high. Being greedy
    too, it is a strong reference and not an upper bound.
    """

    clinic: Clinic

    async def consult(self, start: Consultation, visit: Visit, seed: int) -> Consultation:
        """Takes the most informative step until it is certain, or has only the answer's turn."""
        clinic, state = self.clinic, start
        truth = clinic.evidence(state.case)
        known: dict[str, str] = {}
        while len(state.turns) + 1 < state.max_turns:
            belief = clinic.posterior(state.case, known)
            open_to_it = [s for s in truth if s not in known and self._allowed(state, s)]
            if not open_to_it or max(belief.values()) >= CERTAIN:
                break
            source = max(open_to_it, key=lambda name: information_gain(clinic, belief, name))
            if source in clinic.exams:
                likeliest = max(belief, key=belief.__getitem__)
                reply = Order(source).written(likeliest, "", first=not state.exams)
            else:
                reply = f"{Ask.marker} {question_about(clinic.symptoms[source])}"
            known[source] = truth[source]
            with visit.turn(state, seed) as responders:
                state = await state.step(reply, responders)
        return state.conclude(self._answer(state, known))

    async def forced_reply(self, state: Consultation, duty: Duty, seed: int) -> Reply:
        """An answer from the opening or, if anything is shown, from all that could be learnt."""
        assert duty == "answer"
        known = {
            source: outcome
            for source, outcome in self.clinic.evidence(state.case).items()
            if state.shown and state.allows(Order if source in self.clinic.exams else Ask)
        }
        return Reply(self._answer(state, known), cut_short=False)

    def _allowed(self, state: Consultation, source: str) -> bool:
        if (exam := self.clinic.exams.get(source)) is None:
            return state.allows(Ask)
        safe = source not in state.case.unsafe_exams
        return state.allows(Order) and safe and exam.price <= state.allowance

    def _answer(self, state: Consultation, known: Evidence) -> str:
        return state.write_belief(self.clinic.posterior(state.case, known))
