"""A round's search: a tree for each case, all growing at once."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from diagtree.cases.case import Case
from diagtree.concurrency import run_each
from diagtree.config import RewardConfig, TrainStage
from diagtree.consult.consultation import Consultation, Ending
from diagtree.engines.critic import CriticScorer
from diagtree.engines.doctor import Doctor
from diagtree.rl.search import Branching, grow
from diagtree.rl.tree import Node, Tree
from diagtree.seeds import derive_seed


@dataclass(frozen=True)
class Rollout:
    trees: list[Tree]
    failed: int
    """Trees that an outage cut short. They are not trained on."""
    cache_hit_rate: float
    """The share of the sampler's prompt tokens that it did not compute again."""


def cases_for_round(cases: Sequence[Case], count: int, number: int, seed: int) -> list[Case]:
    """Rounds, from 1, go through the cases in a new order on each pass."""
    count = min(count, len(cases))
    epoch, place = divmod(number - 1, len(cases) // count)
    order = random.Random(derive_seed(seed, "order", epoch)).sample(cases, len(cases))
    return order[place * count : (place + 1) * count]


def reward_for(consultation: Consultation, rewards: RewardConfig) -> float:
    if consultation.ended is None:
        return 0.0
    if consultation.ended is not Ending.ANSWERED:
        return rewards.unanswered
    return rewards.correct if consultation.correct else rewards.wrong


async def roll_out(
    cases: Sequence[Case],
    number: int,
    doctor: Doctor,
    critic: CriticScorer,
    branching: Branching,
    config: TrainStage,
) -> Rollout:
    prompt_tokens = cached_tokens = 0

    async def search(case: Case) -> Tree:
        start = doctor.begin(case)
        root = Node(observation=start.consultation.prompt(), observation_tokens=start.context)
        states = {root: start}

        async def extend(parent: Node, seed: int) -> Node:
            nonlocal prompt_tokens, cached_tokens
            step = await doctor.take_turn(states[parent], config.train.temperature, seed)
            prompt_tokens += len(states[parent].context)
            cached_tokens += step.sample.cached_tokens
            consultation = step.state.consultation
            node = Node(
                reply=consultation.turns[-1].reply,
                observation=consultation.turns[-1].observation,
                reply_tokens=step.sample.tokens,
                observation_tokens=step.observation_tokens,
                logprobs=step.sample.logprobs,
                reward=reward_for(consultation, config.reward),
                terminal=consultation.ended is not None,
                correct=consultation.correct,
            )
            if not node.terminal:
                states[node] = step.state
                node.value = await critic.value(step.state.context)
            return node

        root.value = await critic.value(start.context)
        await grow(root, extend, branching, derive_seed(config.seed, number, case.id))
        return Tree(case.id, root)

    trees = await run_each(
        search,
        cases,
        label=f"round {number}",
        concurrency=config.consult.concurrency,
        max_failed_share=config.consult.max_failed_share,
    )
    return Rollout(trees, len(cases) - len(trees), cached_tokens / prompt_tokens)
