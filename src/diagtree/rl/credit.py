"""How a finished tree gives credit, and how much each node weighs in the losses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from diagtree.rl.tree import Node, Tree, known

# Values that differ by less are equal, but for rounding.
_LEAST_SPREAD = 1e-6


def standardised(values: Sequence[float]) -> list[float]:
    mean = fmean(values)
    spread = (sum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)) ** 0.5
    return [(value - mean) / spread if spread > _LEAST_SPREAD else 0.0 for value in values]


def count_visits(tree: Tree) -> None:
    """The number of kept paths through each node."""
    for node in reversed(tree.nodes()):
        node.visits = sum(child.visits for child in node.kept_children) or 1


def assign_targets(tree: Tree, gamma: float) -> None:
    """Each state's mean return, from the leaves up. Pruned nodes play no part."""
    for node in reversed(tree.nodes()):
        if not node.terminal:
            node.target = fmean([child.mean_return(gamma) for child in node.kept_children])


def assign_credit(tree: Tree, gamma: float) -> None:
    """ATPO's `visits`, `target` and `advantage`."""
    count_visits(tree)
    assign_targets(tree, gamma)
    for node, parent, _ in tree.walk():
        if parent:
            # By the critic's values: by the targets, an only child's advantage would always be 0.
            node.advantage = node.q_value(gamma) - known(parent.value)


def compare_siblings(state: Node, replies: Sequence[Node], gamma: float) -> None:
    """Against the mean of the others, any error that the values share cancels."""
    q_values = {reply: reply.q_value(gamma) for reply in replies}
    for reply, q_value in q_values.items():
        others = [value for other, value in q_values.items() if other is not reply]
        reply.advantage = q_value - (fmean(others) if others else known(state.value))


def credit_later_returns(trees: Sequence[Tree], gamma: float, weight: float) -> None:
    """Adds what followed a reply beyond the value of its state, less the usual amount at its depth.

    A belief is lower than the return wherever later turns help. Without the subtraction, a reply
    would gain over its pruned siblings only for having been continued.
    """
    by_depth: dict[int, dict[Node, float]] = defaultdict(dict)
    for tree in trees if weight else ():
        for node, parent, depth in tree.walk():
            if parent and not node.terminal:
                by_depth[depth][node] = gamma * (known(node.target) - known(node.value))
    for beyond in by_depth.values():
        usual = fmean(beyond.values())
        for node, amount in beyond.items():
            node.add_to_advantage(weight * (amount - usual))


def charge_for_ending(trees: Sequence[Tree], gamma: float) -> None:
    """A reply that ends the dialogue loses what going on usually added to a belief at its depth.

    Against the belief alone, ending early would look as good as asking, and a policy that had come
    upon any way to end, even a malformed one, would keep to it.
    """
    ending: dict[int, list[Node]] = defaultdict(list)
    added: dict[int, list[float]] = defaultdict(list)
    for tree in trees:
        for node, parent, depth in tree.walk(pruned=True):
            if node.terminal:
                ending[depth].append(node)
            elif parent and node.kept:
                added[depth].append(node.mean_return(gamma) - known(parent.value))
    for depth, amounts in added.items():
        usual = fmean(amounts)
        for node in ending[depth]:
            node.add_to_advantage(-usual)


@dataclass(frozen=True, slots=True)
class LossWeights:
    kl: float
    """Of each token of the node's reply."""
    policy: float
    """Of each token of the node's reply."""
    value: float
    """Of the node's state."""


def loss_weights(
    trees: Sequence[Tree],
    visits_at: Literal["state", "child", "nowhere"],
    *,
    critic_by_visits: bool = True,
) -> dict[Node, LossWeights]:
    """The weights for one optimiser step over `trees`, however it is cut into batches.

    They make a loss that visits each node once equal to the one that flattens the trees into
    paths, and averages over each path's reply tokens and then over the paths.
    """
    paths = sum(tree.root.visits for tree in trees)
    states = [node for tree in trees for node in tree.nodes() if not node.terminal]
    shares = {state: state.visits if critic_by_visits else 1 for state in states}
    all_shares = sum(shares.values())
    weights: dict[Node, LossWeights] = {}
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
            policy = share if visits_at == "nowhere" else share / counted.visits
            weights[node] = LossWeights(share, policy, shares.get(node, 0) / all_shares)
    return weights


def even_weights(trees: Sequence[Tree], *, by_reply: bool = False) -> dict[Node, LossWeights]:
    """Every token weighs the same, and so does every state. `by_reply` makes the policy's loss a
    mean over replies, each one decision however many tokens it has."""
    nodes = [node for tree in trees for node in tree.nodes()]
    token = 1 / sum(len(node.reply_tokens) for node in nodes)
    policy = 1 / (len(nodes) - len(trees)) if by_reply else token
    state = 1 / sum(not node.terminal for node in nodes)
    return {node: LossWeights(token, policy, 0.0 if node.terminal else state) for node in nodes}


def as_trained_on(tree: Tree) -> Tree:
    """A copy with only the nodes that the losses see, and its visits counted."""
    count_visits(copy := replace(tree, root=_credited(tree.root)))
    return copy


def _credited(node: Node) -> Node:
    """A pruned candidate that was given an advantage becomes a leaf. Other pruned ones go."""
    if not node.kept:
        return replace(node, kept=True, terminal=True, observation_tokens=())
    children = [child for child in node.children if child.kept or child.advantage is not None]
    return replace(node, children=list(map(_credited, children)))
