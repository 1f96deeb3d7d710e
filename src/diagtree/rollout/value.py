"""The value of each new node during search: the critic's, the policy's belief, or their sum."""

from dataclasses import dataclass
from math import exp
from statistics import fmean

from diagtree.inference.engines import EngineConfig, Tokens
from diagtree.inference.scorers import CriticScorer, ReplyScorer
from diagtree.rl.tree import Node
from diagtree.trainer.config import PolicyConfig
from diagtree.trainer.networks import Networks


@dataclass(frozen=True, slots=True)
class RightAnswer:
    """It is never in a policy's context."""

    marker: Tokens
    """The tokens that begin any answer."""
    tokens: Tokens
    reward_if_right: float
    reward_if_wrong: float


class ValueEstimator:
    """Reads the networks that are being trained, so call `forget` after each update."""

    def __init__(self, networks: Networks, config: PolicyConfig, engine: EngineConfig) -> None:
        assert config.value
        self._window, self._per_token = config.value.value_tokens, config.values_each_token
        options = engine.cache_gb, networks.dtype, engine.kind != "embedded"
        self.critic = CriticScorer(networks.critic.model, *options) if networks.critic else None
        self.policy = ReplyScorer(networks.actor.model, *options) if config.has_belief else None

    async def estimate(self, node: Node, before: Tokens, answer: RightAnswer | None) -> None:
        """`before` is the context of the node's reply. A belief needs the `answer`."""
        if self._per_token and self.critic and node.reply_tokens:
            replying, count = before + node.reply_tokens[:-1], len(node.reply_tokens)
            node.token_values = tuple(await self.critic.values(replying, count))
        if node.terminal:
            return
        context = before + node.reply_tokens + node.observation_tokens
        if self.policy and answer:
            chance = exp(await self.policy.logprob(context + answer.marker, answer.tokens))
            node.belief = chance * answer.reward_if_right + (1 - chance) * answer.reward_if_wrong
        node.value = node.belief
        if self.critic:
            node.value += fmean(await self.critic.values(context, self._window))

    def forget(self) -> None:
        for scorer in filter(None, [self.critic, self.policy]):
            scorer.forget()
