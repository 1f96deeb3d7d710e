"""The reason that a saved tree gives for a state with only one reply."""

import pytest

from reports import grown


@pytest.mark.parametrize(
    ("preset", "leaf_budget", "by_depth"),
    [
        ("atpo_plus", 999, ["branch", "branch", "last_turn"]),
        ("atpo_plus", 4, ["branch", "budget", "last_turn"]),
        ("atpo", 4, ["branch", "budget", "budget"]),
    ],
)
def test_the_last_turn_is_told_from_a_spent_budget(preset, leaf_budget, by_depth):
    tree = grown("case", preset, "algorithm.tau=-99", f"train.leaf_budget={leaf_budget}")
    saved = zip(tree.walk(pruned=True), tree.record(1)["nodes"], strict=True)
    found = {(depth, node["decision"]) for (_, _, depth), node in saved if not node["terminal"]}
    assert sorted(found) == list(enumerate(by_depth))
