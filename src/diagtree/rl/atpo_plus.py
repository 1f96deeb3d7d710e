"""ATPO+: ATPO's search, learning from every candidate by how it compares with its siblings."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from diagtree.rl.algorithm import Algorithm, Level
from diagtree.rl.atpo import SearchConfig, UncertainSearch
from diagtree.rl.credit import LossWeights, assign_targets
from diagtree.rl.tree import Decision, Node, Tree, known


class AtpoPlusConfig(SearchConfig):
    kind: Literal["atpo_plus"]
    learn_from_pruned: bool

    def build(self, leaf_budget: int) -> Algorithm:
        return AtpoPlus(self, leaf_budget)


@dataclass
class AtpoPlus(UncertainSearch):
    config: AtpoPlusConfig

    def settled_by(self, level: Level) -> Decision | None:
        """On the last turn there is nothing to look ahead to."""
        return Decision.LAST_TURN if level.turns_left == 1 else None

    def width(self, level: Level) -> int:
        return 1 if self.settled_by(level) else super().width(level)

    def give_credit(self, trees: Sequence[Tree]) -> None:
        for tree in trees:
            assign_targets(tree, self.config.gamma)
            for state in tree.nodes():
                self._compare_replies(state)
        self.scale.update(trees, self.config.variance_momentum)

    def weights(self, trees: Sequence[Tree]) -> dict[Node, LossWeights]:
        """Every token weighs the same. A mean over each path would favour the short ones."""
        nodes = [node for tree in trees for node in tree.nodes()]
        token = 1 / sum(len(node.reply_tokens) for node in nodes)
        state = 1 / sum(not node.terminal for node in nodes)
        return {node: LossWeights(token, token, 0.0 if node.terminal else state) for node in nodes}

    def _compare_replies(self, state: Node) -> None:
        """Against the mean of the others, any error that the values share cancels."""
        replies = state.children if self.config.learn_from_pruned else state.kept_children
        q_values = {reply: reply.q_value(self.config.gamma) for reply in replies}
        for reply, q_value in q_values.items():
            others = [value for other, value in q_values.items() if other is not reply]
            reply.advantage = q_value - (fmean(others) if others else known(state.value))
