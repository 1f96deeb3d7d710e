"""Credit by the belief, and the tree that branches where it is lowest."""

import asyncio
import json
import math
import random
from statistics import fmean

import pytest

from diagtree.rl.belief_gain import credit_belief_gain
from diagtree.rl.search import grow
from diagtree.rl.tree import Decision, Node, Tree
from helpers import make_config


def state(chance, *children, **fields):
    known = {"log_belief": math.log(chance), "value": 3 * chance, "advantage": 0.0}
    return Node(children=[*children], reply_tokens=(1,), **known | fields)


def answer(reward=3.0):
    return Node(terminal=True, reward=reward, reply_tokens=(1,), advantage=0.0)


def test_a_rise_in_log_belief_is_set_against_the_siblings_and_adds_to_any_advantage():
    doubled = state(0.2, advantage=1.0, token_advantages=(1.0, 2.0))
    same, untrained, stopped = state(0.1, kept=False), state(0.9, advantage=None), answer()
    credit_belief_gain([Tree("c", state(0.1, doubled, same, untrained, stopped))], 0.5)
    half = math.log(2) / 2
    assert (doubled.advantage, same.advantage) == pytest.approx((1 + half, -half))
    assert doubled.token_advantages == pytest.approx((1 + half, 2 + half))
    assert (untrained.advantage, stopped.advantage) == (None, 0.0)


def test_a_reply_alone_is_set_against_the_share_of_doubt_that_its_depth_removed():
    replies = [state(1.0), state(0.25), state(1.0)]
    starts = [0.25, 0.25, 1.0]
    credit_belief_gain([Tree("c", state(*pair)) for pair in zip(starts, replies, strict=True)], 1)
    assert [one.advantage for one in replies] == pytest.approx([math.log(2), -math.log(2), 0])


@pytest.mark.parametrize("preset", ["atpo_plus", "belief_chain"])
def test_a_question_that_pays_off_only_later_is_credited_by_later_returns(preset):
    def advantages(weight):
        firsts = [state(0.5, answer(reward)) for reward in (3.0, 0.0)]
        config = make_config(f"algorithm={preset}", f"algorithm.later_returns={weight}")
        config.new_algorithm().give_credit([Tree("c", state(0.5, first)) for first in firsts])
        return [first.advantage for first in firsts]

    assert advantages(0) == [0, 0]
    assert advantages(0.5) == [0.75, -0.75]


def test_ending_early_loses_what_going_on_usually_adds_to_the_belief():
    early, last = answer(1.5), answer(3.0)
    trees = [Tree("a", state(0.5, early)), Tree("b", state(0.5, state(0.5, last)))]
    make_config("algorithm=belief_chain").new_algorithm().give_credit(trees)
    assert (early.advantage, last.advantage) == (-1.5, 1.5)


def searched(*overrides, rounds=2, algorithm=None):
    """The last round's trees, in which each state's belief is drawn at random."""
    algorithm = algorithm or make_config("algorithm=belief_tree", *overrides).new_algorithm()

    async def round_of(number):
        trees = [Tree(str(case), state(0.5)) for case in range(60)]
        for tree in trees:
            depths = {tree.root: 0}

            async def extend(parent, seed, depths=depths):
                node = answer() if depths[parent] == 5 else state(random.Random(seed).random())
                depths[node] = depths[parent] + 1
                return node

            await grow(tree, extend, algorithm, 6, 100 * number + int(tree.case))
        algorithm.give_credit(trees)
        return trees

    return [asyncio.run(round_of(number)) for number in range(rounds)][-1], algorithm


def forks(trees):
    walk = (entry for tree in trees for entry in tree.walk())
    return {node: depth for node, _, depth in walk if len(node.children) > 1}


@pytest.mark.parametrize("share", [0.1, 0.3])
@pytest.mark.parametrize("where", ["uncertain", "random"])
def test_the_budget_is_a_share_of_the_rounds_states_at_any_depth(where, share):
    branched = forks(searched(f"algorithm.where={where}", f"algorithm.branching={share}")[0])
    assert len(branched) / 300 == pytest.approx(share, abs=0.07)
    assert max(branched.values()) == 4
    belief = fmean(math.exp(node.log_belief) for node in branched)
    assert (belief < 0.25) == (where == "uncertain")


def test_a_chain_never_branches_and_a_tree_continues_one_reply():
    assert not forks(searched("algorithm=belief_chain")[0])
    trees, _ = searched("algorithm.candidates=3")
    assert {(len(node.children), node.decision) for node in forks(trees)} == {(3, Decision.PRUNE)}
    assert {tree.root.visits for tree in trees} == {1}


def test_the_bar_survives_a_checkpoint():
    trees, algorithm = searched(rounds=1)
    restored = make_config("algorithm=belief_tree").new_algorithm()
    restored.restore(json.loads(json.dumps(algorithm.state())))
    assert not forks(trees)
    assert forks(searched(rounds=1, algorithm=restored)[0])
