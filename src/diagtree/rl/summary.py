"""What a round's trees say about the policy that grew them."""

from collections.abc import Sequence
from dataclasses import dataclass

from diagtree.rl.tree import Decision, Node, Tree


@dataclass(frozen=True)
class SearchSummary:
    reward: float
    accuracy: float
    turns: float
    cost: float
    leaked_results: int
    """Made-up results that named the diagnosis, and had that part removed."""
    pruned_share: float
    """Of the nodes that had several candidates."""
    paths: int
    tokens_generated: int
    """Pruned candidates included."""


def summarise(trees: Sequence[Tree]) -> SearchSummary:
    """Siblings share their parent's weight, so that branching does not bias the means."""
    reward = accuracy = turns = cost = 0.0
    paths = 0
    for tree in trees:
        weight: dict[Node, float] = {}
        for node, parent, depth in tree.walk():
            weight[node] = weight[parent] / len(parent.kept_children) if parent else 1 / len(trees)
            reward += weight[node] * node.reward
            cost += weight[node] * node.price
            if node.terminal:
                accuracy += weight[node] * node.correct
                turns += weight[node] * depth
                paths += 1
    nodes = [node for tree in trees for node in tree.nodes(pruned=True)]
    pruned = [node.decision is Decision.PRUNE for node in nodes if len(node.children) > 1]
    tokens = sum(len(node.reply_tokens) for node in nodes)
    leaked, pruned_share = sum(node.leaked for node in nodes), sum(pruned) / max(len(pruned), 1)
    return SearchSummary(reward, accuracy, turns, cost, leaked, pruned_share, paths, tokens)
