"""Responses that a patient might as well have given: those of others with the same answer.

On a few thousand records, a model that always heard a patient's own would learn the patients by
heart. The price is that findings become independent of each other, given the answer.
"""

import random
from collections import defaultdict
from collections.abc import Sequence

from diagtree.data.case import Case
from diagtree.env.patients import CANNOT_ANSWER, question_for


class Lookalikes:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._records: dict[str, list[dict[str, str | None]]] = defaultdict(list)
        self._questions: dict[str, dict[str, str]] = defaultdict(dict)
        for case in cases:
            responses = {question_for(fact): fact for fact in case.facts}
            self._records[case.truth].append({**responses, **_settled(case)})
            self._questions[case.truth] |= responses

    def response(self, case: Case, question: str, rng: random.Random) -> str:
        """Of a case whose opening left the question open, as this one's must."""
        while True:
            if response := rng.choice(self._records[case.truth]).get(question, CANNOT_ANSWER):
                return response

    def redrawn(self, case: Case, rng: random.Random) -> Case:
        """With the same opening, and each question's response drawn afresh."""
        settled = _settled(case)
        unsettled = (one for one in self._questions[case.truth] if one not in settled)
        responses = (self.response(case, question, rng) for question in unsettled)
        facts = [fact for fact in case.facts if question_for(fact) in settled]
        facts += [response for response in responses if response != CANNOT_ANSWER]
        return case.model_copy(update={"facts": tuple(facts)})


def _settled(case: Case) -> dict[str, None]:
    """The questions that the opening answers."""
    return dict.fromkeys(map(question_for, case.opening.splitlines()))
