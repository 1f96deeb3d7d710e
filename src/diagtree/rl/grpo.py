"""GRPO: a group of independent chains for each case, and no critic."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from diagtree.config import GrpoConfig
from diagtree.rl.tree import Node, Tree

# Returns that differ by less are equal, but for rounding.
_LEAST_SPREAD = 1e-6


@dataclass
class Grpo:
    config: GrpoConfig

    def width(self, finished_leaves: int, open_nodes: int) -> int:
        return self.config.group if finished_leaves + open_nodes == 1 else 1

    def select(self, node: Node, depth: int, seed: int) -> None:
        """Every reply is kept."""

    def give_credit(self, trees: Sequence[Tree]) -> None:
        """Each reply's advantage is its chain's return, standardised within the group."""
        for tree in trees:
            chains = [Tree(tree.case, first).nodes() for first in tree.root.children]
            returns = [sum(node.reward for node in chain) for chain in chains]
            mean, spread = fmean(returns), stdev(returns)
            tree.root.visits = len(chains)
            for chain, total in zip(chains, returns, strict=True):
                for node in chain:
                    node.visits = 1
                    node.advantage = (total - mean) / spread if spread > _LEAST_SPREAD else 0.0

    def state(self) -> dict[str, Any]:
        return {}
