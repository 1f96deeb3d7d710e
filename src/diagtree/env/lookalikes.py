"""Responses that a patient might as well have given: those of others with the same answer.

On a few thousand records, a model that always heard a patient's own would learn the patients by
heart. The price is that findings become independent of each other, given the answer.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence

from diagtree.data.case import Case
from diagtree.env.patients import CANNOT_ANSWER, plain_question, question_for

_RECURRING = 5


class Lookalikes:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._records: dict[str, list[dict[str, str | None]]] = defaultdict(list)
        self._questions: dict[str, dict[str, str]] = defaultdict(dict)
        for case in cases:
            responses = {question_for(fact): fact for fact in case.facts}
            self._records[case.truth].append({**responses, **_settled(case)})
            self._questions[case.truth] |= responses
        lines = [(case.truth, line) for case in cases for line in case.opening.splitlines()]
        rare = {one for one, count in Counter(lines).items() if count < _RECURRING}
        self._telltale = {(truth, line) for truth, line in rare if not plain_question(line)}
        self._masks = [line for truth, line in lines if (truth, line) in self._telltale]

    def disguised(self, case: Case, rng: random.Random) -> Case:
        """A line such as an age and a sex, which states no finding and is rare with this answer,
        serves only to recognise the patient. It becomes such a line of any case."""
        lines = (
            rng.choice(self._masks) if (case.truth, line) in self._telltale else line
            for line in case.opening.splitlines()
        )
        return case.model_copy(update={"opening": "\n".join(lines)})

    def response(self, case: Case, question: str, rng: random.Random) -> str:
        """Of a case whose opening left the question open, as this one's must."""
        while True:
            if response := rng.choice(self._records[case.truth]).get(question, CANNOT_ANSWER):
                return response

    def redrawn(self, case: Case, rng: random.Random) -> Case:
        """Disguised, and with each question's response drawn afresh. A case with treatments stays
        as it is, since their effects rest on its own facts."""
        if case.treatment_effects:
            return case
        settled = _settled(case)
        unsettled = (one for one in self._questions[case.truth] if one not in settled)
        responses = (self.response(case, question, rng) for question in unsettled)
        facts = [fact for fact in case.facts if question_for(fact) in settled]
        facts += [response for response in responses if response != CANNOT_ANSWER]
        return self.disguised(case, rng).model_copy(update={"facts": tuple(facts)})


def _settled(case: Case) -> dict[str, None]:
    """The questions that the opening answers."""
    return dict.fromkeys(map(question_for, case.opening.splitlines()))
