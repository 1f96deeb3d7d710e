"""How good a finished consultation is, and the reward that follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from diagtree.env.actions import Order
from diagtree.env.config import RewardConfig
from diagtree.env.consultation import Consultation, Ending
from diagtree.env.judges import Judge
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
    return await judge.same_diagnosis(answer, case.answer)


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
        if state.ended is Ending.ANSWERED:
            reward += weights.finished + (weights.correct if correct else weights.wrong)
        elif state.ended:
            reward += weights.unanswered
        if weights.exam_f1 and state.allows(Order) and (exams or len(state.turns) == 1):
            before = replace(state, turns=state.turns[:-1])
            paid = (await score_orders(before, judge)).f1 if before.turns else 0.0
            reward += weights.exam_f1 * ((await score_orders(state, judge)).f1 - paid)
        return reward


async def whole_reward(end: Consultation, correct: bool, reward: Reward) -> float:
    earlier = [
        replace(end, turns=end.turns[:count], ended=None, answer=None)
        for count in range(1, len(end.turns))
    ]
    return sum([await reward.of_turn(s, correct and s is end) for s in [*earlier, end]])


def make_reward(config: RewardConfig | Custom, judge: Judge) -> Reward:
    if not isinstance(config, Custom):
        return WeightedReward(config, judge)
    custom: Reward = build("reward", config, Reward)
    return custom
