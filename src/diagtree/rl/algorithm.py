"""What an algorithm decides: where to branch, and how to give credit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from diagtree.rl.credit import LossWeights, loss_weights
from diagtree.rl.tree import Decision, Node, Tree
from diagtree.utils.errors import InputError
from diagtree.utils.settings import Count, Natural, Settings, Share


class ValueConfig(Settings):
    """What the algorithms that put a value on each state share."""

    gamma: Share
    value: Literal["critic", "belief", "both"]
    critic_warmup: Natural
    value_tokens: Count

    @property
    def has_critic(self) -> bool:
        return self.value != "belief"


@dataclass(frozen=True, slots=True)
class Level:
    """One depth of a growing tree."""

    depth: int
    turns_left: int
    """This one included."""
    open_nodes: int
    finished_leaves: int

    def width_within(self, leaf_budget: int, wanted: int) -> int:
        """`wanted`, or 1 if that many at each open node could pass the budget."""
        return wanted if self.finished_leaves + self.open_nodes * wanted <= leaf_budget else 1


class Algorithm(ABC):
    """Unless a subclass says otherwise: one chain for each case, with every reply kept."""

    def width(self, level: Level) -> int:
        """How many replies to sample at each open node of a depth."""
        return 1

    def width_at(self, state: Node, level: Level, seed: int) -> int:
        """How many to sample at one of those nodes, if they are not to be treated alike."""
        return self.width(level)

    def settled_by(self, level: Level) -> Decision | None:
        """The decision to record at each of a depth's nodes, if the depth alone decides it."""
        return None

    def select(self, node: Node, depth: int, seed: int) -> None:
        """Clears `kept` on those of the node's children that are not to be continued."""
        return

    @abstractmethod
    def give_credit(self, trees: Sequence[Tree]) -> None:
        """Sets the `advantage` of every kept reply in a round's finished trees. A pruned reply
        that is given one is trained on too."""

    def weights(self, trees: Sequence[Tree]) -> dict[Node, LossWeights]:
        """What each node weighs in the losses of one optimiser step."""
        return loss_weights(trees, "child")

    def state(self) -> dict[str, Any]:
        """What it has learnt from earlier rounds, for the checkpoint."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes back what `state` gave, after a trip through JSON."""
        if state:
            raise InputError(f"{type(self).__name__} has a state(), so give it a restore(state)")
