"""GRPO: a group of independent chains for each case, and no critic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from diagtree.rl.algorithm import Algorithm, Level
from diagtree.rl.credit import standardised
from diagtree.rl.tree import Tree
from diagtree.utils.settings import Settings


class GrpoConfig(Settings):
    kind: Literal["grpo"]
    group: Annotated[int, Field(ge=2)]

    def build(self, leaf_budget: int) -> Algorithm:
        return Grpo(self)


@dataclass
class Grpo(Algorithm):
    config: GrpoConfig

    def width(self, level: Level) -> int:
        return 1 if level.depth else self.config.group

    def give_credit(self, trees: Sequence[Tree]) -> None:
        """Each reply's advantage is its chain's return, standardised within the group."""
        for tree in trees:
            chains = [Tree(tree.case, first).nodes() for first in tree.root.children]
            returns = [sum(node.reward for node in chain) for chain in chains]
            for chain, advantage in zip(chains, standardised(returns), strict=True):
                for node in chain:
                    node.advantage = advantage
