"""Credit for making the policy surer of the truth. It adds to any algorithm's advantages."""

from collections import defaultdict
from collections.abc import Sequence

from diagtree.rl.tree import Node, Tree, known


def credit_belief_gain(trees: Sequence[Tree], weight: float) -> None:
    """A reply that gets a response is credited with its rise in log-belief, less the usual one.

    The usual rise is its siblings' mean. For a reply alone, it is the share of the state's doubt,
    -log belief, that the round's replies at its depth removed. A treatment is left out, so
    that this credit says what to ask or order, and not whether to treat.
    """
    by_depth: dict[int, list[tuple[Node, dict[Node, float]]]] = defaultdict(list)
    for tree in trees if weight else ():
        for state, _, depth in tree.walk():
            replies = [c for c in state.children if not c.terminal and c.advantage is not None]
            replies = [one for one in replies if not one.treats]
            if rises := {one: known(one.log_belief) - known(state.log_belief) for one in replies}:
                by_depth[depth].append((state, rises))
    for states in by_depth.values():
        doubt = sum(-known(state.log_belief) * len(rises) for state, rises in states)
        removed = sum(sum(rises.values()) for _, rises in states) / max(doubt, 1e-6)
        for state, rises in states:
            for reply, rise in rises.items():
                usual = -known(state.log_belief) * removed
                if len(rises) > 1:
                    usual = (sum(rises.values()) - rise) / (len(rises) - 1)
                reply.add_to_advantage(weight * (rise - usual))
