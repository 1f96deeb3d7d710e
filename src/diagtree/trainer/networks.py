"""The actor and any critic, as they start from the SFT model."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import torch
from transformers import PreTrainedModel

from diagtree.config import TrainStage, ValueConfig
from diagtree.models import loading, lora
from diagtree.trainer.heads import Actor, Critic


class Networks:
    """Each is loaded when it is first used. Unless they are `to_train`, their weights are no wider
    than their arithmetic."""

    def __init__(
        self, model: Path, config: TrainStage, *, to_train: bool, critic: Path | None = None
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
        if not (isinstance(valued := self._config.algorithm, ValueConfig) and valued.has_critic):
            return None
        if self._saved_critic:
            model = loading.load_critic(self._saved_critic, self._width)
        else:
            start = self._config.train.critic_start if valued.value == "critic" else 0.0
            model = loading.with_value_head(self._copy(), start)
        model.config.learnt_as = valued.value  # with `both`, it gives only what the belief misses
        return Critic(model, valued.value_tokens, self.dtype)

    def named(self) -> Iterator[tuple[str, Actor | Critic]]:
        yield "actor", self.actor
        if self.critic:
            yield "critic", self.critic

    def _copy(self) -> PreTrainedModel:
        if rank := self._config.trainer.lora_rank:
            return lora.adapted(self.base, rank, self._config.seed)
        return loading.load_language_model(self._folder, self._width)
