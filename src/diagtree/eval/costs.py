"""What a doctor's tokens cost: those that were spent, and a forecast."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from diagtree.env.actions import Order
from diagtree.env.consultation import Consultation
from diagtree.env.usage import Meter
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.metrics import Scores

_CHARACTERS_A_TOKEN = 4
_SHORT_REPLY_TOKENS = 8


class Price(NamedTuple):
    """Of a million tokens."""

    prompt: float
    completion: float

    def of(self, prompt_tokens: int, completion_tokens: int) -> float:
        return (self.prompt * prompt_tokens + self.completion * completion_tokens) / 1e6


def spent(meters: Sequence[Meter], price: Price | None) -> Scores:
    """Nothing, if the server left any reply uncounted."""
    if any(meter.uncounted for meter in meters):
        return {}
    read = sum(meter.prompt_tokens for meter in meters)
    written = sum(meter.completion_tokens for meter in meters)
    money = {"money": price.of(read, written)} if price else {}
    return {"prompt_tokens": read, "completion_tokens": written, **money}


class Forecast(NamedTuple):
    calls: int
    prompt_tokens: int
    completion_tokens: int


def forecast(starts: Sequence[Consultation], config: EvaluationConfig) -> tuple[Forecast, Forecast]:
    """If the doctor answers at once and briefly, and if it takes every turn and every token."""

    def total(turns: int, reply: int) -> Forecast:
        prompts = [size for start in starts for size in _prompts(start, config, turns, reply)]
        prompts *= config.evaluate.samples
        return Forecast(len(prompts), sum(prompts), len(prompts) * reply)

    longest = config.consult.reply_tokens
    return total(1, min(_SHORT_REPLY_TOKENS, longest)), total(config.max_turns, longest)


def _prompts(
    start: Consultation, config: EvaluationConfig, turns: int, reply: int
) -> Iterator[int]:
    response = max(map(len, start.hidden()), default=0) // _CHARACTERS_A_TOKEN
    opening = _size(start)
    sizes = [opening + turn * (reply + response) for turn in range(min(turns, start.max_turns))]
    yield from sizes
    if config.evaluate.running_differential and start.ranked:
        yield from sizes[:-1]
    if config.evaluate.single_turn and start.allows(Order):
        yield from map(
            _size, accumulate(start.case.trajectory(), Consultation.follow, initial=start)
        )
    if config.evaluate.references:
        yield from (opening, _size(replace(start, shown=start.hidden())))


def _size(state: Consultation) -> int:
    return sum(len(message["content"]) for message in state.messages()) // _CHARACTERS_A_TOKEN
