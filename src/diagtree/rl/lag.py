"""How far the weights that sampled a reply lag behind the trainer's."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from diagtree.rl.tree import Tree


@dataclass(frozen=True)
class Lag:
    lag: float
    """The replies' mean, in rounds."""
    too_stale: float
    """The share of them that got no advantage for it."""


def limit_lag(trees: Sequence[Tree], versions: Sequence[int], most: int) -> Lag:
    """`versions` are those that each earlier round ended with. A reply that lags by more than
    `most` rounds loses its advantage. The rest of its tree, which may be newer, still counts."""
    lags = []
    for node in (node for tree in trees for node in tree.nodes(pruned=True)):
        if node.version is not None:
            lags.append(lag := len(versions) - bisect_right(versions, node.version))
            if lag > most and node.advantage is not None:
                node.advantage, node.token_advantages = 0.0, ()
    return Lag(sum(lags) / len(lags), sum(lag > most for lag in lags) / len(lags))
