"""The engines that sample from a local model: tokens in, tokens out.

Each is imported only as it starts.
"""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from diagtree.utils.concurrency import Resource
from diagtree.utils.errors import InputError
from diagtree.utils.settings import Positive, Settings

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedModel

Tokens = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Request:
    """Sampling is from the whole vocabulary: top-p or top-k would bias the policy gradient."""

    prompt: Tokens
    max_tokens: int
    temperature: float
    """0 takes the likeliest token."""
    stop_tokens: frozenset[int]
    seed: int


@dataclass(frozen=True, slots=True)
class Sample:
    tokens: Tokens
    """With the stop token, if one was reached."""
    logprobs: tuple[float, ...]
    """Under the distribution that was sampled from, so after the temperature."""
    cached_tokens: int
    """How much of the prompt was not computed again."""
    version: int | None = None
    """Of the weights, where they may change while a tree grows."""


class Sampler(Resource, Protocol):
    async def sample(self, request: Request) -> Sample: ...

    async def load_weights(self, model: "PreTrainedModel") -> None:
        """Samples from these weights from now on, and forgets all that the old ones computed."""

    def forget(self) -> None:
        """Empties the cache, if the engine is one whose results repeat bit for bit."""
        return


class EngineConfig(Settings):
    kind: Literal["embedded", "vllm"]
    cache_gb: Positive

    def check_installed(self) -> None:
        if self.kind == "vllm" and find_spec("vllm") is None:
            raise InputError("engine=vllm needs vLLM, which is not installed: add the extra `vllm`")

    def start(
        self, model: Path, context_tokens: int, dtype: "torch.dtype", lora_rank: int | None = None
    ) -> Sampler:
        """With `lora_rank`, the sampler will be given adapters of that rank."""
        self.check_installed()
        if self.kind == "vllm":
            from diagtree.inference.vllm import VllmSampler

            return VllmSampler(model, self.cache_gb, context_tokens, dtype, lora_rank)
        from diagtree.inference.embedded import EmbeddedSampler
        from diagtree.models.loading import load_language_model

        return EmbeddedSampler(load_language_model(model, dtype), self.cache_gb)
