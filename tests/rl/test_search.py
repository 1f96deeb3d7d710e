"""Where trees branch, and what credit they give."""

import asyncio
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagtree.rl.algorithm import Level
from diagtree.rl.atpo import Atpo, Moments
from diagtree.rl.credit import assign_credit, loss_weights
from diagtree.rl.grpo import Grpo
from diagtree.rl.search import grow
from diagtree.rl.summary import summarise
from diagtree.rl.tree import Decision, Node, Tree, Uncertainty
from helpers import make_config, paths, random_tree

seeds = st.integers(0, 10**6)


def branching(leaf_budget=16, **changes):
    return Atpo(make_config("algorithm=atpo").algorithm.model_copy(update=changes), leaf_budget)


def leaf(reward, **fields):
    return Node(reply_tokens=(1,), terminal=True, reward=reward, **fields)


def grown(rule, seed, delay=None):
    """A tree whose turns are drawn from their seeds. `delay` makes them return out of order."""
    depths = {}

    async def extend(parent, turn_seed):
        if delay:
            await asyncio.sleep(delay.random() / 1000)
        rng = random.Random(turn_seed)
        node = Node(reply=str(turn_seed), reply_tokens=(1,) * rng.randint(1, 5))
        depths[node] = depths.get(parent, 0) + 1
        node.terminal = depths[node] == 5 or rng.random() < 0.25
        if node.terminal:
            node.reward = rng.choice([3.0, 0.0, -1.0])
        else:
            node.value = rng.uniform(-1, 3)
        return node

    tree = Tree("case", Node(value=1.0))
    asyncio.run(grow(tree, extend, rule, 5, seed))
    return tree


def decided(children, value=1.0, seed=0, rule=None, **changes):
    node = Node(value=value, children=children)
    (rule or branching(**changes)).select(node, 0, seed)
    return node


def test_credit_and_weights_of_a_tree_worked_by_hand():
    right, wrong, early = leaf(3.0), leaf(0.0), leaf(-1.0)
    ask = Node(reply_tokens=(1, 1, 1), value=2.0, children=[right, wrong, leaf(3.0, kept=False)])
    root = Node(value=0.5, children=[ask, early])
    tree = Tree("case", root)
    assign_credit(tree, gamma=1.0)

    assert (root.visits, ask.visits) == (3, 2)
    assert (root.target, ask.target) == (0.25, 1.5)
    assert [n.advantage for n in (ask, early, right, wrong)] == [1.5, -1.5, 1.0, -2.0]
    by_child, by_state = loss_weights([tree], "child"), loss_weights([tree], "state")
    assert [by_child[n].kl for n in (ask, early, right)] == pytest.approx([1 / 6, 1 / 3, 1 / 12])
    assert [by_child[n].policy for n in (ask, right)] == pytest.approx([1 / 12, 1 / 12])
    assert [by_state[n].policy for n in (ask, right)] == pytest.approx([1 / 18, 1 / 24])
    assert [by_state[n].value for n in (root, ask)] == pytest.approx([0.6, 0.4])

    undivided = loss_weights([tree], "nowhere", critic_by_visits=False)
    assert [undivided[n].policy for n in (ask, right)] == pytest.approx([1 / 6, 1 / 12])
    assert [undivided[n].value for n in (root, ask)] == [0.5, 0.5]
    ablated = branching(visits_at="nowhere", critic_by_visits=False)
    assert ablated.weights([tree]) == undivided != branching().weights([tree])

    assign_credit(tree, gamma=0.5)
    assert (root.target, ask.advantage) == (-0.125, 0.5)


def test_uncertainty_mixes_the_bellman_error_with_the_variance_of_q():
    def children():
        return [leaf(3.0), leaf(0.0), Node(value=2.0), Node(value=1.0)]

    node = decided(children(), value=0.5)
    assert node.uncertainty == Uncertainty(1.0, 1.25, 1.25, pytest.approx(0.3 + 0.7 * 1.25), 1.5)
    assert decided(children(), value=0.5, alpha=1.0).uncertainty.total == 1.0
    assert decided(children(), value=0.5, gamma=0.0).uncertainty.u1 == 0.25


@pytest.mark.parametrize(
    ("changes", "decision", "kept"),
    [
        ({"tau": 1.0, "bypass": 0.0}, Decision.BRANCH, 4),
        ({"tau": 9.0, "bypass": 0.0}, Decision.PRUNE, 1),
        ({"tau": 9.0, "bypass": 1.0}, Decision.BYPASS, 4),
    ],
)
def test_candidates_are_kept_above_tau_or_by_bypass(changes, decision, kept):
    node = decided([leaf(3.0), leaf(0.0), leaf(3.0), leaf(0.0)], **changes)
    assert (node.decision, len(node.kept_children)) == (decision, kept)


def test_pruning_keeps_any_candidate_and_bypass_happens_one_time_in_ten():
    nodes = [decided([leaf(r) for r in (0.0, 0.1, 0.2, 0.3)], seed=seed) for seed in range(2000)]
    pruned = [node.kept_children[0].reward for node in nodes if node.decision is Decision.PRUNE]
    assert 1750 < len(pruned) < 1850
    assert all(400 < pruned.count(reward) < 500 for reward in (0.0, 0.1, 0.2, 0.3))


def test_the_variance_is_scaled_by_its_depth_then_by_all_depths_then_not_at_all():
    def round_with(*variances):
        return [
            Tree("c", Node(terminal=True, uncertainty=Uncertainty(0, v, 0, 0, 1)))
            for v in variances
        ]

    rule = branching()
    assert rule.scale.z_score(2.0, 0, 0.01) == 2.0
    rule.give_credit(round_with(1.0, 3.0))
    assert rule.scale.by_depth == {0: Moments(2.0, 1.0)}
    rule.give_credit(round_with(7.0))
    assert rule.scale.by_depth == {0: Moments(4.0, 0.6)}
    assert rule.scale.z_score(5.2, 3, 0.01) == pytest.approx(2.0)
    rule.scale.by_depth[3] = Moments(5.0, 0.1)
    assert rule.scale.z_score(5.2, 3, 0.01) == pytest.approx(2.0)
    assert rule.scale.z_score(5.4, 3, 0.01) == pytest.approx(4.0)

    forgetful = branching(variance_momentum=1.0, variance_sd_floor=0.5)
    forgetful.give_credit(round_with(1.0, 3.0))
    forgetful.give_credit(round_with(7.0))
    assert decided([leaf(3.0), leaf(0.0)], rule=forgetful).uncertainty.u2 == (2.25 - 7) / 0.5


@given(seeds, st.integers(4, 40), st.integers(2, 4))
def test_a_tree_ends_on_every_path_within_its_leaf_budget(seed, budget, candidates):
    tree = grown(branching(budget, tau=-9.0, candidates=candidates), seed)
    assert all(path[-1].terminal for path in paths(tree))
    assert len(paths(tree)) <= budget
    assert len(tree.root.children) == candidates
    for node in tree.nodes():
        assert len(node.children) in ((0,) if node.terminal else (1, candidates))
        assert (node.decision is Decision.BUDGET) == (len(node.children) == 1)


@given(seeds)
def test_pruned_candidates_are_never_extended(seed):
    for node in grown(branching(), seed).nodes(pruned=True):
        assert node.kept or not node.children


def test_a_seed_fixes_the_tree_whatever_the_timing_and_no_two_turns_share_a_seed():
    first = grown(branching(tau=0.0), 1).record(1)
    assert grown(branching(tau=0.0), 1, delay=random.Random(5)).record(1) == first
    other = grown(branching(tau=0.0), 2).record(1)
    turn_seeds = [node["reply"] for tree in (first, other) for node in tree["nodes"][1:]]
    assert len(set(turn_seeds)) == len(turn_seeds) > 16


@given(seeds)
def test_weights_equal_a_mean_over_tokens_and_then_over_paths(seed):
    trees = [random_tree(seed), random_tree(seed + 1)]
    for tree in trees:
        assign_credit(tree, 1.0)
    flat = [path for tree in trees for path in paths(tree)]
    weights = loss_weights(trees, "child")
    for node, weight in weights.items():
        through = [path for path in flat if node in path]
        lengths = [sum(len(step.reply_tokens) for step in path) for path in through]
        assert node.visits == len(through)
        assert weight.kl == pytest.approx(sum(1 / length for length in lengths) / len(flat))
    assert sum(w.kl * len(node.reply_tokens) for node, w in weights.items()) == pytest.approx(1)
    assert sum(weight.value for weight in weights.values()) == pytest.approx(1)


@given(seeds)
def test_credit_crosses_observations_and_ignores_what_was_pruned(seed):
    plain, padded = random_tree(seed), random_tree(seed)
    for node in padded.nodes(pruned=True):
        node.observation_tokens *= 9
        if not node.kept:
            node.reward = node.value = 1e6
        elif node.terminal:
            node.value = 1e6
    for tree in (plain, padded):
        assign_credit(tree, 1.0)
    assert [(n.advantage, n.target) for n in plain.nodes()] == [
        (n.advantage, n.target) for n in padded.nodes()
    ]
    assert list(loss_weights([plain], "state").values()) == list(
        loss_weights([padded], "state").values()
    )


@pytest.mark.parametrize("rewards", [[0.35] * 8, [3.0] * 7 + [0.0], [3.0]])
def test_degenerate_groups_give_bounded_advantages(rewards):
    rule = branching(bypass=1.0)
    for _ in range(2):  # the second round is scaled by a deviation of 0
        root = decided([leaf(r) for r in rewards], value=sum(rewards) / len(rewards), rule=rule)
        tree = Tree("case", root)
        rule.give_credit([tree])
    advantages = [child.advantage for child in root.children]
    assert max(map(abs, advantages)) <= max(rewards) - min(rewards) + 1e-12
    assert root.uncertainty is None or abs(root.uncertainty.u2) < 1e-9


def test_the_summary_is_not_biased_by_branching():
    ask = Node(reply_tokens=(1, 1), children=[leaf(3.0, correct=True) for _ in range(4)])
    single = Node(children=[leaf(0.0), leaf(0.0, kept=False)], decision=Decision.PRUNE)
    summary = summarise([Tree("a", Node(children=[ask, leaf(-1.0)])), Tree("b", single)])
    assert (summary.accuracy, summary.reward, summary.turns) == (0.25, 0.5, 1.25)
    assert (summary.paths, summary.tokens_generated, summary.pruned_share) == (6, 9, 1 / 3)


@given(seeds)
def test_a_saved_tree_lists_parents_first_with_the_documented_fields(seed):
    tree = grown(branching(), seed)
    assign_credit(tree, 1.0)
    record = json.loads(json.dumps(tree.record(7)))
    assert (record["version"], record["case"], record["round"]) == (1, "case", 7)
    always = {"id", "parent", "kept", "terminal", "reward", "value", "reply", "observation"}
    for place, node in enumerate(record["nodes"]):
        assert node["id"] == place
        assert node["parent"] < place if place else node["parent"] is None
        assert node.keys() >= always | {"reply_tokens", "observation_tokens", "logprobs"}
        assert ("advantage" in node) == (node["kept"] and place > 0)
        assert ("target" in node) == ("decision" in node) == (node["kept"] and not node["terminal"])


@pytest.mark.parametrize(
    ("returns", "advantages"),
    [([3.0, 0.0, 0.0], [2 / 3**0.5, -(3**-0.5), -(3**-0.5)]), ([0.35] * 8, [0.0] * 8)],
)
def test_grpo_gives_every_reply_of_a_chain_its_standardised_return(returns, advantages):
    # 3, 0, 0 have mean 1 and sample deviation sqrt(3).
    rule = Grpo(make_config("algorithm=grpo", f"algorithm.group={len(returns)}").algorithm)
    firsts = [Node(reward=-0.1, children=[leaf(total + 0.1)]) for total in returns]
    rule.give_credit([Tree("case", Node(children=firsts))])
    assert [node.advantage for node in firsts] == pytest.approx(advantages)
    assert [node.children[0].advantage for node in firsts] == pytest.approx(advantages)
    assert [rule.width(Level(depth, 3, 1, 0)) for depth in (0, 1)] == [len(returns), 1]
