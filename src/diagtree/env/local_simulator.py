"""A world model in this process, as the lab's simulator."""

from collections.abc import Sequence
from pathlib import Path

import torch

from diagtree.config import InProcessLab
from diagtree.data.case import Case, Exam
from diagtree.env import world_text
from diagtree.env.codec import WorldCodec
from diagtree.inference.embedded import EmbeddedSampler
from diagtree.inference.sampler import Request
from diagtree.models.loading import check_model, load_language_model, load_tokenizer


class LocalSimulator:
    def __init__(self, name: str, model: Path, config: InProcessLab, dtype: torch.dtype) -> None:
        check_model(model, config.context_tokens, "lab.context_tokens")
        self.name, self.use_record = name, config.use_record
        self._config, self._codec = config, WorldCodec(load_tokenizer(model))
        self._sampler = EmbeddedSampler(load_language_model(model, dtype), config.cache_gb)

    async def simulate(self, case: Case, known: Sequence[Exam], exam: str, seed: int) -> str:
        config, codec = self._config, self._codec
        room = config.context_tokens - config.max_tokens
        known = world_text.that_fit(case, known, exam, lambda text: len(codec.encode([text])), room)
        prompt = codec.encode(world_text.prompt(case, known, exam))
        request = Request(prompt, config.max_tokens, config.temperature, codec.stop_tokens, seed)
        return codec.decode_result((await self._sampler.sample(request)).tokens)

    def forget(self) -> None:
        self._sampler.forget()

    async def aclose(self) -> None:
        await self._sampler.aclose()
