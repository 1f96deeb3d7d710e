"""TreePO: every state branches until the leaf budget is spent, and there is no critic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from diagtree.rl.algorithm import Algorithm, Level
from diagtree.rl.credit import assign_targets
from diagtree.rl.tree import Tree, known
from diagtree.utils.settings import Settings, Share


class TreepoConfig(Settings):
    kind: Literal["treepo"]
    candidates: Annotated[int, Field(ge=2)]
    gamma: Share

    def build(self, leaf_budget: int) -> Algorithm:
        return Treepo(self, leaf_budget)


@dataclass
class Treepo(Algorithm):
    config: TreepoConfig
    leaf_budget: int

    def width(self, level: Level) -> int:
        return level.width_within(self.leaf_budget, self.config.candidates)

    def give_credit(self, trees: Sequence[Tree]) -> None:
        """A reply is judged by the returns below it, against its siblings'. One alone gets 0."""
        for tree in trees:
            assign_targets(tree, self.config.gamma)
            for node, parent, _ in tree.walk():
                if parent:
                    node.advantage = node.mean_return(self.config.gamma) - known(parent.target)
