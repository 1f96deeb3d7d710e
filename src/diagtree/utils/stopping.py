"""SIGTERM and Ctrl-C. Either becomes one `KeyboardInterrupt`, at a point where that is safe."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class _State:
    received: list[int] = field(default_factory=list)
    held: bool = False
    reaction: Callable[[], object] | None = None


_state = _State()


def listen() -> None:
    """From now on, only the first signal interrupts. A second Ctrl-C kills the process."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _receive)


def _receive(number: int, _: object) -> None:
    _state.received.append(number)
    if _state.received.count(signal.SIGINT) > 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if len(_state.received) == 1 and not _state.held:
        (_state.reaction or check)()


def requested() -> bool:
    return bool(_state.received)


def check() -> None:
    if requested():
        raise KeyboardInterrupt


@contextmanager
def held_off() -> Iterator[None]:
    """Inside, a signal waits for `check`, for `at_once`, or for the end."""
    with _holding(True):
        yield
    check()


@contextmanager
def at_once() -> Iterator[None]:
    with _holding(False):
        check()
        yield


@contextmanager
def _holding(held: bool) -> Iterator[None]:
    before, _state.held = _state.held, held
    try:
        yield
    finally:
        _state.held = before


@contextmanager
def reacting(reaction: Callable[[], object]) -> Iterator[None]:
    """Inside, a signal calls `reaction`, which should bring the block to its end."""
    earlier, before, _state.reaction = requested(), _state.reaction, reaction
    try:
        yield
    finally:
        _state.reaction = before
        if not (earlier or _state.held):
            check()


def cancel() -> bool:
    """From another thread, ends any block of `reacting`. Gives whether there was one."""
    if reaction := _state.reaction:
        reaction()
    return reaction is not None
