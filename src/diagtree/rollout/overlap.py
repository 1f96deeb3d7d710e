"""Rollouts that go on while the trainer updates.

The cases of the next few rounds are started early, and a round trains on whichever trees are done
first. So a slow call holds up only its own tree.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from diagtree.data.case import Case
from diagtree.rl.algorithm import Algorithm
from diagtree.rollout.side import Backlog, Batch, Lookahead, RolloutSide, Ticket
from diagtree.rollout.worker import Rollout
from diagtree.utils.concurrency import Result, run_each
from diagtree.utils.errors import OutageError


@dataclass
class OverlappingSide(RolloutSide):
    _growing: dict[Ticket, asyncio.Task[Rollout]] = field(default_factory=dict)
    """Until a round has taken them."""
    _done: asyncio.PriorityQueue[tuple[bool, Ticket]] = field(default_factory=asyncio.PriorityQueue)
    """Failures first, or they would pile up for the last round. Then the oldest."""

    def look_ahead(self, ahead: Lookahead) -> None:
        self._ahead, self._backlog = ahead, ahead.backlog
        self._room = asyncio.Semaphore(self.limits.concurrency)
        self._reached: dict[int, asyncio.Event] = defaultdict(asyncio.Event)

    def collect(self, cases: Sequence[Case], number: int, algorithm: Algorithm) -> Batch:
        """As many trees as the round has cases, whatever round they are of."""
        last = min(number + self._ahead.rounds, self._ahead.last_round)
        new = range(self._backlog.started + 1, last + 1)
        tickets = self._backlog.waiting + [(n, place) for n in new for place in range(len(cases))]
        for reached in range(1, number + 1):
            self._reached[reached].set()
        grown = self.runtime.run(self._take(cases, tickets, algorithm, f"round {number}"))
        self._backlog = Backlog(max(last, self._backlog.started), [*self._growing])
        return Batch.of(grown, len(cases), self._backlog)

    def meanwhile(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return self.runtime.run(asyncio.to_thread(work, *arguments))

    async def aclose(self) -> None:
        for task in self._growing.values():
            task.cancel()
        await asyncio.gather(*self._growing.values(), return_exceptions=True)

    def _start_afresh(self) -> None:
        """Trees are using the caches, and this run does not repeat bit for bit anyway."""

    async def _take(
        self, cases: Sequence[Case], tickets: list[Ticket], algorithm: Algorithm, label: str
    ) -> list[Rollout]:
        tickets = [ticket for ticket in tickets if ticket not in self._growing]
        rounds = {number: self._ahead.cases_for(number) for number in {n for n, _ in tickets}}
        for number, place in tickets:
            growing = self._grow(rounds[number][place], (number, place), algorithm)
            self._growing[number, place] = asyncio.create_task(growing)

        await asyncio.sleep(0)  # for the failures that were waiting for this round

        async def next_done(_: Case) -> Rollout:
            ticket = (await self._done.get())[1]
            return await self._growing.pop(ticket)

        return await run_each(next_done, cases, label, self.limits)

    async def _grow(self, case: Case, ticket: Ticket, algorithm: Algorithm) -> Rollout:
        grown = None
        try:
            async with self._room:
                return (grown := await self.worker.search(case, ticket[0], algorithm))
        except OutageError:
            # Failures come back first. Counted at once, several rounds' would fall on one.
            await self._reached[ticket[0]].wait()
            raise
        finally:
            self._done.put_nowait((grown is not None, ticket))
