"""The value of each new node during search: the critic's, the policy's belief, or their sum."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import exp, log
from statistics import fmean
from typing import Self

from diagtree.env.codec import ChatCodec
from diagtree.env.consultation import Consultation
from diagtree.inference.embedded import EmbeddedSampler
from diagtree.inference.engines import EngineConfig, Sampler, Tokens
from diagtree.inference.prefix_cache import PrefixCache
from diagtree.inference.scorers import CriticScorer, ReplyScorer
from diagtree.rl.tree import Node
from diagtree.trainer.config import PolicyConfig
from diagtree.trainer.networks import Networks
from diagtree.utils.concurrency import gather_all
from diagtree.utils.text import common_start

_NEGLIGIBLE = log(0.01)


@dataclass(frozen=True, slots=True)
class RightAnswer:
    """It is never in a policy's context."""

    marker: Tokens
    """The tokens that begin any answer."""
    forms: tuple[Tokens, ...]
    """The ways to go on from there, none of which begins another."""

    @classmethod
    def of(cls, start: Consultation, codec: ChatCodec) -> "RightAnswer":
        """By its text, and by its option's letter. A letter that could begin another option, as
        `B` does `B12 deficiency`, counts only with what ends it."""

        def written(text: str, *, finished: bool = False) -> Tokens:
            return codec.encode_reply(f"{start.answer_marker} {text}", finished=finished)

        case, forms = start.case, [written(start.right_answer)]
        if case.options and start.right_answer != case.answer:
            letter, key = written(case.answer), case.answer
            rivals = (text for pair in case.options.items() for text in pair if text != key)
            if any(text.startswith(key) for text in rivals):
                forms += [written(key, finished=True), *(written(key + end) for end in ".:)")]
            else:
                forms.append(letter)
        marker = common_start([codec.encode_reply(start.answer_marker, finished=False), *forms])
        return cls(tuple(marker), tuple(form[len(marker) :] for form in forms))


@dataclass(frozen=True)
class ValueEstimator:
    """Reads the networks that are being trained, so call `forget` after each update."""

    config: PolicyConfig
    critic: CriticScorer | None
    policy: ReplyScorer | None

    @classmethod
    def of(
        cls, networks: Networks, config: PolicyConfig, engine: EngineConfig, sampler: Sampler
    ) -> Self:
        """The embedded sampler has computed each state already, so a belief uses its cache."""
        shared, critic, policy = isinstance(sampler, EmbeddedSampler), None, None
        new_cache = partial(PrefixCache, gigabytes=engine.cache_gb, dtype=networks.dtype)
        if networks.critic:
            critic = CriticScorer(new_cache(networks.critic.model), in_thread=not shared)
        if config.needs_belief and isinstance(sampler, EmbeddedSampler):
            policy = ReplyScorer(sampler.cache)
        elif config.needs_belief:
            policy = ReplyScorer(new_cache(networks.actor.model), in_thread=True)
        return cls(config, critic, policy)

    async def as_written(self, answer: RightAnswer, prompt: Tokens) -> RightAnswer:
        """Only the forms that this policy uses, the likeliest first."""
        if not self.policy or len(answer.forms) == 1:
            return answer
        chances = dict(zip(answer.forms, await self._logprobs(answer, prompt), strict=True))
        forms = sorted(chances, key=lambda form: -chances[form])
        least = chances[forms[0]] + _NEGLIGIBLE
        return RightAnswer(answer.marker, tuple(form for form in forms if chances[form] >= least))

    async def estimate(
        self, node: Node, before: Tokens, answer: RightAnswer, stakes: tuple[float, float]
    ) -> None:
        """`before` is the context of the node's reply. `stakes` are what a right and a wrong answer
        would earn after it."""
        config = self.config
        if config.values_each_token and self.critic and node.reply_tokens:
            replying, count = before + node.reply_tokens[:-1], len(node.reply_tokens)
            node.token_values = tuple(await self.critic.values(replying, count))
        if node.terminal:
            return
        context = before + node.reply_tokens + node.observation_tokens
        if self.policy:
            best, *others = sorted(await self._logprobs(answer, context), reverse=True)
            node.log_belief = best + log(1 + sum(exp(other - best) for other in others))
            chance = exp(node.log_belief)
            node.answering = chance * stakes[0] + (1 - chance) * stakes[1]
            node.doubt = stakes[0] - node.answering
        if config.value:
            node.value = node.belief = node.answering if config.has_belief else 0.0
            if self.critic:
                node.value += fmean(await self.critic.values(context, config.value.value_tokens))

    def forget(self) -> None:
        for scorer in filter(None, [self.critic, self.policy]):
            scorer.forget()

    async def _logprobs(self, answer: RightAnswer, context: Tokens) -> Sequence[float]:
        assert self.policy
        context += answer.marker
        if len(answer.forms) == 1:
            return [await self.policy.logprob(context, *answer.forms)]
        return await gather_all(self.policy.logprob(context, form) for form in answer.forms)
