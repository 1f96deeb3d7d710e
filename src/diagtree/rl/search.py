"""Growing one tree. Trees share nothing here, so none waits for another."""

from collections.abc import Awaitable, Callable

from diagtree.rl.algorithm import Algorithm, Level
from diagtree.rl.credit import count_visits
from diagtree.rl.tree import Node, Tree
from diagtree.utils.concurrency import gather_all
from diagtree.utils.seeds import derive_seed

Extend = Callable[[Node, int], Awaitable[Node]]
"""Takes one turn from a node, with a seed: the reply, its observation, reward and value."""


async def grow(tree: Tree, extend: Extend, algorithm: Algorithm, max_turns: int, seed: int) -> None:
    """Extends the tree from its root until every kept path has ended.

    A tree goes a depth at a time, because the leaf budget counts a depth's open nodes. Within a
    depth, each candidate goes from sampler to patient to critic at its own pace. A node's seed
    derives from its path, so the tree does not depend on which call returns first.
    """
    frontier = {tree.root: seed}
    finished_leaves = depth = 0
    while frontier:
        level = Level(depth, max_turns - depth, len(frontier), finished_leaves)
        turns = [
            (node, derive_seed(node_seed, place))
            for node, node_seed in frontier.items()
            for place in range(algorithm.width_at(node, level, derive_seed(node_seed, "width")))
        ]
        children = await gather_all(extend(*turn) for turn in turns)
        for (node, _), child in zip(turns, children, strict=True):
            node.children.append(child)
        for node, node_seed in frontier.items():
            node.decision = algorithm.settled_by(level)
            algorithm.select(node, depth, derive_seed(node_seed, "select"))
        finished_leaves += sum(child.kept and child.terminal for child in children)
        frontier = {
            child: child_seed
            for (_, child_seed), child in zip(turns, children, strict=True)
            if child.kept and not child.terminal
        }
        depth += 1
    count_visits(tree)
