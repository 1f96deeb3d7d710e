"""Working in a caller's process, and leaving its settings as they were."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import ContextVar
from typing import TypeVar

from diagtree.utils import stopping

Result = TypeVar("Result")

_lender: ContextVar[ExitStack | None] = ContextVar("lender", default=None)


def to_restore() -> ExitStack | None:
    """In a caller's process, where to say how a process-wide change is undone. None in our own."""
    return _lender.get()


def in_callers_process(work: Callable[[], Result]) -> Result:
    """For the Python API. It has a thread of its own, as a notebook's has an event loop running."""

    def as_a_guest() -> Result:
        variables = set(os.environ)
        with ExitStack() as undo:
            undo.callback(lambda: [os.environ.pop(name) for name in set(os.environ) - variables])
            _lender.set(undo)
            return work()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(as_a_guest)
        try:
            return future.result()
        except KeyboardInterrupt:
            while not stopping.cancel() and not future.done():
                time.sleep(0.01)
            raise
