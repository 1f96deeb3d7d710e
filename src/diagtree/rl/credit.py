"""How a finished tree gives credit, and how much each node weighs in the losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from diagtree.rl.tree import Node, Tree, known


def assign_credit(tree: Tree, gamma: float) -> None:
    """Sets `visits`, `target` and `advantage`, from the leaves up. Pruned nodes play no part."""
    for node in reversed(tree.nodes()):
        if node.terminal:
            node.visits = 1
            continue
        children = node.kept_children
        node.visits = sum(child.visits for child in children)
        node.target = fmean(
            [c.reward if c.terminal else c.reward + gamma * known(c.target) for c in children]
        )
        for child in children:
            # By the critic's values: by the targets, an only child's advantage would always be 0.
            child.advantage = child.q_value(gamma) - known(node.value)


@dataclass(frozen=True, slots=True)
class Weights:
    kl: float
    """Of each token of the node's reply."""
    policy: float
    """Of each token of the node's reply."""
    value: float
    """Of the node's state."""


def loss_weights(
    trees: Sequence[Tree], visits_at: Literal["state", "child"]
) -> dict[Node, Weights]:
    """The weights for one optimiser step over `trees`, however it is cut into batches.

    They make a loss that visits each node once equal to the one that flattens the trees into
    paths, and averages over each path's reply tokens and then over the paths.
    """
    paths = sum(tree.root.visits for tree in trees)
    state_visits = sum(node.visits for tree in trees for node in tree.nodes() if not node.terminal)
    weights: dict[Node, Weights] = {}
    for tree in trees:
        walk = list(tree.walk())
        length: dict[Node | None, int] = {None: 0}
        for node, parent, _ in walk:
            length[node] = length[parent] + len(node.reply_tokens)
        for node, parent, _ in reversed(walk):
            if node.terminal:
                share = 1 / (paths * length[node])
            else:
                share = sum(weights[child].kl for child in node.kept_children)
            counted = parent if parent and visits_at == "state" else node
            value = 0.0 if node.terminal else node.visits / state_visits
            weights[node] = Weights(share, share / counted.visits, value)
    return weights
