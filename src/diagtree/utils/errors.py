"""Failures that the user can act on. Commands print these without a traceback."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from diagtree.utils.terminal import printable


class DiagtreeError(Exception):
    """A failure whose message says all that the user needs."""


class InputError(DiagtreeError):
    """A file, record or setting that cannot be used."""


class OutageError(DiagtreeError):
    """An endpoint gave no usable reply within its retries."""


class DivergenceError(DiagtreeError):
    """Training has led to a number that is not finite."""

    def __str__(self) -> str:
        return f"{super().__str__()}; try a lower learning rate"


class SyncError(DiagtreeError):
    """The sampler does not hold the weights that are being trained."""


def explain(error: ValueError) -> str:
    """One line that names each field that pydantic refused, and why. Values are left out."""
    from pydantic import ValidationError  # here, so that the models run without it

    if not isinstance(error, ValidationError):
        return str(error)
    causes = []
    for item in error.errors():
        cause = {"missing": "missing", "extra_forbidden": "unknown key"}.get(
            item["type"], item["msg"].removeprefix("Value error, ")
        )
        field = ".".join(str(part) for part in item["loc"] if part != "")
        causes.append(f"{field}: {cause}" if field else cause)
    return "; ".join(causes)


@contextmanager
def ending_the_process() -> Iterator[None]:
    """Such a failure is printed, and becomes the exit status."""
    try:
        yield
    except (DiagtreeError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
