"""Progress bars and notices, on standard error."""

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
