"""Progress bars and notices on standard error, and text that is safe to show there."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from tqdm import tqdm

_PROGRESS_SECONDS = 30
_listeners: list[Callable[[str], None]] = []
_unheard: deque[str] = deque(maxlen=100)


@contextmanager
def overheard_by(listener: Callable[[str], None]) -> Iterator[None]:
    """It is told the notices that no listener has had, and then each new one and some progress."""
    while _unheard:
        listener(_unheard.popleft())
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def forget_notices() -> None:
    _unheard.clear()


class _Bar(tqdm):  # type: ignore[misc]
    _told_at = 0.0

    def update(self, n: float = 1) -> None:
        super().update(n)
        is_due = self.n >= self.total or monotonic() > self._told_at + _PROGRESS_SECONDS
        if _listeners and self.leave and is_due:
            self._told_at = monotonic()
            _listeners[-1](self.format_meter(**self.format_dict | {"ncols": 0}))


def progress_bar(label: str, total: int, unit: str, *, leave: bool = True, done: int = 0) -> tqdm:
    """A bar that redraws rarely when its output is a log. One that leaves no line is not logged."""
    watched = sys.stderr.isatty()
    return _Bar(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        leave=leave,
        mininterval=0.2 if watched else 15,
        maxinterval=60,
        delay=0 if leave else 1 if watched else 15,
    )


def notify(message: str) -> None:
    tqdm.write(message := printable(message), file=sys.stderr)
    (_listeners[-1] if _listeners else _unheard.append)(message)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        notify(f"warning: {warning}")


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str, indent: int = 0) -> str:
    """With control characters spelt out, so that it cannot send the terminal a command."""
    plain = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return plain.replace("\n", "\n" + " " * indent)
