"""A chain that tries several replies at the states where the policy doubts the truth most."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from diagtree.rl.algorithm import Algorithm, Level, ValueConfig
from diagtree.rl.credit import (
    LossWeights,
    assign_targets,
    charge_for_ending,
    compare_siblings,
    credit_later_returns,
    even_weights,
)
from diagtree.rl.tree import Decision, Node, Tree, known
from diagtree.utils.settings import Share


class BeliefTreeConfig(ValueConfig):
    kind: Literal["belief_tree"]
    value: Literal["belief", "both"]
    candidates: Annotated[int, Field(ge=2)]
    branching: Share
    where: Literal["uncertain", "random"]
    later_returns: Share

    def build(self, leaf_budget: int) -> Algorithm:
        return BeliefTree(self)


@dataclass
class BeliefTree(Algorithm):
    """All cases and depths share one budget: a share of the round's states. The bar that a state
    must pass comes from the round before, so no tree waits for another."""

    config: BeliefTreeConfig
    bar: float | None = None

    def width_at(self, state: Node, level: Level, seed: int) -> int:
        config = self.config
        if config.where == "random":
            chosen = random.Random(seed).random() < config.branching
        else:
            chosen = self.bar is not None and known(state.log_belief) <= self.bar
        return config.candidates if chosen and level.turns_left > 1 else 1

    def select(self, node: Node, depth: int, seed: int) -> None:
        """The candidates are drawn alike, so to keep the first is to keep one at random."""
        if len(node.children) > 1:
            node.decision = Decision.PRUNE
            for child in node.children[1:]:
                child.kept = False

    def give_credit(self, trees: Sequence[Tree]) -> None:
        beliefs = []
        for tree in trees:
            assign_targets(tree, self.config.gamma)
            for state in tree.nodes():
                compare_siblings(state, state.children, self.config.gamma)
                if any(not child.terminal for child in state.children):
                    beliefs.append(known(state.log_belief))
        charge_for_ending(trees, self.config.gamma)
        credit_later_returns(trees, self.config.gamma, self.config.later_returns)
        count = round(self.config.branching * len(beliefs))
        self.bar = sorted(beliefs)[count - 1] if count else None

    def weights(self, trees: Sequence[Tree]) -> dict[Node, LossWeights]:
        return even_weights(trees, by_reply=True)

    def state(self) -> dict[str, Any]:
        return {"bar": self.bar}

    def restore(self, state: dict[str, Any]) -> None:
        self.bar = state["bar"]
