"""Running many calls side by side, on one event loop."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, Protocol, TypeVar

from diagtree.utils import stopping
from diagtree.utils.errors import OutageError
from diagtree.utils.settings import Count, Settings, Share
from diagtree.utils.terminal import notify, progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")
Owned = TypeVar("Owned", bound="Resource")


class Resource(Protocol):
    async def aclose(self) -> None:
        """Releases any connection, cache or process."""
        return


class Limits(Settings):
    concurrency: Count
    max_failed_share: Share


async def gather_all(calls: Iterable[Awaitable[Result]]) -> list[Result]:
    """Like `asyncio.gather`, but a failure is raised only once no call is left running."""
    results = []
    for result in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def run_each(
    work: Callable[[Item], Awaitable[Result]],
    items: Sequence[Item],
    label: str,
    limits: Limits,
) -> list[Result]:
    """The results of `work`, in the order of `items`, less those that an outage cut short.

    Past `max_failed_share` of the items, or once many have failed and none has not, the
    outage is raised instead.
    """
    results: dict[int, Result] = {}
    outages: list[OutageError] = []
    allowed = limits.max_failed_share * len(items)
    hopeless = min(len(items), 2 * limits.concurrency + 16)
    queue = iter(enumerate(items))

    async def worker() -> None:
        for index, item in queue:
            try:
                results[index] = await work(item)
            except OutageError as outage:
                outages.append(outage)
                if len(outages) > allowed or (len(outages) >= hopeless and not results):
                    raise OutageError(
                        f"{label}: stopped after {len(outages)} of {len(items)} cases failed: "
                        f"{outage}"
                    ) from None
            bar.update()

    with progress_bar(label, len(items), "case", leave=False) as bar:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(limits.concurrency, len(items))):
                    group.create_task(worker())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
    if outages:
        causes = "; ".join(cause for cause, _ in Counter(map(str, outages)).most_common(3))
        notify(f"{label}: {len(outages)} of {len(items)} cases left out: {causes}")
    return [results[index] for index in sorted(results)]


class Runtime(ExitStack):
    """The event loop of a caller that is not asynchronous, and the resources bound to that loop."""

    def __init__(self) -> None:
        super().__init__()
        self._loop = self.enter_context(asyncio.Runner())

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        """A signal cancels the work. An exception raised in the loop could be lost there."""
        loop = self._loop.get_loop()
        task = loop.create_task(work)
        with stopping.reacting(lambda: loop.call_soon_threadsafe(task.cancel)):
            return self._loop.run(asyncio.wait_for(task, None))

    def own(self, resource: Owned) -> Owned:
        self.callback(lambda: self.run(resource.aclose()))
        return resource
