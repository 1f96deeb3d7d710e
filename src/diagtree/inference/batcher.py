"""Continuous batching: calls that arrive one by one are computed together."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

# More turns of the event loop than lie between one call's result and the call that follows it.
_QUIET_TURNS = 8


class Batcher(Generic[Job, Result]):
    """Calls `step` on the waiting jobs, oldest first, for as long as there are any.

    `step` returns a result for each of the first jobs, or None for one that needs another step.
    It runs on the event loop, where batches depend only on the order of the calls and so repeat
    from run to run. `in_thread` gives that up, to keep the loop free for other processes' replies.
    """

    def __init__(
        self, step: Callable[[list[Job]], Sequence[Result | None]], *, in_thread: bool = False
    ) -> None:
        self._step = step
        self._in_thread = in_thread
        self._waiting: dict[asyncio.Future[Result], Job] = {}
        self._pump: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        return all(future.done() for future in self._waiting)

    def submit(self, job: Job) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting[future] = job
        if self._pump is None or self._pump.done():
            self._pump = asyncio.create_task(self._run())
        return future

    async def _run(self) -> None:
        while self._waiting:
            await self._let_callers_catch_up()
            self._waiting = {f: job for f, job in self._waiting.items() if not f.done()}
            futures, jobs = list(self._waiting), list(self._waiting.values())
            if not jobs:
                return
            try:
                if self._in_thread:
                    results = await asyncio.to_thread(self._step, jobs)
                else:
                    results = self._step(jobs)
            except Exception as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
                continue
            for future, result in zip(futures, results, strict=False):
                if result is not None and not future.done():
                    future.set_result(result)

    async def _let_callers_catch_up(self) -> None:
        seen = -1
        while seen != len(self._waiting):
            seen = len(self._waiting)
            for _ in range(_QUIET_TURNS):
                await asyncio.sleep(0)
