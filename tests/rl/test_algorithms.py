"""The credit that each preset gives, against figures worked by hand and exact gradients."""

import asyncio
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from diagtree.rl.algorithm import Level
from diagtree.rl.credit import as_trained_on
from diagtree.rl.search import grow
from diagtree.rl.tree import Node, Tree
from helpers import PRESETS, make_config


def algorithm(preset, *overrides):
    return make_config(f"algorithm={preset}", *overrides).new_algorithm()


def leaf(reward, **fields):
    return Node(reply_tokens=(1,), terminal=True, reward=reward, **fields)


def chain():
    end = Node(reply_tokens=(1, 1), token_values=(2.0, 2.5), terminal=True, reward=3.0)
    ask = Node(reply_tokens=(1, 1), token_values=(1.0, 0.0), reward=-0.5, value=2.0, children=[end])
    ask.observation_tokens = (7,) * 50
    return Tree("case", Node(value=1.0, children=[ask]))


@pytest.mark.parametrize(
    ("setting", "advantages"),
    [("trace_decay=0.5", [1.0, 1.0]), ("trace_decay=1", [1.5, 1.0]), ("gamma=0", [-1.5, 1.0])],
)
def test_ppo_by_turn_estimates_over_turns(setting, advantages):
    rule = algorithm("ppo_turn", "algorithm.whiten=false", f"algorithm.{setting}")
    rule.give_credit([tree := chain()])
    root, ask, end = tree.nodes()
    assert [ask.advantage, end.advantage] == advantages
    assert [root.target, ask.target] == [1 + advantages[0], 3.0]


def test_ppo_by_token_steps_over_reply_tokens_alone():
    # The errors are 0 - 1, -0.5 + 2 - 0, 2.5 - 2 and 3 - 2.5.
    rule = algorithm("ppo", "algorithm.whiten=false", "algorithm.trace_decay=0.5")
    rule.give_credit([tree := chain()])
    _, ask, end = tree.nodes()
    assert ask.advantage_of_each_token() == (-0.0625, 1.875)
    assert end.advantage_of_each_token() == (0.75, 0.5)
    assert ask.token_targets + end.token_targets == (0.9375, 1.875, 2.75, 3.0)


def test_whitening_scales_the_advantages_and_not_the_critics_targets():
    algorithm("ppo_turn", "algorithm.trace_decay=1").give_credit([tree := chain()])
    root, ask, end = tree.nodes()
    assert [ask.advantage, end.advantage] == pytest.approx([0.5**0.5, -(0.5**0.5)])
    assert root.target == 2.5


@pytest.mark.parametrize(("gamma", "asking"), [(1, 1.25), (0.5, 0.875)])
def test_treepo_compares_mean_returns_with_the_parents(gamma, asking):
    ask = Node(children=[leaf(3.0), Node(children=[leaf(0.0)])])
    tree = Tree("case", Node(children=[ask, leaf(-1.0)]))
    rule = algorithm("treepo", f"algorithm.gamma={gamma}")
    rule.give_credit([tree])
    assert [node.advantage for node in tree.nodes()[1:]] == [asking, 1.5, -1.5, 0, -asking]
    assert [rule.width(Level(2, 2, 4, finished)) for finished in (0, 1)] == [2, 1]


@pytest.mark.parametrize(
    ("learn_from_pruned", "advantages"),
    [("true", [0.5, 1.0, -2.5, 2.0]), ("false", [1.5, 1.0, None, None])],
)
def test_atpo_plus_judges_each_candidate_against_the_others(learn_from_pruned, advantages):
    ask = Node(reply_tokens=(1, 1), value=2.0, children=[leaf(3.0)])
    other = Node(reply_tokens=(2,), observation_tokens=(5, 5), value=3.0, kept=False)
    tree = Tree("case", Node(value=0.5, children=[ask, leaf(0.0, kept=False), other]))
    rule = algorithm("atpo_plus", f"algorithm.learn_from_pruned={learn_from_pruned}")
    rule.give_credit([tree])
    assert [node.advantage for node in tree.nodes(pruned=True)[1:]] == advantages
    before = tree.record(1)

    weights = rule.weights([trained_on := as_trained_on(tree)])
    _, *taught = trained_on.nodes()
    assert [node.advantage for node in taught] == [a for a in advantages if a is not None]
    assert {weights[node].policy for node in taught} == {1 / (len(taught) + 1)}
    assert not any(node.observation_tokens for node in taught)
    assert tree.record(1) == before
    assert [rule.width(Level(1, left, 1, 0)) > 1 for left in (2, 1)] == [True, False]


async def toy_tree(rule, rewards, coins, monkeypatch):
    """Twice a coin says whether to ask or to answer. Answering on turn n earns `rewards[n]`, and
    the values are exact. The coins also choose which candidate survives."""
    dice = SimpleNamespace(random=lambda: 1.0, choice=lambda two: two[next(coins, 0)])
    monkeypatch.setattr("diagtree.rl.atpo.random", SimpleNamespace(Random=lambda seed: dice))
    values = [rewards[0] / 2 + rewards[1] / 4 + rewards[2] / 4, sum(rewards[1:]) / 2, rewards[2]]
    tree = Tree("toy", Node(value=values[0], log_belief=0.0))
    turns = {tree.root: 0}

    async def extend(parent, _):
        turn = turns[parent]
        node = Node(reply_tokens=(1,), token_values=(values[turn],), log_belief=0.0)
        if turn < 2 and next(coins):
            node.value, turns[node] = values[turn + 1], turn + 1
        else:
            node.terminal, node.reward = True, rewards[turn]
        return node

    await grow(tree, extend, rule, 3, 0)
    return tree


CLEAR = [(1, 2, 3), (3, 2, 1), (1, 3, 2), (2, 0, 3), (-3, -2, -1), (2, 2, 2), (-1, -1, -1)]
# Here a mean over each path, which the published losses take, can turn the gradient round.
NEAR_TIES = [(1.4, 0, 3), (1.6, 3, 0), (1.49, 3, 0), (1.51, 0, 3)]


@pytest.mark.parametrize(
    ("preset", "rewards"),
    [*product(PRESETS, CLEAR), *product(["atpo_plus", "belief_chain"], NEAR_TIES)],
)
def test_the_expected_gradient_favours_neither_stopping_nor_going_on(preset, rewards, monkeypatch):
    config = make_config(f"algorithm={preset}")
    narrow = {"group": 2, "candidates": 2, "bypass": 0.0}
    rule = config.changed(algorithm=config.algorithm.changed(**narrow)).new_algorithm()

    async def every_tree():
        tosses = product([0, 1], repeat=9)
        return [await toy_tree(rule, rewards, iter(coins), monkeypatch) for coins in tosses]

    rule.give_credit(trees := asyncio.run(every_tree()))
    trained_on, expected = list(map(as_trained_on, trees)), np.zeros(2)
    weights = rule.weights(trained_on)
    for tree in trained_on:
        for node, _, depth in tree.walk():
            if depth in (1, 2):
                score = -0.5 if node.value is None else 0.5  # by the logit of asking
                expected[depth - 1] += weights[node].policy * node.advantage * score
    exact = np.array([(sum(rewards[1:]) / 2 - rewards[0]) / 4, (rewards[2] - rewards[1]) / 8])
    assert list(np.sign(expected.round(9))) == list(np.sign(exact))
