"""The interface that both engines offer: tokens in, tokens out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from diagtree.utils.concurrency import Resource

if TYPE_CHECKING:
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


class Sampler(Resource, Protocol):
    async def sample(self, request: Request) -> Sample: ...

    async def load_weights(self, model: "PreTrainedModel") -> None:
        """Samples from these weights from now on, and forgets all that the old ones computed."""

    def forget(self) -> None:
        """Empties the cache, if the engine is one whose results repeat bit for bit."""
        return
