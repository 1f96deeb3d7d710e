"""Values of states during search. Only the tokens that a state adds go through the critic."""

import torch
from transformers import PreTrainedModel

from diagtree.engines.batcher import Batcher
from diagtree.engines.prefix_cache import Cursor, PrefixCache


class CriticScorer:
    """Reads the model that is being trained, so call `forget` after each update."""

    def __init__(
        self,
        model: PreTrainedModel,
        value_tokens: int,
        cache_gb: float,
        dtype: torch.dtype = torch.float32,
        *,
        in_thread: bool = False,
    ) -> None:
        self._model = model
        self._value_tokens = value_tokens
        self._cache = PrefixCache(model, cache_gb, dtype)
        self._batcher: Batcher[Cursor, float] = Batcher(self._step, in_thread=in_thread)

    async def value(self, context: tuple[int, ...]) -> float:
        return await self._batcher.submit(Cursor(list(context), len(context)))

    def forget(self) -> None:
        self._cache.clear()

    @torch.no_grad()
    def _step(self, waiting: list[Cursor]) -> list[float]:
        cursors = waiting[: self._cache.advance(waiting)]
        windows = [cursor.slots[-self._value_tokens :] for cursor in cursors]
        hidden = self._cache.hidden([slot for window in windows for slot in window])
        scores = iter(self._model.score(hidden.float())[:, 0].tolist())
        return [sum(next(scores) for _ in window) / len(window) for window in windows]
