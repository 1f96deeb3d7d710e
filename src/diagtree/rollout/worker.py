"""A round's search: a tree for each case, all growing at once. And validation."""

import random
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Protocol, Self

from transformers import PreTrainedModel

from diagtree.config import Limits, TrainStage, ValueConfig
from diagtree.data.case import Case
from diagtree.env.environment import Environment, begin
from diagtree.env.local_doctor import LocalDoctor
from diagtree.env.reward import is_correct, score_orders, whole_reward
from diagtree.inference.runtime import Runtime
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.search import grow
from diagtree.rl.tree import Tree
from diagtree.rollout.episode import Encounter
from diagtree.rollout.value import Appraiser
from diagtree.trainer.networks import Networks
from diagtree.utils.concurrency import run_each
from diagtree.utils.seeds import derive_seed


@dataclass(frozen=True)
class Inputs:
    model: Path
    world_model: Path
    train_cases: Sequence[Case]
    valid_cases: Sequence[Case]


@dataclass(frozen=True)
class Grown:
    tree: Tree
    prompt_tokens: int
    cached_tokens: int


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


class Explores(Protocol):
    def forget(self) -> None:
        """What a cache holds changes a result's last bits, and no checkpoint holds the caches."""

    async def search(self, case: Case, number: int, algorithm: Algorithm) -> Grown:
        """Grows the case's tree of that round."""

    async def consult(self, case: Case) -> Validation:
        """One greedy consultation."""


@dataclass(frozen=True)
class Explorer:
    """An engine, a critic and a world. A tree stays with one, where its caches are."""

    doctor: LocalDoctor
    world: Environment
    appraiser: Appraiser | None

    @classmethod
    def open(cls, runtime: Runtime, inputs: Inputs, networks: Networks, config: TrainStage) -> Self:
        cases = [*inputs.train_cases, *inputs.valid_cases]
        simulator = runtime.start_simulator(config.lab, inputs.world_model)
        world = runtime.own(Environment.open(config, simulator).priced_by(cases))
        rank = config.trainer.lora_rank
        doctor = runtime.start_doctor(inputs.model, config, config.train.temperature, rank)
        for case in cases:
            doctor.check_fit(begin(case, config))
        valued = isinstance(config.algorithm, ValueConfig)
        return cls(doctor, world, Appraiser(networks, config) if valued else None)

    def names(self) -> dict[str, str]:
        return {"judge": self.world.judge.name, "lab": self.world.lab_name}

    def forget(self) -> None:
        self.doctor.sampler.forget()
        if self.world.simulator:
            self.world.simulator.forget()

    async def refresh(self, actor: PreTrainedModel | None) -> None:
        """After an update, with the actor if that has changed too."""
        if self.appraiser:
            self.appraiser.forget()
        if actor:
            await self.doctor.sampler.load_weights(actor)

    async def search(self, case: Case, number: int, algorithm: Algorithm) -> Grown:
        config = self.world.config
        seed = derive_seed(config.seed, number, case.id)
        encounter = Encounter(case, seed, self.doctor, self.world, self.appraiser)
        await encounter.open()
        await grow(encounter.tree, encounter.take_turn, algorithm, config.max_turns, seed)
        return Grown(encounter.tree, encounter.prompt_tokens, encounter.cached_tokens)

    async def consult(self, case: Case) -> Validation:
        world, greedy = self.world, self.doctor.at_temperature(0.0)
        seed = derive_seed(world.config.seed, "validate", case.id)
        end = await greedy.consult(
            begin(case, world.config), world.patient, world.workup(case, seed), seed
        )
        correct = await is_correct(end, world.judge)
        reward = await whole_reward(end, correct, world.reward)
        f1 = (await score_orders(end, world.judge)).f1 if end.may_order else 0.0
        return Validation(reward, correct, f1, end.cost)


async def roll_out(
    explorer: Explores, cases: Sequence[Case], number: int, algorithm: Algorithm, limits: Limits
) -> Rollout:
    search = partial(explorer.search, number=number, algorithm=algorithm)
    grown = await run_each(search, cases, f"round {number}", limits)
    hit_rate = sum(one.cached_tokens for one in grown) / sum(one.prompt_tokens for one in grown)
    return Rollout([one.tree for one in grown], len(cases) - len(grown), hit_rate)


async def validate(explorer: Explores, cases: Sequence[Case], limits: Limits) -> Validation:
    outcomes = await run_each(explorer.consult, cases, "validation", limits)
    return Validation(*map(fmean, zip(*map(astuple, outcomes), strict=True)))
