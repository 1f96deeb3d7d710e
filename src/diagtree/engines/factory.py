"""Starting the engine that the settings name."""

from importlib.util import find_spec
from pathlib import Path

from diagtree.config import EngineConfig
from diagtree.engines.embedded import EmbeddedSampler
from diagtree.engines.sampler import Sampler
from diagtree.errors import InputError
from diagtree.models.loading import load_language_model


def start_sampler(config: EngineConfig, model: Path, context_tokens: int) -> Sampler:
    if config.kind == "embedded":
        return EmbeddedSampler(load_language_model(model), config.cache_gb)
    if find_spec("vllm") is None:
        raise InputError("engine=vllm needs vLLM, which is not installed: see docs/engines.md")
    from diagtree.engines.vllm import VllmSampler

    return VllmSampler(model, config.cache_gb, context_tokens)
