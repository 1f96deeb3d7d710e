"""An estimate of what RL holds in memory and on disk, which is more than any other stage does."""

from dataclasses import dataclass
from typing import Self

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig

from diagtree.cluster.config import RayCluster
from diagtree.config import TrainStage
from diagtree.env.config import InProcessLab
from diagtree.models.loading import head_size
from diagtree.models.lora import adapted_layers
from diagtree.trainer.networks import LOGITS_AT_ONCE

Parts = dict[str, float]
"""In bytes, by what they are for."""
LIBRARIES = 1.1e9
"""Host memory, as measured: Python with its libraries, DVC, and the local Prefect server."""
# In fp32, a trained weight has 16 bytes: itself, its gradient and AdamW's two moments.
_SHARDED_BY_STAGE = {0: 0, 1: 8, 2: 12, 3: 16}


@dataclass(frozen=True)
class Shape:
    weights: int
    adapter_weights: int
    """For each unit of LoRA's rank."""
    layers: int
    width: int
    inner_width: int
    vocabulary: int
    cached: int
    """The numbers that a cache keeps for each token."""

    @classmethod
    def of(cls, config: PreTrainedConfig) -> Self:
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
        names, layers = tuple(adapted_layers(model)), config.num_hidden_layers
        return cls(
            weights=model.num_parameters(),
            adapter_weights=sum(
                sum(layer.weight.shape) for n, layer in model.named_modules() if n.endswith(names)
            ),
            layers=layers,
            width=config.hidden_size,
            inner_width=config.intermediate_size,
            vocabulary=config.vocab_size,
            cached=2 * layers * config.num_key_value_heads * head_size(model) + config.hidden_size,
        )


@dataclass(frozen=True)
class Estimate:
    config: TrainStage
    model: Shape
    world_model: Shape | None
    number_bytes: int

    def processes(self) -> dict[str, Parts]:
        """For the one process or, on Ray, for each kind."""
        config = self.config
        if not isinstance(config.cluster, RayCluster):
            return {"training": self._trainer(ranks=1) | self._search()}
        copies = 1 if config.trainer.lora_rank else 1 + config.has_critic
        return {
            "each trainer rank": self._trainer(config.cluster.trainer_ranks),
            "each rollout worker": {
                "the actor and the critic": copies * self._copy,
                **self._search(),
            },
        }

    def disk(self, checkpoints: int) -> float:
        """Checkpoints of SFT and of RL, and the saved models, in the outputs and in DVC's cache."""
        saved = 4 * self.model.weights * (1 + self.config.has_critic)
        one_learner = 12 * self._trained_weights
        each = one_learner * (2 + self.config.has_critic) + saved
        return checkpoints * each + 2 * (saved + 4 * self.model.weights)

    @property
    def _copy(self) -> int:
        return self.number_bytes * self.model.weights

    @property
    def _trained_weights(self) -> int:
        rank = self.config.trainer.lora_rank
        return rank * self.model.adapter_weights if rank else self.model.weights

    def _trainer(self, ranks: int) -> Parts:
        trainer, model = self.config.trainer, self.model
        sharded = _SHARDED_BY_STAGE[trainer.zero_stage]
        each_weight = 16 - sharded + sharded / ranks
        layer = self.number_bytes * (12 * model.width + 4 * model.inner_width)
        each_token = model.layers * layer
        if trainer.gradient_checkpointing:
            each_token = model.layers * 4 * model.width + layer
        logits = 12 * min(LOGITS_AT_ONCE, trainer.batch_tokens * model.vocabulary)
        return {
            "trained weights, with gradients and optimiser": (
                each_weight * self._trained_weights * (1 + self.config.has_critic)
            ),
            "the frozen model": self._copy,
            "activations": trainer.batch_tokens * each_token + logits,
        }

    def _search(self) -> Parts:
        config, consult = self.config, self.config.consult
        replies = config.train.leaf_budget * config.max_turns * consult.reply_tokens
        tokens = config.train.cases_per_round * (consult.context_tokens / 4 + replies)
        whole = config.engine.cache_gb * 2**30
        # vLLM takes all of its cache at once. Ours is touched only as it fills.
        used = min(whole, tokens * self.model.cached * self.number_bytes)
        on_vllm = config.engine.kind == "vllm"
        parts: Parts = {
            "the sampler's weights": self._copy if on_vllm or not config.trainer.lora_rank else 0,
            "caches": (whole if on_vllm else used) + used * (config.has_critic + config.has_belief),
        }
        if self.world_model and isinstance(config.lab, InProcessLab):
            weights = self.number_bytes * self.world_model.weights
            parts["the world model"] = weights + config.lab.cache_gb * 2**30
        return parts
