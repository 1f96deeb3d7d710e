"""The value of each new node during search: the critic's, the policy's belief, or their sum."""

from dataclasses import dataclass
from math import exp
from statistics import fmean

from diagtree.config import TrainStage, ValueConfig
from diagtree.env.codec import Tokens
from diagtree.inference.scorers import CriticScorer, ReplyScorer
from diagtree.rl.tree import Node
from diagtree.trainer.networks import Networks


@dataclass(frozen=True, slots=True)
class Stakes:
    """The right answer, which is never in a policy's context, and what answering would earn."""

    marker: Tokens
    """The tokens that begin any answer."""
    truth: Tokens
    if_right: float
    if_wrong: float


class Appraiser:
    """Reads the models that are being trained, so call `forget` after each update."""

    def __init__(self, models: Networks, stage: TrainStage) -> None:
        config = stage.algorithm
        assert isinstance(config, ValueConfig)
        self.needs_stakes = stage.has_belief
        self._window = config.value_tokens
        self._per_token = stage.values_each_token
        size, dtype, apart = stage.engine.cache_gb, models.dtype, stage.engine.kind == "vllm"
        self.critic: CriticScorer | None = None
        self._policy: ReplyScorer | None = None
        if models.critic:
            self.critic = CriticScorer(models.critic.model, size, dtype, in_thread=apart)
        if self.needs_stakes:
            self._policy = ReplyScorer(models.actor.model, size, dtype, in_thread=apart)

    async def appraise(self, node: Node, before: Tokens, stakes: Stakes | None) -> None:
        """`before` is the context of the node's reply."""
        if self._per_token and self.critic and node.reply_tokens:
            replying, count = before + node.reply_tokens[:-1], len(node.reply_tokens)
            node.token_values = tuple(await self.critic.values(replying, count))
        if node.terminal:
            return
        context = before + node.reply_tokens + node.observation_tokens
        if self._policy:
            assert stakes
            chance = exp(await self._policy.logprob(context + stakes.marker, stakes.truth))
            node.belief = chance * stakes.if_right + (1 - chance) * stakes.if_wrong
        node.value = node.belief
        if self.critic:
            node.value += fmean(await self.critic.values(context, self._window))

    def forget(self) -> None:
        for scorer in filter(None, [self.critic, self._policy]):
            scorer.forget()
