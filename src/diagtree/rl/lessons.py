"""What one optimiser step teaches, from its finished trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from diagtree.rl.algorithm import Algorithm
from diagtree.rl.credit import Weights, count_visits
from diagtree.rl.tree import Node, Tree, Truth


@dataclass(frozen=True)
class Lesson:
    trees: list[Tree]
    """Copies, in which every node is trained on."""
    weights: dict[Node, Weights]


def prepare_lesson(trees: Sequence[Tree], algorithm: Algorithm, hindsight: float) -> Lesson:
    """With `hindsight`, each state also learns to name the true answer, were it to answer now."""
    copies = [replace(tree, root=_credited(tree.root)) for tree in trees]
    for tree in copies:
        count_visits(tree)
    weights = algorithm.weights(copies)
    for tree in copies if hindsight else ():
        assert tree.truth
        for state in [node for node in tree.nodes() if not node.terminal]:
            name = _add_true_answer(state, tree.truth)
            weights[name] = Weights(0.0, 0.0, 0.0, answer=hindsight * weights[state].value)
    return Lesson(copies, weights)


def _credited(node: Node) -> Node:
    """A pruned candidate that was given an advantage becomes a leaf. Other pruned ones go."""
    if not node.kept:
        return replace(node, kept=True, terminal=True, observation_tokens=())
    children = [child for child in node.children if child.kept or child.advantage is not None]
    return replace(node, children=list(map(_credited, children)))


def _add_true_answer(state: Node, truth: Truth) -> Node:
    """The marker is only context, so the policy is not taught to stop asking. As a side branch, the
    answer is in no other token's context."""
    unsampled = (0.0,) * len(truth.name)
    name = Node(reply_tokens=truth.name, logprobs=unsampled, advantage=0.0, terminal=True)
    state.children.append(Node(observation_tokens=truth.marker, terminal=True, children=[name]))
    return name
