"""Starting the engine that the settings name."""

from pathlib import Path

from diagtree.config import EngineConfig
from diagtree.engines.embedded import EmbeddedSampler
from diagtree.engines.installed import check_installed
from diagtree.engines.sampler import Sampler
from diagtree.models.loading import load_language_model


def start_sampler(config: EngineConfig, model: Path, context_tokens: int) -> Sampler:
    if config.kind == "embedded":
        return EmbeddedSampler(load_language_model(model), config.cache_gb)
    check_installed(config)
    from diagtree.engines.vllm import VllmSampler

    return VllmSampler(model, config.cache_gb, context_tokens)
