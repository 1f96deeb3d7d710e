"""Starting the engine that the settings name."""

from pathlib import Path

import torch

from diagtree.config import EngineConfig
from diagtree.inference.embedded import EmbeddedSampler
from diagtree.inference.installed import check_installed
from diagtree.inference.sampler import Sampler
from diagtree.models.loading import load_language_model


def start_sampler(
    config: EngineConfig,
    model: Path,
    context_tokens: int,
    dtype: torch.dtype = torch.float32,
    lora_rank: int | None = None,
) -> Sampler:
    if config.kind == "embedded":
        return EmbeddedSampler(load_language_model(model, dtype), config.cache_gb)
    check_installed(config)
    from diagtree.inference.vllm import VllmSampler

    return VllmSampler(model, config.cache_gb, context_tokens, dtype, lora_rank)
