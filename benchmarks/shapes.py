"""Dialogues whose shape follows from their seeds, so that every design grows the same tree."""

import asyncio
import random

from benchmarks.arithmetic import token_counts
from diagtree.config import TrainStage
from diagtree.rl.atpo import Atpo
from diagtree.rl.search import grow
from diagtree.rl.tree import Node, Tree
from diagtree.utils.seeds import derive_seed

PROMPT_TOKENS = 600
OBSERVATION_TOKENS = 20
MAX_TURNS = 6
# No uncertainty reaches this τ, so a coin decides where the tree branches.
BRANCHING = {"tau": 1e9, "bypass": 0.5}
_ANSWER_CHANCE = 0.1


def answers(seed: int) -> bool:
    return random.Random(derive_seed(seed, "answers")).random() < _ANSWER_CHANCE


def reply_length(mean: int, seed: int) -> int:
    return round(mean * random.Random(seed).uniform(0.8, 1.2))


def random_tree(config: TrainStage, seed: int, reply: int, vocabulary: int) -> Tree:
    """With its credit given, and random tokens."""
    rng = random.Random(seed)

    def tokens(length: int) -> tuple[int, ...]:
        return tuple(rng.choices(range(vocabulary), k=length))

    async def extend(parent: Node, seed: int) -> Node:
        node = Node(reply_tokens=tokens(reply_length(reply, seed)))
        node.logprobs, turns[node] = (-10.0,) * len(node.reply_tokens), turns[parent] + 1
        if answers(seed) or turns[node] == MAX_TURNS:
            node.terminal, node.reward = True, rng.random()
        else:
            node.observation_tokens, node.value = tokens(OBSERVATION_TOKENS), rng.random()
        return node

    tree = Tree("random", Node(observation_tokens=tokens(PROMPT_TOKENS), value=0.5))
    turns, algorithm = {tree.root: 0}, Atpo(config.algorithm, config.train.leaf_budget)
    asyncio.run(grow(tree, extend, algorithm, MAX_TURNS, seed))
    algorithm.give_credit([tree])
    return tree


def typical_seed(config: TrainStage, case_id: str, reply: int) -> int:
    """Of 101 run seeds, the one whose tree of this case in round 1 saves the median share."""

    def saving(seed: int) -> float:
        tree = random_tree(config, derive_seed(seed, 1, case_id), reply, 2**20)
        return token_counts([tree])["token_ratio"]

    return sorted(range(101), key=saving)[50]
