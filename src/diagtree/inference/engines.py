"""The engines that sample from a local model. None is imported until it is started."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from diagtree.inference.sampler import Sampler
from diagtree.utils.errors import InputError
from diagtree.utils.settings import Positive, Settings

if TYPE_CHECKING:
    import torch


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
