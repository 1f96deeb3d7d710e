"""What one optimiser step teaches, from its finished trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from diagtree.rl.algorithm import Algorithm
from diagtree.rl.credit import Weights, count_visits
from diagtree.rl.tree import Node, Tree


@dataclass(frozen=True)
class Lesson:
    trees: list[Tree]
    """Copies, in which every node is trained on."""
    weights: dict[Node, Weights]


def prepare_lesson(trees: Sequence[Tree], algorithm: Algorithm) -> Lesson:
    copies = [replace(tree, root=_credited(tree.root)) for tree in trees]
    for tree in copies:
        count_visits(tree)
    return Lesson(copies, algorithm.weights(copies))


def _credited(node: Node) -> Node:
    """A pruned candidate that was given an advantage becomes a leaf. Other pruned ones go."""
    if not node.kept:
        return replace(node, kept=True, terminal=True, observation_tokens=())
    children = [child for child in node.children if child.kept or child.advantage is not None]
    return replace(node, children=list(map(_credited, children)))
