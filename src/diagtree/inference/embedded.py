"""The embedded engine: batched sampling in plain torch, on a prefix cache."""

import random
from dataclasses import dataclass, field

import torch
from transformers import PreTrainedModel

from diagtree.inference.batcher import Batcher
from diagtree.inference.engines import Request, Sample, Sampler
from diagtree.inference.prefix_cache import Cursor, PrefixCache
from diagtree.models.cpu_operators import Layouts
from diagtree.models.lora import is_adapted, twin
from diagtree.utils.errors import DivergenceError, SyncError

_LOGITS_AT_ONCE = 2**24


@dataclass(slots=True)
class _Job:
    request: Request
    cursor: Cursor
    rng: random.Random
    logprobs: list[float] = field(default_factory=list)
    cached_tokens: int = 0

    def take(self, token: int, logprob: float) -> Sample | None:
        request = self.request
        if not self.logprobs:
            self.cached_tokens = len(request.prompt) - self.cursor.computed
        self.cursor.tokens.append(token)
        self.logprobs.append(logprob)
        if token not in request.stop_tokens and len(self.logprobs) < request.max_tokens:
            return None
        tokens = tuple(self.cursor.tokens[len(request.prompt) :])
        return Sample(tokens, tuple(self.logprobs), self.cached_tokens)


class EmbeddedSampler(Sampler):
    def __init__(self, model: PreTrainedModel, cache_gb: float) -> None:
        self.cache = PrefixCache(model, cache_gb, model.dtype)
        self._layouts = Layouts()
        self._batcher: Batcher[_Job, Sample] = Batcher(self._step)

    async def sample(self, request: Request) -> Sample:
        cursor = Cursor(list(request.prompt), len(request.prompt) + request.max_tokens)
        return await self._batcher.submit(_Job(request, cursor, random.Random(request.seed)))

    async def load_weights(self, model: PreTrainedModel) -> None:
        if not self._batcher.idle:
            raise SyncError("the cache cannot be reset while requests are in progress")
        if is_adapted(model):
            self.cache.model = twin(model)
        else:
            self.cache.model.load_state_dict(model.state_dict())
        self.forget()

    def forget(self) -> None:
        self.cache.clear()
        self._layouts.clear()

    @torch.no_grad()
    def _step(self, waiting: list[_Job]) -> list[Sample | None]:
        """One more token for each job that there is room for."""
        cache = self.cache
        jobs = waiting[: _LOGITS_AT_ONCE // cache.model.config.vocab_size]
        with self._layouts.in_use():
            jobs = jobs[: cache.advance([job.cursor for job in jobs])]
            hidden = cache.hidden([job.cursor.slots[-1] for job in jobs])
            logits = cache.model.lm_head(hidden).float()

        temperatures = logits.new_tensor([[job.request.temperature] for job in jobs])
        greedy = temperatures == 0
        logprobs = (logits / temperatures.masked_fill(greedy, 1)).log_softmax(-1)
        # Each job draws from its own generator, so its tokens do not depend on its batch.
        cumulative = logprobs.exp().cumsum(-1, dtype=torch.float64)
        if not cumulative[:, -1].isfinite().all():
            raise DivergenceError("the model's probabilities are not finite")
        draws = cumulative.new_tensor([[job.rng.random()] for job in jobs]) * cumulative[:, -1:]
        tokens = torch.searchsorted(cumulative, draws, right=True)
        if greedy.any():
            tokens = torch.where(greedy, logits.argmax(-1, keepdim=True), tokens)
        chosen = logprobs.gather(-1, tokens)
        return [
            job.take(token, logprob)
            for job, [token], [logprob] in zip(jobs, tokens.tolist(), chosen.tolist(), strict=True)
        ]
