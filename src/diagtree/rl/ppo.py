"""PPO: one chain for each case, and generalised advantage estimation by token or by turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Literal, Self

from pydantic import model_validator

from diagtree.rl.algorithm import Algorithm, ValueConfig
from diagtree.rl.credit import standardised
from diagtree.rl.tree import Node, Tree, known
from diagtree.utils.settings import Share


class PpoConfig(ValueConfig):
    kind: Literal["ppo"]
    per_token: bool
    trace_decay: Share
    whiten: bool

    @model_validator(mode="after")
    def _belief_is_by_turn(self) -> Self:
        if self.per_token and self.value != "critic":
            raise ValueError("per_token needs value=critic: there is no belief in mid-reply")
        return self

    def build(self, leaf_budget: int) -> Algorithm:
        return Ppo(self)


@dataclass
class Ppo(Algorithm):
    config: PpoConfig

    def give_credit(self, trees: Sequence[Tree]) -> None:
        """A step is a turn or a reply's token. An observation's tokens are never steps."""
        turns = [list(pairwise(tree.nodes())) for tree in trees]
        estimates = [estimate for chain in turns for estimate in self._estimate(chain)]
        advantages = [advantage for advantage, _ in estimates]
        scaled = iter(standardised(advantages) if self.config.whiten else advantages)
        targets = (advantage + value for advantage, value in estimates)
        for state, node in (turn for chain in turns for turn in chain):
            steps = len(self._values(state, node))
            own, returns = tuple(islice(scaled, steps)), tuple(islice(targets, steps))
            node.advantage, state.target = own[0], returns[0]
            if self.config.per_token:
                node.token_advantages, node.token_targets = own, returns

    def _values(self, state: Node, node: Node) -> tuple[float, ...]:
        return node.token_values if self.config.per_token else (known(state.value),)

    def _estimate(self, chain: Sequence[tuple[Node, Node]]) -> list[tuple[float, float]]:
        """Each step's advantage and value. A turn's reward comes with its last step."""
        gamma, estimates = self.config.gamma, []
        advantage = next_value = 0.0
        for state, node in reversed(chain):
            reward = node.reward
            for value in reversed(self._values(state, node)):
                error = reward + gamma * next_value - value
                advantage = error + gamma * self.config.trace_decay * advantage
                estimates.append((advantage, value))
                reward, next_value = 0.0, value
        return estimates[::-1]
