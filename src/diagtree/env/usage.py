"""The tokens that a doctor reads and writes, counted for whoever is holding its consultation."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import BaseModel


class Meter(BaseModel):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    uncounted: bool = False
    """Whether any reply came without its counts."""
    served_by: set[str] = set()


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metering() -> Iterator[Meter]:
    """Counts in this task and those that it starts, so cases in progress together stay apart."""
    token = _meter.set(meter := Meter())
    try:
        yield meter
    finally:
        _meter.reset(token)


def count(tokens: tuple[int, int] | None, served_by: str = "") -> None:
    if meter := _meter.get():
        read, written = tokens or (0, 0)
        meter.prompt_tokens += read
        meter.completion_tokens += written
        meter.uncounted |= tokens is None
        meter.served_by.add(served_by)
