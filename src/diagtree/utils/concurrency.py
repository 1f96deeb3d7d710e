"""Running many consultations side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import TypeVar

from diagtree.config import Limits
from diagtree.utils.errors import OutageError
from diagtree.utils.terminal import notify, progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        notify(f"{label}: {len(outages)} of {len(items)} cases left out: {outages[-1]}")
    return [results[index] for index in sorted(results)]
