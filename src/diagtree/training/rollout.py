"""A round's search: a tree for each case, all growing at once. And validation."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from diagtree.cases.case import Case
from diagtree.concurrency import run_each
from diagtree.config import TrainStage
from diagtree.consult.chat import Tokens
from diagtree.consult.consultation import Ending
from diagtree.consult.environment import Environment, begin
from diagtree.consult.grading import is_correct, score_orders, whole_reward
from diagtree.consult.patients import SteadyPatient
from diagtree.engines.doctor import LocalDoctor
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.search import grow
from diagtree.rl.tree import Node, Tree, Truth
from diagtree.seeds import derive_seed
from diagtree.text import common_start
from diagtree.training.appraisal import Appraiser, Stakes


@dataclass(frozen=True)
class Rollout:
    trees: list[Tree]
    failed: int
    """Trees that an outage cut short. They are not trained on."""
    cache_hit_rate: float
    """The share of the sampler's prompt tokens that it did not compute again."""


@dataclass(frozen=True)
class Validation:
    valid_reward: float
    valid_accuracy: float
    valid_exam_f1: float
    """The mean of each case's, and 0 for a case that allows no exams."""
    valid_cost: float


def cases_for_round(cases: Sequence[Case], count: int, number: int, seed: int) -> list[Case]:
    """Rounds, from 1, go through the cases in a new order on each pass."""
    count = min(count, len(cases))
    epoch, place = divmod(number - 1, len(cases) // count)
    order = random.Random(derive_seed(seed, "order", epoch)).sample(cases, len(cases))
    return order[place * count : (place + 1) * count]


class Encounter:
    """One case's tree as it grows: the state at each node, and the one patient behind them all."""

    def __init__(self, case: Case, seed: int, doctor: LocalDoctor, world: Environment) -> None:
        self.seed, self._doctor, self._world = seed, doctor, world
        self._patient, self._workup = SteadyPatient(world.patient, seed), world.workup(case, seed)
        start = doctor.begin(begin(case, world.config))
        root = Node(observation=start.consultation.prompt(), observation_tokens=start.context)
        self.tree, self.states = Tree(case.id, root), {root: start}
        self.prompt_tokens = self.cached_tokens = 0

    def truth(self) -> Truth:
        start, codec = self.states[self.tree.root].consultation, self._doctor.codec
        marker = codec.encode_reply(start.answer_marker, finished=False)
        whole = codec.encode_reply(f"{start.answer_marker} {start.right_answer}", finished=False)
        given = len(common_start([marker, whole]))
        return Truth(whole[:given], whole[given:])

    async def stakes(self, node: Node) -> Stakes:
        state, reward = self.states[node].consultation, self._world.reward
        case = state.case
        other = next((key for key in case.options if key != case.answer), "Unknown")
        right, wrong = (
            state.end(state.write_answer(answer), Ending.ANSWERED, answer)
            for answer in (case.answer, other)
        )
        return Stakes(await reward.of_turn(right, True), await reward.of_turn(wrong, False))

    async def take_turn(self, parent: Node, seed: int) -> Node:
        """A child of `parent`, still without its value."""
        before, judge = self.states[parent], self._world.judge
        step = await self._doctor.take_turn(before, self._patient, self._workup, seed)
        self.prompt_tokens += len(before.context)
        self.cached_tokens += step.sample.cached_tokens
        consultation = step.state.consultation
        turn, correct = consultation.turns[-1], await is_correct(consultation, judge)
        node = Node(
            reply=turn.reply,
            observation=turn.observation,
            reply_tokens=step.sample.tokens,
            observation_tokens=step.observation_tokens,
            logprobs=step.sample.logprobs,
            reward=await self._world.reward.of_turn(consultation, correct),
            terminal=consultation.ended is not None,
            correct=correct,
        )
        if turn.report:
            node.source, node.price = turn.report.source, turn.report.price
            node.leaked = turn.report.leaked
        if not node.terminal:
            self.states[node] = step.state
        return node


async def roll_out(
    cases: Sequence[Case],
    number: int,
    doctor: LocalDoctor,
    world: Environment,
    appraiser: Appraiser | None,
    algorithm: Algorithm,
    config: TrainStage,
) -> Rollout:
    async def search(case: Case) -> tuple[Tree, int, int]:
        encounter = Encounter(case, derive_seed(config.seed, number, case.id), doctor, world)
        tree = encounter.tree

        async def appraise(node: Node, before: Tokens) -> None:
            if appraiser:
                stakes = await encounter.stakes(node) if tree.truth and not node.terminal else None
                await appraiser.appraise(node, before, tree.truth, stakes)

        async def extend(parent: Node, seed: int) -> Node:
            node = await encounter.take_turn(parent, seed)
            await appraise(node, encounter.states[parent].context)
            return node

        if appraiser and appraiser.needs_truth:
            tree.truth = encounter.truth()
        await appraise(tree.root, ())
        await grow(tree, extend, algorithm, config.max_turns, encounter.seed)
        return tree, encounter.cached_tokens, encounter.prompt_tokens

    grown = await run_each(search, cases, f"round {number}", config.consult)
    trees, cached, prompted = zip(*grown, strict=True)
    return Rollout(list(trees), len(cases) - len(trees), sum(cached) / sum(prompted))


async def validate(
    cases: Sequence[Case], doctor: LocalDoctor, world: Environment, config: TrainStage
) -> Validation:
    """One greedy consultation for each case."""
    greedy = doctor.at_temperature(0.0)

    async def consult(case: Case) -> tuple[float, bool, float, float]:
        seed = derive_seed(config.seed, "validate", case.id)
        end = await greedy.consult(
            begin(case, config), world.patient, world.workup(case, seed), seed
        )
        correct = await is_correct(end, world.judge)
        reward = await whole_reward(end, correct, world.reward)
        f1 = (await score_orders(end, world.judge)).f1 if end.may_order else 0.0
        return reward, correct, f1, end.cost

    outcomes = await run_each(consult, cases, "validation", config.consult)
    return Validation(*map(fmean, zip(*outcomes, strict=True)))
