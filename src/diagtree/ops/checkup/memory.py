"""An estimate of what RL holds in memory and on disk, which is more than any other stage does."""

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel

from diagtree.cluster.config import RayCluster
from diagtree.config import TrainStage
from diagtree.env.config import InProcessLab
from diagtree.models.cpu_operators import LAYOUT_BYTES
from diagtree.models.loading import cached_numbers
from diagtree.models.lora import adapted_layers
from diagtree.trainer.networks import LOGITS_AT_ONCE

Parts = dict[str, float]
"""In bytes, by what they are for."""
LIBRARIES = 1.1e9
"""Host memory, as measured: Python with its libraries, DVC, and the local Prefect server."""
# In fp32, a trained weight has 16 bytes: itself, its gradient and AdamW's two moments.
_SHARDED_BY_STAGE = {0: 0, 1: 8, 2: 12, 3: 16}


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def empty_model(architecture: PreTrainedConfig) -> PreTrainedModel:
    """It has its weights' shapes, and takes no memory."""
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(architecture, trust_remote_code=False)


def memory_needed(
    config: TrainStage, model: PreTrainedModel, lab: PreTrainedModel | None, number_bytes: int
) -> dict[str, Parts]:
    """For the one process or, on Ray, for each kind."""
    trainer, search = _trainer(config, model, number_bytes), _search(config, model, number_bytes)
    if lab and isinstance(config.lab, InProcessLab):
        cache = config.lab.cache_gb * 2**30
        search["the world model"] = number_bytes * lab.num_parameters() + cache
    copies = 1 if config.trainer.lora_rank else 1 + config.has_critic
    models = {"the actor and the critic": copies * number_bytes * model.num_parameters()}
    if not isinstance(config.cluster, RayCluster):
        has_snapshot = config.train.max_staleness and not config.trainer.lora_rank
        return {"training": trainer | search | (models if has_snapshot else {})}
    return {"each trainer rank": trainer, "each rollout worker": models | search}


def disk_needed(config: TrainStage, model: PreTrainedModel, checkpoints: int) -> float:
    """Checkpoints of SFT and of RL, and the saved models, in the outputs and in DVC's cache."""
    one_model, one_learner = 4 * model.num_parameters(), 12 * _trained_weights(config, model)
    saved = one_model * (1 + config.has_critic)
    each = one_learner * (2 + config.has_critic) + saved
    return float(checkpoints * each + 2 * (saved + one_model))


def _trained_weights(config: TrainStage, model: PreTrainedModel) -> int:
    if not (rank := config.trainer.lora_rank):
        return int(model.num_parameters())
    names = tuple(adapted_layers(model))
    adapted = [layer for name, layer in model.named_modules() if name.endswith(names)]
    return rank * sum(sum(layer.weight.shape) for layer in adapted)


def _trainer(config: TrainStage, model: PreTrainedModel, number_bytes: int) -> Parts:
    trainer, shape = config.trainer, model.config
    ranks = config.cluster.trainer_ranks if isinstance(config.cluster, RayCluster) else 1
    sharded = _SHARDED_BY_STAGE[trainer.zero_stage]
    trained = _trained_weights(config, model) * (1 + config.has_critic)
    layer = number_bytes * (12 * shape.hidden_size + 4 * shape.intermediate_size)
    each_token = shape.num_hidden_layers * layer
    if trainer.gradient_checkpointing:
        each_token = shape.num_hidden_layers * 4 * shape.hidden_size + layer
    logits = 12 * min(LOGITS_AT_ONCE, trainer.batch_tokens * shape.vocab_size)
    return {
        "trained weights, with gradients and optimiser": trained * (16 - sharded + sharded / ranks),
        "the frozen model": number_bytes * model.num_parameters(),
        "activations": max(trainer.batch_tokens, config.consult.context_tokens) * each_token
        + logits,
    }


def _search(config: TrainStage, model: PreTrainedModel, number_bytes: int) -> Parts:
    consult, shape = config.consult, model.config
    replies = config.train.leaf_budget * config.max_turns * consult.reply_tokens
    tokens = config.train.cases_per_round * (consult.context_tokens / 4 + replies)
    whole = config.engine.cache_gb * 2**30
    # vLLM takes all of its cache at once. Ours is touched only as it fills.
    used = min(whole, tokens * (cached_numbers(shape) + shape.hidden_size) * number_bytes)
    on_vllm = config.engine.kind == "vllm"
    has_own_copy = on_vllm or not config.trainer.lora_rank
    scorers = config.has_critic + (on_vllm and config.needs_belief)
    weights = number_bytes * model.num_parameters()
    layouts = min(weights, LAYOUT_BYTES) if number_bytes == 4 and not on_vllm else 0
    return {
        "the sampler's weights": weights * has_own_copy + layouts,
        "caches": (whole if on_vllm else used) + used * scorers,
    }
