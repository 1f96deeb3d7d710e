"""Progress bars and notices on standard error, and text that is safe to show there."""

import re
import sys

from tqdm import tqdm


def progress_bar(label: str, total: int, unit: str, *, leave: bool = True, done: int = 0) -> tqdm:
    """A bar that redraws rarely when its output is a log. One that leaves no line is not logged."""
    watched = sys.stderr.isatty()
    return tqdm(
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
    tqdm.write(message, file=sys.stderr)


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str, indent: int = 0) -> str:
    """With control characters spelt out, so that it cannot send the terminal a command."""
    plain = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return plain.replace("\n", "\n" + " " * indent)
