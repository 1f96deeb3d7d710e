"""How good a finished consultation is, and the reward that follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from diagtree.env.actions import Order, Treat, Turn
from diagtree.env.config import RewardConfig
from diagtree.env.consultation import Consultation, Ending
from diagtree.env.judges import Judge
from diagtree.env.ranking import candidates_of, score_ranking, scored
from diagtree.utils.settings import Custom, build


@dataclass(frozen=True, slots=True)
class ExamScore:
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / total if total else 0.0


async def is_correct(consultation: Consultation, judge: Judge) -> bool:
    """An option needs no judge."""
    case, answer = consultation.case, consultation.answer
    if answer is None or case.options:
        return answer == case.answer
    if case.asks_for == "plan":
        return await judge.same_plan(answer, case)
    return await judge.same_diagnosis(answer, case.answer)


def prognosis_error(turn: Turn) -> float | None:
    """The Brier score of the chance that a treatment was given of helping, if it was given one."""
    if not (isinstance(turn.action, Treat) and turn.treatments) or turn.action.prognosis is None:
        return None
    return (turn.action.prognosis - any(one.effect == "helps" for one in turn.treatments)) ** 2


async def score_exams(ordered: Sequence[str], key: Sequence[str], judge: Judge) -> ExamScore:
    """An order earns only if it matches a key exam that no earlier order did."""
    if not ordered or not key:
        both_empty = float(not ordered and not key)
        return ExamScore(both_empty, both_empty)
    matched: set[int] = set()
    earning = 0
    for places in await judge.match_exams(ordered, key):
        earning += bool(places - matched)
        matched |= places
    return ExamScore(earning / len(ordered), len(matched) / len(key))


async def score_orders(consultation: Consultation, judge: Judge) -> ExamScore:
    ordered = [result.exam for result in consultation.exams]
    return await score_exams(ordered, consultation.case.key_exam_names(), judge)


@runtime_checkable
class Reward(Protocol):
    async def of_turn(self, state: Consultation, correct: bool) -> float:
        """For the last turn taken. `correct` says that it ended on the right answer."""


@dataclass(frozen=True)
class WeightedReward:
    weights: RewardConfig
    judge: Judge

    async def of_turn(self, state: Consultation, correct: bool) -> float:
        """An order is paid at once for the change that it makes to the exam F1. Were the F1 paid
        at the end, ATPO would see it only through its critic, which cannot know the key exams."""
        weights, judge = self.weights, self.judge
        reward = 0.0 - weights.turn
        for exam in (exams := state.turns[-1].exams):
            reward -= weights.price * exam.price + weights.unsafe * exam.unsafe
        if state.turns[-1].treatments:
            reward += self._of_treating(state)
        if state.ended:
            reward += await self._of_ending(state, correct)
        if weights.exam_f1 and state.allows(Order) and (exams or len(state.turns) == 1):
            before = state.earlier(len(state.turns) - 1)
            paid = (await score_orders(before, judge)).f1 if before.turns else 0.0
            reward += weights.exam_f1 * ((await score_orders(state, judge)).f1 - paid)
        return reward

    async def _of_ending(self, end: Consultation, correct: bool) -> float:
        """A differential earns by its Brier score, from `wrong` for the worst to `correct` for the
        best. A severe miss is charged apart: a weight on that score would pay for overstating."""
        weights, case = self.weights, end.case
        ranking = scored(candidates_of(end), 0 if correct else None)
        earned = weights.correct if correct else weights.wrong
        if end.differential:
            ranking = await score_ranking(end, self.judge)
            earned = weights.correct - (weights.correct - weights.wrong) * ranking.brier / 2
        earned = weights.finished + earned if end.ended is Ending.ANSWERED else weights.unanswered
        is_missed = weights.severe_miss and not ranking.in_top and case.is_severe(case.truth)
        return earned - weights.severe_miss if is_missed else earned

    def _of_treating(self, state: Consultation) -> float:
        """A good outcome is paid at once, and taken back if harm follows. Only the first treatment
        that helps is needed. No prognosis counts as an even chance."""
        weights, turn = self.weights, state.turns[-1]
        before = state.earlier(len(state.turns) - 1)
        error = prognosis_error(turn)
        return (
            weights.good_outcome * (state.has_good_outcome - before.has_good_outcome)
            - weights.contraindicated * sum(one.is_harmful for one in turn.treatments)
            - weights.needless * (len(turn.treatments) - (state.was_helped - before.was_helped))
            - weights.price * sum(one.price for one in turn.treatments)
            - weights.prognosis * (0.25 if error is None else error)
        )


async def whole_reward(end: Consultation, correct: bool, reward: Reward) -> float:
    earlier = map(end.earlier, range(1, len(end.turns)))
    return sum([await reward.of_turn(s, correct and s is end) for s in [*earlier, end]])


def make_reward(config: RewardConfig | Custom, judge: Judge) -> Reward:
    if not isinstance(config, Custom):
        return WeightedReward(config, judge)
    custom: Reward = build("reward", config, Reward)
    return custom
