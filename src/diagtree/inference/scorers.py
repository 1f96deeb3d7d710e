"""Scores of states during search. Only the tokens that a state adds go through the model."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from diagtree.inference.batcher import Batcher
from diagtree.inference.prefix_cache import Cursor, PrefixCache

_LOGITS_AT_ONCE = 2**24


@dataclass(frozen=True, slots=True)
class _Job:
    cursor: Cursor
    count: int
    """How many of its last positions are scored."""
    following: tuple[int, ...] = ()
    """The token to score after each of them. One position may be given several."""


class _Scorer:
    def __init__(self, cache: PrefixCache, *, in_thread: bool = False) -> None:
        self._cache = cache
        self._batcher: Batcher[_Job, list[float]] = Batcher(self._step, in_thread=in_thread)

    def forget(self) -> None:
        self._cache.clear()

    @torch.no_grad()
    def _step(self, waiting: list[_Job]) -> list[list[float]]:
        jobs = waiting[: self._cache.advance([job.cursor for job in waiting])]
        windows = [job.cursor.slots[-job.count :] for job in jobs]
        hidden = self._cache.hidden([slot for window in windows for slot in window])
        scores = iter(self._score(hidden.float(), jobs).tolist())
        return [
            [next(scores) for _ in job.following or w] for job, w in zip(jobs, windows, strict=True)
        ]

    def _score(self, hidden: Tensor, jobs: list[_Job]) -> Tensor:
        raise NotImplementedError


class CriticScorer(_Scorer):
    async def values(self, context: tuple[int, ...], count: int) -> list[float]:
        """The head at each of the last `count` tokens."""
        return await self._batcher.submit(_Job(Cursor(list(context), len(context)), count))

    def _score(self, hidden: Tensor, jobs: list[_Job]) -> Tensor:
        scores: Tensor = self._cache.model.score(hidden)[:, 0]
        return scores


class ReplyScorer(_Scorer):
    async def logprob(self, context: tuple[int, ...], following: tuple[int, ...]) -> float:
        cursor = Cursor([*context, *following[:-1]], len(context) + len(following))
        return sum(await self._batcher.submit(_Job(cursor, len(following), following)))

    async def logprobs(
        self, context: tuple[int, ...], forms: Sequence[tuple[int, ...]]
    ) -> list[float]:
        """Of many ways to go on. Their first tokens are read from one row of logits."""
        firsts = tuple(form[0] for form in forms)
        scores = await self._batcher.submit(_Job(Cursor(list(context), len(context)), 1, firsts))
        longer = [at for at, form in enumerate(forms) if len(form) > 1]
        rests = (self.logprob(context + forms[at][:1], forms[at][1:]) for at in longer)
        for at, rest in zip(longer, await asyncio.gather(*rests), strict=True):
            scores[at] += rest
        return scores

    def _score(self, hidden: Tensor, jobs: list[_Job]) -> Tensor:
        model = self._cache.model
        head, size = model.lm_head, max(_LOGITS_AT_ONCE // model.config.vocab_size, 1)
        each = [len(job.following) // job.count for job in jobs for _ in range(job.count)]
        rows = torch.repeat_interleave(torch.tensor(each, device=hidden.device))
        tokens = torch.tensor([t for job in jobs for t in job.following], device=hidden.device)
        scores = []
        for number, part in enumerate(hidden.split(size)):
            logprobs = head(part.to(head.weight.dtype)).float().log_softmax(-1)
            own = rows // size == number
            scores.append(logprobs[rows[own] % size, tokens[own]])
        return torch.cat(scores)
