"""Naive Bayes over the findings that recur in the training cases, and the doctor who uses it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, softmax

from diagtree.data.case import Case
from diagtree.env.actions import Ask
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import Doctor, Duty
from diagtree.env.environment import Visit
from diagtree.env.patients import CANNOT_ANSWER, question_for
from diagtree.inference.endpoint import Reply
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import fold

_MOST_QUESTIONS = 2000
_RECURRING = 5
"""Responses that fewer cases give count as one outcome of their question."""
_SMOOTHING = 0.03
"""With much more, a rare condition pays for each of hundreds of findings that it never has."""
_RARE = ""
_NEVER_MET = -1e9


class NaiveBayes:
    """A *cell* is one outcome of one question. A question's cells are side by side."""

    def __init__(self, cases: Sequence[Case], smoothing: float = _SMOOTHING) -> None:
        self._smoothing = smoothing
        heard: dict[str, Counter[str]] = defaultdict(Counter)
        for fact, count in Counter(fact for case in cases for fact in case.facts).items():
            heard[question_for(fact)][fact] = count
        self.questions = sorted(heard, key=lambda one: -heard[one].total())[:_MOST_QUESTIONS]
        self.frequencies = np.array([heard[question].total() for question in self.questions])
        self.places = {question: place for place, question in enumerate(self.questions)}
        self._cells: dict[tuple[int, str], int] = {}
        for place, question in enumerate(self.questions):
            usual = [fact for fact, count in heard[question].items() if count >= _RECURRING]
            rare = [_RARE] if len(usual) < len(heard[question]) else []
            for response in [CANNOT_ANSWER, *usual, *rare]:
                self._cells[place, response] = len(self._cells)
        self._question_of = np.array([place for place, _ in self._cells], dtype=int)
        sizes = Counter(fold(case.truth) for case in cases)
        self.answers = {answer: row for row, answer in enumerate(sizes)}
        self.names = {fold(case.truth): case.truth for case in cases}
        self._fit(cases, np.array([*sizes.values()])[:, None])

    def _fit(self, cases: Sequence[Case], sizes: np.ndarray) -> None:
        """What a patient volunteers is evidence of its own, and leaves that question unasked."""
        counts = np.zeros((len(self.answers), len(self._cells)))
        told = np.zeros((len(self.answers), len(self.questions)))
        for case in cases:
            row, volunteered = self.answers[fold(case.truth)], self.volunteered(case)
            told[row, volunteered] += 1
            for place, fact in self.responses_of(case).items():
                counts[row, self._cell(place, fact)] += place not in volunteered
        silent = np.array([self._cells[at, CANNOT_ANSWER] for at in self.places.values()], int)
        counts[:, silent] = sizes - told - np.add.reduceat(counts, silent, axis=1)
        counts += self._smoothing
        self._chances = counts / np.add.reduceat(counts, silent, axis=1)[:, self._question_of]
        self._entropies = np.add.reduceat(entr(self._chances), silent, axis=1)
        telling = (told + self._smoothing) / (sizes + 2 * self._smoothing)
        self._prior = np.log(sizes[:, 0]) + np.log1p(-telling).sum(1)
        self._telling_odds = np.log(telling / (1 - telling))

    def volunteered(self, case: Case) -> list[int]:
        """The questions that the opening answers."""
        questions = dict.fromkeys(map(question_for, case.opening.splitlines()))
        return [self.places[question] for question in questions if question in self.places]

    def responses_of(self, case: Case) -> dict[int, str]:
        asked = ((self.places.get(question_for(fact)), fact) for fact in case.facts)
        return {place: fact for place, fact in asked if place is not None}

    def scores(self, volunteered: list[int]) -> np.ndarray:
        """Each answer's log-probability after the opening, but for a constant."""
        return np.asarray(self._prior + self._telling_odds[:, volunteered].sum(1))

    def evidence(self, place: int, response: str) -> np.ndarray:
        """What a response adds to the scores."""
        return np.asarray(np.log(self._chances[:, self._cell(place, response)]))

    def gains(self, scores: np.ndarray) -> np.ndarray:
        """The information that each question would give about the answer."""
        belief = softmax(scores)
        overall = np.bincount(self._question_of, entr(belief @ self._chances))
        return np.asarray(np.maximum(overall - belief @ self._entropies, 1e-9))

    def belief(self, state: Consultation, scores: np.ndarray) -> dict[str, float]:
        """Over the case's options, or else the answers met in training, as a doctor writes them."""
        by_answer = dict(zip(self.answers, scores.tolist(), strict=True))
        choices = state.case.options or {name: name for name in self.names.values()}
        own = [by_answer.get(fold(name), _NEVER_MET) for name in choices.values()]
        return dict(zip(map(state.spelling_of, choices), softmax(own).tolist(), strict=True))

    def _cell(self, place: int, response: str) -> int:
        """A response that no training case gave counts as a rare one, or else as none."""
        outcomes = (place, response), (place, _RARE), (place, CANNOT_ANSWER)
        return next(self._cells[outcome] for outcome in outcomes if outcome in self._cells)


@dataclass(frozen=True)
class NaiveBayesDoctor(Doctor):
    """It asks what tells most on every turn that it has, and then gives the likeliest answer."""

    model: NaiveBayes

    async def consult(self, start: Consultation, visit: Visit, seed: int) -> Consultation:
        model, state = self.model, start
        scores = model.scores(known := model.volunteered(state.case))
        turns = state.max_turns - 1 if state.allows(Ask) else 0
        for turn in range(min(turns, len(model.questions) - len(known))):
            gains = model.gains(scores)
            gains[known] = -np.inf
            known.append(place := int(gains.argmax()))
            ask = Ask(model.questions[place])
            with visit.turn(state, derive_seed(seed, turn)) as responders:
                state = await state.act(ask.written(turn + 1), ask, responders)
            scores += model.evidence(place, state.turns[-1].observation)
        return state.conclude(self._answer(state, scores))

    async def forced_reply(self, state: Consultation, duty: Duty, seed: int) -> Reply:
        scores = self.model.scores(self.model.volunteered(state.case))
        return Reply(self._answer(state, scores), cut_short=False)

    def _answer(self, state: Consultation, scores: np.ndarray) -> str:
        return state.write_belief(self.model.belief(state, scores))
