"""The lab: one patient's results, from the record or else from a simulator."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Protocol

from diagtree.data.case import Case, Draft, Exam
from diagtree.data.names import Names
from diagtree.env.actions import ExamResult
from diagtree.env.judges import Judge, split_order
from diagtree.utils.concurrency import Resource
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import sentences

UNAVAILABLE = "That exam is not available for this patient."
NOTHING_REPORTED = "The report has nothing to add."


class Simulator(Resource, Protocol):
    name: str
    use_record: bool
    """If not, it makes up the recorded exams too."""

    async def simulate(self, case: Case, known: Sequence[Exam], exam: str, seed: int) -> str:
        """A result for this patient that follows from those known."""

    def forget(self) -> None:
        """Empties any cache."""
        return


class PriceList:
    """An exam costs what the patient's record says, else its median in the set, else a default."""

    def __init__(self, cases: Iterable[Draft], default: float, names: Names) -> None:
        costs = defaultdict(list)
        for case in cases:
            for exam in case.exams:
                if exam.cost is not None:
                    costs[names.exam_key(exam.name)].append(exam.cost)
        self._usual = {key: median(values) for key, values in costs.items()}
        self._default, self._names = default, names

    def price(self, name: str, recorded: Exam | None = None) -> float:
        if recorded and recorded.cost is not None:
            return recorded.cost
        return self._usual.get(self._names.exam_key(name), self._default)

    def fingerprint(self) -> list[tuple[list[str], float]]:
        return sorted((sorted(key), price) for key, price in self._usual.items())


class Lab:
    """One patient, on every branch of a tree: an exam has one result, whoever orders it."""

    def __init__(
        self, case: Case, simulator: Simulator | None, judge: Judge, prices: PriceList, seed: int
    ) -> None:
        self._case, self._simulator, self._judge = case, simulator, judge
        self._prices, self._seed = prices, seed
        self._drawn: list[Exam] = []
        self._leaked: set[str] = set()
        self._in_progress: list[asyncio.Event] = []

    @contextmanager
    def in_turn(self, allowance: float) -> Iterator[Callable[[str], Awaitable[list[ExamResult]]]]:
        """Takes one turn's order, unless it costs more than `allowance`.

        Enter it before sampling the reply: results are drawn in the order in which turns entered,
        not in which their replies came.
        """
        earlier, done = list(self._in_progress), asyncio.Event()
        self._in_progress.append(done)
        try:
            yield partial(self._order, earlier, allowance)
        finally:
            self._in_progress.remove(done)
            done.set()

    async def _order(
        self, earlier: list[asyncio.Event], allowance: float, order: str
    ) -> list[ExamResult]:
        case, judge = self._case, self._judge
        known = [*(exam.name for exam in case.exams), *case.unsafe_exams]
        exams = []
        for ordered in await split_order(order, known, judge):
            recorded = next(iter(await judge.find_exams(ordered, case.exams)), None)
            price = self._prices.price(recorded.name if recorded else ordered, recorded)
            exams.append((ordered, recorded, price))
        if sum(price for *_, price in exams) > allowance:
            return []
        return [await self._result(earlier, *exam) for exam in exams]

    async def _result(
        self, earlier: list[asyncio.Event], ordered: str, recorded: Exam | None, price: float
    ) -> ExamResult:
        judge, simulator = self._judge, self._simulator
        name = recorded.name if recorded else ordered
        hazards = await judge.match_exams(sorted({name, ordered}), self._case.unsafe_exams)
        report = partial(ExamResult, ordered, price=price, unsafe=any(hazards))
        if recorded and (simulator is None or simulator.use_record):
            return report(recorded.result, "record")
        if simulator is None:
            return report(UNAVAILABLE, "unavailable")
        for turn in earlier:
            await turn.wait()
        drawn = next(iter(await judge.find_exams(name, self._drawn)), None)
        drawn = drawn or await self._draw(simulator, name)
        return report(drawn.result, simulator.name, leaked=drawn.name in self._leaked)

    async def _draw(self, simulator: Simulator, name: str) -> Exam:
        case, reveals = self._case, self._judge.names.reveals
        known = [*(case.exams if simulator.use_record else ()), *self._drawn]
        result = await simulator.simulate(case, known, name, derive_seed(self._seed, name))
        if reveals(result, case.truth):
            self._leaked.add(name)
            result = " ".join(s for s in sentences(result) if not reveals(s, case.truth))
        if not result or reveals(result, case.truth):
            result = NOTHING_REPORTED
        self._drawn.append(Exam(name=name, result=result))
        return self._drawn[-1]
