"""The actor and the critic: what they compute from a pack, in fp32, and where they start from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel

from diagtree.models import loading, lora
from diagtree.models.attention import computing_in, hidden_states
from diagtree.trainer.packing import Pack

if TYPE_CHECKING:
    from diagtree.trainer.config import PolicyConfig

LOGITS_AT_ONCE = 2**25


@dataclass(frozen=True)
class Weights:
    """What the trainer publishes to the rollout side."""

    version: int
    """How many optimiser steps the actor has taken."""
    networks: "Networks | None" = None
    """The trainer's own, if it is in this process. On Ray, workers are sent them in pieces."""


class ReplyScores(NamedTuple):
    """One entry for each reply token. ZeRO-3 finds tensors in a tuple, but not in a dataclass."""

    logprobs: Tensor
    entropy: Tensor
    """Zeros, unless it was asked for."""
    taught: Tensor
    """How well it keeps to the lessons: one number."""


class Actor(nn.Module):
    def __init__(
        self, model: PreTrainedModel, temperature: float = 1.0, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.model = model
        self._temperature, self._dtype = temperature, dtype

    def forward(self, pack: Pack, *, entropy: bool = False, bonus: bool = False) -> ReplyScores:
        """Logits are made only where a token is predicted. For a `bonus`, the entropy has a
        gradient. Lessons are scored without the temperature, as the belief is."""
        hidden = hidden_states(self.model, pack.tokens, pack.positions, pack.plan, self._dtype)
        score = partial(self._score, temperature=self._temperature, entropy=entropy, bonus=bonus)
        before = hidden.index_select(0, pack.parents[pack.reply_places])
        rows = torch.arange(len(before), device=before.device)
        logprobs, entropies = self._in_chunks(score, before, rows, pack.tokens[pack.reply_places])
        taught, gain = pack.taught, logprobs.new_zeros(())
        if taught and torch.is_grad_enabled():
            before = hidden.index_select(0, taught.places)
            scores, _ = self._in_chunks(self._score, before, taught.rows, taught.tokens)
            gain = taught.gain(scores)
        return ReplyScores(logprobs, entropies, gain)

    def _in_chunks(
        self,
        score: Callable[..., tuple[Tensor, Tensor]],
        hidden: Tensor,
        rows: Tensor,
        tokens: Tensor,
    ) -> Iterator[Tensor]:
        """The logits of all but the last chunk are made again for the backward pass, not kept."""
        size = max(LOGITS_AT_ONCE // self.model.config.vocab_size, 1)
        counts = (rows // size).bincount(minlength=1).tolist()
        parts = hidden.split(size), (rows % size).split(counts), tokens.split(counts)
        *earlier, last = zip(*parts, strict=True)
        scores = [checkpoint(score, *chunk, use_reentrant=False) for chunk in earlier]
        return map(torch.cat, zip(*scores, score(*last), strict=True))

    def _score(
        self,
        hidden: Tensor,
        rows: Tensor,
        tokens: Tensor,
        *,
        temperature: float = 1.0,
        entropy: bool = False,
        bonus: bool = False,
    ) -> tuple[Tensor, Tensor]:
        with computing_in(self._dtype, hidden.device):
            # Past ZeRO-3's hooks, which need each rank to make the same number of calls.
            logits = self.model.lm_head.forward(hidden)
        if temperature != 1:
            logits = logits.float() / temperature
        logprobs = logits.log_softmax(-1, dtype=torch.float32)
        chosen = logprobs.flatten().index_select(0, rows * logprobs.shape[1] + tokens)
        if not entropy:
            return chosen, torch.zeros_like(chosen)
        if bonus:
            return chosen, -(logprobs.exp() * logprobs).sum(-1)
        every = logprobs.detach()
        return chosen, -every.softmax(-1).mul_(every).sum(-1)


class Critic(nn.Module):
    def __init__(
        self, model: PreTrainedModel, value_tokens: int, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        self.model = model
        self._value_tokens, self._dtype = value_tokens, dtype

    def forward(self, pack: Pack, *, per_token: bool = False) -> Tensor:
        """Each state's value: the head's mean over the last tokens of its dialogue. Or the head
        before each reply token."""
        hidden = hidden_states(self.model, pack.tokens, pack.positions, pack.plan, self._dtype)
        scores: Tensor = self.model.score(hidden.float())[:, 0]
        if per_token:
            return scores.index_select(0, pack.parents[pack.reply_places])
        columns = [pack.state_places]
        for _ in range(self._value_tokens - 1):
            columns.append(torch.where(columns[-1] < 0, -1, pack.parents[columns[-1]]))
        window = torch.stack(columns, dim=1)
        real = window >= 0
        picked = scores.index_select(0, window.clamp(min=0).flatten()).view_as(window)
        return (picked * real).sum(1) / real.sum(1)


class Networks:
    """Each is loaded when it is first used. Unless they are `to_train`, their weights are no wider
    than their arithmetic."""

    def __init__(
        self, model: Path, config: "PolicyConfig", *, to_train: bool, critic: Path | None = None
    ) -> None:
        """`critic` is a saved one, to use in place of a new one."""
        self._folder, self._config, self._saved_critic = model, config, critic
        self.dtype = loading.compute_dtype(config.precision)
        self._width = torch.float32 if to_train else self.dtype

    @cached_property
    def base(self) -> PreTrainedModel:
        return loading.load_language_model(self._folder, self.dtype).requires_grad_(False)

    @cached_property
    def actor(self) -> Actor:
        return Actor(self._copy(), self._config.train.temperature, self.dtype)

    @cached_property
    def critic(self) -> Critic | None:
        if not ((valued := self._config.value) and valued.has_critic):
            return None
        if self._saved_critic:
            model = loading.load_critic(self._saved_critic, self._width)
        else:
            start = self._config.train.critic_start if valued.value == "critic" else 0.0
            model = loading.with_value_head(self._copy(), start)
        model.config.learnt_as = valued.value  # with `both`, it gives only what the belief misses
        return Critic(model, valued.value_tokens, self.dtype)

    def snapshot(self) -> "Networks":
        """For search to read while these are trained. They share only the frozen base."""
        copy = Networks(self._folder, self._config, to_train=False)
        copy.base = self.base
        return copy

    def named(self) -> Iterator[tuple[str, Actor | Critic]]:
        yield "actor", self.actor
        if self.critic:
            yield "critic", self.critic

    @cached_property
    def trained(self) -> dict[str, nn.Parameter]:
        """By such names as `actor/NAME`."""
        return {
            f"{network}/{name}": one
            for network, module in self.named()
            for name, one in trained_parameters(module).items()
        }

    @torch.no_grad()
    def become(self, other: "Networks") -> None:
        for name, parameter in self.trained.items() if other is not self else ():
            parameter.copy_(other.trained[name])

    def _copy(self) -> PreTrainedModel:
        if rank := self._config.trainer.lora_rank:
            return lora.adapted(self.base, rank, self._config.seed)
        return loading.load_language_model(self._folder, self._width)


def trained_parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: one for name, one in module.named_parameters() if one.requires_grad}
