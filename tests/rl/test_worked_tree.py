"""One tree of ATPO, from its search to its loss weights, against figures worked out apart.

A node is named by its path: `ac` is the third reply to the root's first. There are three
candidates, gamma is 0.9, alpha 0.4 and tau 0.5, and the budget is seven leaves.

    depth  finished + 3 * open  what happens
    0      0 + 3                the root branches
    1      1 + 6                `a` branches, and `b` is pruned to `bb`
    2      2 + 9                that is over the budget, so each state gets one reply
    3      4 + 3                `aca` is certain enough to prune, but is bypassed

The pruned `bc` is not a finished leaf. If it were, depth 3 would be over the budget too.
"""

import asyncio
from collections import Counter
from dataclasses import astuple
from types import SimpleNamespace

import pytest

from diagtree.rl.atpo import Atpo, Moments, VarianceScale
from diagtree.rl.search import grow
from diagtree.rl.tree import Node, Tree
from helpers import make_config

SETTINGS = {"candidates": 3, "gamma": 0.9, "alpha": 0.4, "tau": 0.5, "variance_sd_floor": 0.25}
ROOT_VALUE = 1.2
# The reply's tokens, its reward, and the critic's value, which an ending does not have.
TURNS = {
    "a": (2, -0.1, 2.0),
    "b": (3, 0.0, 0.5),
    "c": (1, -1.0, None),
    "aa": (2, 0.0, 2.5),
    "ab": (4, 3.0, None),
    "ac": (1, -0.2, 0.0),
    "ba": (2, 0.0, 0.6),
    "bb": (5, -0.1, 0.4),
    "bc": (1, 0.0, None),
    "aaa": (3, 3.0, None),
    "aca": (2, 0.0, 1.0),
    "bba": (2, 0.0, None),
    "acaa": (1, 3.0, None),
    "acab": (2, 0.0, None),
    "acac": (5, 3.0, None),
}

# U1, the variance of Q, U2 and U. At the root, Q is 1.7, 0.45 and -1.
UNCERTAINTIES = {
    "": (0.816667, 1.217222, 0.434444, 0.587333),  # scaled by its own depth: 1 and 0.5
    "a": (0.316667, 1.867222, 1.709028, 1.152083),  # by all depths: 0.5 and 0.8
    "b": (0.233333, 0.048622, -0.564222, -0.2452),
    "aca": (1.0, 2.0, -2.0, -0.8),  # by its own: 2.5, and the floor in place of 0
}
# The decision, the visits, the target, and the weight in the critic's loss.
STATES = {
    "": ("branch", 7, 0.315333, 7 / 21),
    "a": ("branch", 5, 2.373333, 5 / 21),
    "b": ("prune", 1, -0.1, 1 / 21),
    "aa": ("budget", 1, 3.0, 1 / 21),
    "ac": ("budget", 3, 1.8, 3 / 21),
    "bb": ("budget", 1, 0.0, 1 / 21),
    "aca": ("bypass", 3, 2.0, 3 / 21),
}
# The advantage, and a token's weight: in the KL term, then in the policy term with the visits of
# the child, and of the state. The paths through `ac` have 6, 7 and 10 tokens, so it weighs
# (1/6 + 1/7 + 1/10) / 7.
REPLIES = {
    "a": (0.5, 151 / 1470, 151 / 7350, 151 / 10290),
    "b": (-0.75, 1 / 70, 1 / 70, 1 / 490),
    "c": (-2.2, 1 / 7, 1 / 7, 1 / 49),
    "aa": (0.25, 1 / 49, 1 / 49, 1 / 245),
    "ab": (1.0, 1 / 42, 1 / 42, 1 / 210),
    "ac": (-2.2, 43 / 735, 43 / 2205, 43 / 3675),
    "bb": (-0.24, 1 / 70, 1 / 70, 1 / 70),
    "aaa": (0.5, 1 / 49, 1 / 49, 1 / 49),
    "aca": (0.9, 43 / 735, 43 / 2205, 43 / 2205),
    "bba": (-0.4, 1 / 70, 1 / 70, 1 / 70),
    "acaa": (2.0, 1 / 42, 1 / 42, 1 / 126),
    "acab": (-1.0, 1 / 49, 1 / 49, 1 / 147),
    "acac": (2.0, 1 / 70, 1 / 70, 1 / 210),
}


def atpo(visits_at):
    scale = VarianceScale({0: Moments(1.0, 0.5), 3: Moments(2.5, 0.0)}, Moments(0.5, 0.8))
    return Atpo(make_config().algorithm.changed(visits_at=visits_at, **SETTINGS), 7, scale)


@pytest.fixture
def tree(monkeypatch):
    """The first state below tau misses the bypass and keeps its second reply. The next has it."""
    draws, sampled = iter([0.11, 0.09]), Counter()
    dice = SimpleNamespace(random=lambda: next(draws), choice=lambda replies: replies[1])
    monkeypatch.setattr("diagtree.rl.atpo.random", SimpleNamespace(Random=lambda seed: dice))

    async def extend(parent, seed):
        name = parent.reply + "abc"[sampled[parent]]
        sampled[parent] += 1
        length, reward, value = TURNS[name]
        return Node(
            name, reply_tokens=(1,) * length, reward=reward, value=value, terminal=value is None
        )

    tree, algorithm = Tree("worked", Node(value=ROOT_VALUE)), atpo("state")
    asyncio.run(grow(tree, extend, algorithm, 4, 0))
    algorithm.give_credit([tree])
    return tree


def nearly(table):
    return {name: pytest.approx(row, abs=1e-6) for name, row in table.items()}


def test_the_search_takes_these_turns_and_is_this_uncertain(tree):
    nodes = {node.reply: node for node in tree.nodes(pruned=True)}
    assert nodes.keys() == {"", *TURNS}
    assert [name for name, node in nodes.items() if not node.kept] == ["ba", "bc"]
    found = {name: astuple(one.uncertainty)[:4] for name, one in nodes.items() if one.uncertainty}
    assert found == nearly(UNCERTAINTIES)


def test_each_state_has_its_decision_visits_target_and_weight(tree):
    weights = atpo("state").weights([tree])
    found = {
        node.reply: (node.decision, node.visits, node.target, weights[node].value)
        for node in tree.nodes()
        if not node.terminal
    }
    assert found == nearly(STATES)
    assert {(node.visits, weights[node].value) for node in tree.nodes() if node.terminal} == {
        (1, 0)
    }


def test_each_kept_reply_has_its_advantage_and_weights(tree):
    by_child, by_state = (atpo(visits_at).weights([tree]) for visits_at in ("child", "state"))
    found = {
        node.reply: (
            node.advantage,
            by_state[node].kl,
            by_child[node].policy,
            by_state[node].policy,
        )
        for node in tree.nodes(pruned=True)
        if node.advantage is not None
    }
    assert found == nearly(REPLIES)
