"""A rollout worker, which grows one case's tree at a call, and holds validation consultations."""

from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from diagtree.data.case import Case
from diagtree.env.actions import Answer, Order, Turn, Unparsed
from diagtree.env.config import RewardConfig
from diagtree.env.consultation import Consultation, Ending
from diagtree.env.doctors import LocalDoctor
from diagtree.env.environment import Environment, begin
from diagtree.env.patients import SteadyPatient
from diagtree.env.reward import Reward, is_correct, make_reward, score_orders, whole_reward
from diagtree.env.simulators import start_simulator
from diagtree.inference.engines import Tokens
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.search import grow
from diagtree.rl.tree import Node, Tree
from diagtree.rollout.config import RolloutConfig
from diagtree.rollout.lessons import Tutor
from diagtree.rollout.ranker import Ranker
from diagtree.rollout.snapshot import Snapshot
from diagtree.rollout.value import RightAnswer, ValueEstimator
from diagtree.trainer.networks import Networks, Weights
from diagtree.utils.concurrency import Runtime
from diagtree.utils.seeds import derive_seed


@dataclass(frozen=True)
class Inputs:
    model: Path
    world_model: Path
    cases: Sequence[Case]
    """All that it may be given. They set the usual prices, and are checked for length."""


@dataclass(frozen=True)
class Rollout:
    tree: Tree
    prompt_tokens: int
    cached_tokens: int
    replies: Counter[str]
    """How many were `fine`, `cut_short` and `unread`."""


@dataclass(frozen=True)
class Validation:
    valid_reward: float
    valid_accuracy: float
    valid_exam_f1: float
    """The mean of each case's, and 0 for a case that allows no exams."""
    valid_cost: float
    valid_good_outcome: float = 0.0
    valid_contraindicated: float = 0.0


@dataclass
class RolloutWorker:
    """A sampler, an environment and a value. A tree stays with one worker, where its caches are."""

    doctor: LocalDoctor
    env: Environment
    reward: Reward
    value: ValueEstimator | None
    tutor: Tutor | None
    networks: Networks
    seed: int
    version: int = 0
    """Of the weights that the sampler holds."""
    ranker: Ranker | None = None

    @classmethod
    def start(
        cls, runtime: Runtime, inputs: Inputs, networks: Networks, config: RolloutConfig
    ) -> Self:
        simulator = start_simulator(config.lab, inputs.world_model, config)
        env = runtime.own(Environment.open(config, simulator).priced_by(inputs.cases))
        rank = config.trainer.lora_rank
        doctor = LocalDoctor.start(inputs.model, config.engine, config.consult, config, rank)
        doctor = runtime.own(doctor.at_temperature(config.train.temperature))
        for case in inputs.cases:
            doctor.check_fit(begin(case, config))
        value = None
        if config.value or config.needs_belief:
            value = ValueEstimator.of(networks, config, config.engine, doctor.sampler)
        limit = config.consult.context_tokens
        tutor = Tutor.if_needed(doctor.codec, config.loss, limit, inputs.cases)
        reward = make_reward(config.reward, env.judge)
        ranker = None
        if (weight := config.loss.differential) and value and value.policy:
            caution = config.reward.caution if isinstance(config.reward, RewardConfig) else 0.0
            ranker = Ranker(doctor.codec, value.policy, weight, caution, limit)
        if config.train.max_staleness:
            doctor = replace(doctor, sampler=Snapshot(doctor.sampler))
        # With adapters, even version 0 is loaded: then the embedded engine shares the one base.
        version = -1 if rank else 0
        return cls(doctor, env, reward, value, tutor, networks, config.seed, version, ranker)

    def __post_init__(self) -> None:
        self.names, sampler = self.env.names, self.doctor.sampler
        self._snapshot = sampler if isinstance(sampler, Snapshot) else None

    def using_weights(self) -> AbstractAsyncContextManager[None]:
        return self._snapshot.in_use() if self._snapshot else nullcontext()

    def forget(self) -> None:
        self.doctor.sampler.forget()
        if self.env.simulator:
            self.env.simulator.forget()

    async def load(self, weights: Weights) -> None:
        async with self.loading(weights.version):
            self.networks.become(weights.networks or self.networks)

    @asynccontextmanager
    async def loading(self, version: int) -> AsyncIterator[None]:
        """Inside, nothing uses the networks, and the caller gives them that version's weights."""
        async with self._snapshot.becoming(version) if self._snapshot else nullcontext():
            yield
            if self.value:
                self.value.forget()
            if version != self.version:
                await self.doctor.sampler.load_weights(self.networks.actor.model)
                self.version = version

    async def search(self, case: Case, number: int, algorithm: Algorithm) -> Rollout:
        seed = derive_seed(self.seed, number, case.id)
        episode = await Episode(case, seed, self).begin()
        await grow(episode.tree, episode.take_turn, algorithm, self.env.config.max_turns, seed)
        if self.tutor:
            self.tutor.add_lessons(episode.tree, episode.states, episode.answer, seed)
        if self.ranker:
            async with self.using_weights():
                await self.ranker.add_lessons(episode.tree, episode.states)
        return Rollout(episode.tree, episode.prompt_tokens, episode.cached_tokens, episode.replies)

    async def consult(self, case: Case) -> Validation:
        env, seed = self.env, derive_seed(self.seed, "validate", case.id)
        greedy = self.doctor.at_temperature(0.0)
        end = await greedy.consult(begin(case, env.config), env.visit(case, seed), seed)
        correct = await is_correct(end, env.judge)
        reward = await whole_reward(end, correct, self.reward)
        f1 = (await score_orders(end, env.judge)).f1 if end.allows(Order) else 0.0
        contraindicated = any(one.contraindicated for one in end.treatments)
        return Validation(reward, correct, f1, end.cost, end.has_good_outcome, contraindicated)


def _state_of_reply(after: Consultation) -> str:
    if after.ended is Ending.TOKEN_LIMIT:
        return "cut_short"
    is_unread = after.ended is Ending.INVALID_ANSWER or isinstance(after.turns[-1].action, Unparsed)
    return "unread" if is_unread else "fine"


class Episode:
    """One case's tree as it grows: the state at each node, and the one patient behind them all."""

    def __init__(self, case: Case, seed: int, worker: RolloutWorker) -> None:
        self.case, self.seed, self._worker, env = case, seed, worker, worker.env
        self._visit = replace(env.visit(case, seed), patient=SteadyPatient(env.patient, seed))
        start = worker.doctor.begin(begin(case, env.config))
        root = Node(observation=start.consultation.prompt(), observation_tokens=start.context)
        self.tree, self.states = Tree(case.id, root, worker.version), {root: start}
        self.prompt_tokens = self.cached_tokens = 0
        self.replies = Counter[str]()
        self.answer = RightAnswer.of(start.consultation, worker.doctor.codec)

    async def begin(self) -> Self:
        """Gives the root its value."""
        if value := self._worker.value:
            async with self._worker.using_weights():
                self.answer = await value.as_written(self.answer, self.tree.root.observation_tokens)
        await self._estimate(self.tree.root, ())
        return self

    async def take_turn(self, parent: Node, seed: int) -> Node:
        """A child of `parent`, with its value."""
        before, worker = self.states[parent], self._worker
        step = await worker.doctor.take_turn(before, self._visit, seed)
        self.prompt_tokens += len(before.context)
        self.cached_tokens += step.sample.cached_tokens
        consultation = step.state.consultation
        turn, correct = consultation.turns[-1], await is_correct(consultation, worker.env.judge)
        self.replies[_state_of_reply(consultation)] += 1
        node = Node(
            reply=turn.reply,
            observation=turn.observation,
            reply_tokens=step.sample.tokens,
            observation_tokens=step.observation_tokens,
            logprobs=step.sample.logprobs,
            reward=await worker.reward.of_turn(consultation, correct),
            terminal=consultation.ended is not None,
            correct=correct,
            version=step.sample.version,
            treats=bool(turn.treatments),
        )
        if exams := turn.exams:
            node.source, node.price = exams[0].source, sum(exam.price for exam in exams)
            node.leaked = any(exam.leaked for exam in exams)
        self.states[node] = replace(step.state, context=()) if node.terminal else step.state
        await self._estimate(node, before.context)
        return node

    async def _estimate(self, node: Node, before: Tokens) -> None:
        if value := self._worker.value:
            stakes = await self._stakes(node) if value.policy and not node.terminal else (0.0, 0.0)
            async with self._worker.using_weights():
                await value.estimate(node, before, self.answer, stakes)

    async def _stakes(self, node: Node) -> tuple[float, float]:
        """What a right and a wrong answer would earn next."""
        state, case, rewards = self.states[node].consultation, self.case, []
        other = next((key for key in case.options if key != case.answer), "Unknown")
        for answer, correct in [(case.answer, True), (other, False)]:
            last = Turn(state.write_answer(answer), Answer(answer))
            end = state.end(last, Ending.ANSWERED, answer)
            rewards.append(await self._worker.reward.of_turn(end, correct))
        return rewards[0], rewards[1]
