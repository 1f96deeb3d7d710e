"""A teacher for cases whose findings recur: naive Bayes, fitted to the training cases."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.special import entr, softmax

from diagtree.data.case import Case
from diagtree.env.actions import Ask, Turn
from diagtree.env.consultation import Consultation
from diagtree.env.environment import Environment
from diagtree.env.patients import CANNOT_ANSWER, question_for
from diagtree.sft.scripted import ScriptedTeacher

_QUESTIONS = 150
_RESPONSES = 3  # to each question: yes, no and unsure
_SMOOTHING = 0.3


class NaiveBayesTeacher(ScriptedTeacher):
    """It asks by information gain, and never by the answer, so its questions give nothing away.

    Each response is drawn from those of all the cases with this answer. On a few thousand real
    records, a student would otherwise learn the patients by heart.
    """

    def __init__(self, cases: Sequence[Case], sharpness: float) -> None:
        super().__init__(cases)
        self._sharpness = sharpness
        heard: dict[str, Counter[str]] = defaultdict(Counter)
        for case in cases:
            for fact in case.facts:
                heard[question_for(fact)][fact] += 1
        self._questions = sorted(heard, key=lambda question: -heard[question].total())[:_QUESTIONS]
        self._places = {question: place for place, question in enumerate(self._questions)}
        self._responses = [
            [CANNOT_ANSWER, *(fact for fact, _ in heard[question].most_common(_RESPONSES))]
            for question in self._questions
        ]
        totals = Counter(case.truth for case in cases)
        self._answers = {truth: row for row, truth in enumerate(totals)}
        self._counts = self._count(cases)
        sizes = np.array([*totals.values()])[:, None]
        told = (sizes - self._counts.sum(-1) + _SMOOTHING) / (sizes + 2 * _SMOOTHING)
        self._prior = np.log(sizes[:, 0]) + np.log1p(-told).sum(1)
        self._told_odds = np.log(told / (1 - told))
        smoothed = self._counts + _SMOOTHING
        self._chances = smoothed / smoothed.sum(-1, keepdims=True)
        self._entropies = entr(self._chances).sum(-1)

    async def _ask(
        self, state: Consultation, count: int, env: Environment, seed: int
    ) -> Consultation:
        rng, known = np.random.default_rng(seed), self._told(state.case)
        scores = self._prior + self._told_odds[:, known].sum(1)
        for turn in range(min(count, len(self._questions) - len(known))):
            belief = softmax(scores)
            overall = entr(np.tensordot(belief, self._chances, 1)).sum(-1)
            gains = np.maximum(overall - belief @ self._entropies, 1e-9)
            draws = self._sharpness * np.log(gains) + rng.gumbel(size=len(gains))
            draws[known] = -np.inf
            known.append(place := int(draws.argmax()))
            heard = self._counts[self._answers[state.case.truth], place].cumsum()
            outcome = int(heard.searchsorted(rng.random() * heard[-1], "right")) if heard[-1] else 0
            scores = scores + np.log(self._chances[:, place, outcome])
            ask = Ask(self._questions[place])
            state = state.add(Turn(ask.written(turn + 1), ask, self._responses[place][outcome]))
        return state

    def _told(self, case: Case) -> list[int]:
        """The questions that the opening answers."""
        questions = dict.fromkeys(map(question_for, case.opening.splitlines()))
        return [self._places[question] for question in questions if question in self._places]

    def _count(self, cases: Sequence[Case]) -> np.ndarray:
        """By answer, question and response, over the cases whose opening left the question open."""
        counts = np.zeros((len(self._answers), len(self._questions), _RESPONSES + 1))
        cells = {
            fact: (place, outcome)
            for place, responses in enumerate(self._responses)
            for outcome, fact in enumerate(responses)
        }
        for case in cases:
            outcomes = np.zeros(len(self._questions), dtype=int)
            for place, outcome in filter(None, map(cells.get, case.facts)):
                outcomes[place] = outcome
            untold = np.delete(np.arange(len(outcomes)), self._told(case))
            counts[self._answers[case.truth], untold, outcomes[untold]] += 1
        return counts
