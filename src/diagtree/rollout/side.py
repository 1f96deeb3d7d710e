"""The rollout side of the loop. It gives a round's cases to one worker, or to a pool on Ray."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import astuple, dataclass, field
from functools import partial
from statistics import fmean
from typing import Any, Protocol, Self

from diagtree.data.case import Case
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.tree import Tree
from diagtree.rollout.worker import Rollout, Validation
from diagtree.trainer.networks import Weights
from diagtree.utils.concurrency import Limits, Result, Runtime, run_each


class Worker(Protocol):
    names: dict[str, str]
    """Of the judge and the lab."""

    def forget(self) -> None:
        """What a cache holds changes a result's last bits, and no checkpoint holds the caches."""
        return

    async def load(self, weights: Weights) -> None: ...

    async def search(self, case: Case, number: int, algorithm: Algorithm) -> Rollout:
        """Grows the case's tree of that round."""

    async def consult(self, case: Case) -> Validation:
        """One greedy consultation."""


Ticket = tuple[int, int]
"""A round, and a case's place in it."""


@dataclass(frozen=True)
class Backlog:
    """What a run that is continued must grow again."""

    started: int = 0
    """The last round whose cases were begun."""
    waiting: list[Ticket] = field(default_factory=list)
    """Those that no round has taken yet."""


@dataclass(frozen=True)
class Lookahead:
    cases_for: Callable[[int], Sequence[Case]]
    rounds: int
    """How many may be begun early."""
    last_round: int
    backlog: Backlog


@dataclass(frozen=True)
class Batch:
    """A round's trees."""

    trees: list[Tree]
    failed: int
    """Trees that an outage cut short. They are not trained on."""
    cache_hit_rate: float
    """The share of the sampler's prompt tokens that it did not compute again."""
    backlog: Backlog = field(default_factory=Backlog)
    replies: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, grown: Sequence[Rollout], attempted: int, backlog: Backlog) -> Self:
        hits = sum(one.cached_tokens for one in grown) / sum(one.prompt_tokens for one in grown)
        replies = sum((one.replies for one in grown), Counter[str]())
        return cls([one.tree for one in grown], attempted - len(grown), hits, backlog, replies)


@dataclass
class RolloutSide:
    """It takes turns with the trainer."""

    worker: Worker
    runtime: Runtime
    limits: Limits

    def look_ahead(self, ahead: Lookahead) -> None:
        """For a side that does not wait for its turn."""

    def collect(self, cases: Sequence[Case], number: int, algorithm: Algorithm) -> Batch:
        """A tree for each case, all growing at once."""
        search = partial(self.worker.search, number=number, algorithm=algorithm)
        return Batch.of(self._for_each(search, cases, f"round {number}"), len(cases), Backlog())

    def meanwhile(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Does the trainer's work, while any trees that are under way go on growing."""
        return work(*arguments)

    def validate(self, cases: Sequence[Case]) -> Validation:
        outcomes = self._for_each(self.worker.consult, cases, "validation")
        return Validation(*map(fmean, zip(*map(astuple, outcomes), strict=True)))

    def publish(self, weights: Weights) -> None:
        """The next trees are sampled from these."""
        self.runtime.run(self.worker.load(weights))

    def _for_each(
        self, work: Callable[[Case], Awaitable[Result]], cases: Sequence[Case], label: str
    ) -> list[Result]:
        self._start_afresh()
        return self.runtime.run(run_each(work, cases, label, self.limits))

    def _start_afresh(self) -> None:
        self.worker.forget()
