"""ATPO+: ATPO's search, learning from every candidate by how it compares with its siblings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from diagtree.rl.algorithm import Algorithm, Level
from diagtree.rl.atpo import SearchConfig, UncertainSearch
from diagtree.rl.credit import (
    LossWeights,
    assign_targets,
    compare_siblings,
    credit_later_returns,
    even_weights,
)
from diagtree.rl.tree import Decision, Node, Tree
from diagtree.utils.settings import Share


class AtpoPlusConfig(SearchConfig):
    kind: Literal["atpo_plus"]
    learn_from_pruned: bool
    later_returns: Share = 0.0

    def build(self, leaf_budget: int) -> Algorithm:
        return AtpoPlus(self, leaf_budget)


@dataclass
class AtpoPlus(UncertainSearch):
    config: AtpoPlusConfig

    def settled_by(self, level: Level) -> Decision | None:
        """On the last turn there is nothing to look ahead to."""
        return Decision.LAST_TURN if level.turns_left == 1 else None

    def width(self, level: Level) -> int:
        return 1 if self.settled_by(level) else super().width(level)

    def give_credit(self, trees: Sequence[Tree]) -> None:
        config = self.config
        for tree in trees:
            assign_targets(tree, config.gamma)
            for state in tree.nodes():
                replies = state.children if config.learn_from_pruned else state.kept_children
                compare_siblings(state, replies, config.gamma)
        credit_later_returns(trees, config.gamma, config.later_returns)
        self.scale.update(trees, self.config.variance_momentum)

    def weights(self, trees: Sequence[Tree]) -> dict[Node, LossWeights]:
        """A mean over each path would favour the short ones."""
        return even_weights(trees)
