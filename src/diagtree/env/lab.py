"""The lab: one patient's results and outcomes, from the record or else from a simulator."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Protocol

from diagtree.data.case import Case, Draft, Exam, Treatment
from diagtree.data.names import Names
from diagtree.env.actions import ExamResult, TreatmentResult
from diagtree.env.judges import Judge, split_order
from diagtree.env.treatments import OUTCOME_OF, as_entry, effect_in, treatments_named
from diagtree.utils.concurrency import Resource
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import fold, sentences

UNAVAILABLE = "That exam is not available for this patient."
NO_SUCH_TREATMENT = "That treatment is not available for this patient."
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
        costs: dict[frozenset[str], list[float]] = defaultdict(list)
        for case in cases:
            items: list[Exam | Treatment] = [*case.exams, *case.treatment_effects]
            for item in items:
                if item.cost is not None:
                    costs[names.exam_key(item.name)].append(item.cost)
        self._usual = {key: median(values) for key, values in costs.items()}
        self._default, self._names = default, names

    def price(self, name: str, recorded: Exam | Treatment | None = None) -> float:
        if recorded and recorded.cost is not None:
            return recorded.cost
        return self._usual.get(self._names.exam_key(name), self._default)

    def fingerprint(self) -> list[tuple[list[str], float]]:
        return sorted((sorted(key), price) for key, price in self._usual.items())


@dataclass(frozen=True, slots=True)
class Request:
    """Where a turn stands as it comes to the lab."""

    earlier: list[asyncio.Event]
    """The turns that entered before it, and are still in progress."""
    allowance: float
    given: tuple[TreatmentResult, ...] = ()

    @property
    def course(self) -> tuple[str, ...]:
        return tuple(fold(one.treatment) for one in self.given if one.source != "unavailable")


class Lab:
    """One patient, on every branch of a tree. After the same course of treatment, an exam has one
    result, whoever orders it."""

    def __init__(
        self, case: Case, simulator: Simulator | None, judge: Judge, prices: PriceList, seed: int
    ) -> None:
        self._case, self._simulator, self._judge = case, simulator, judge
        self._prices, self._seed = prices, seed
        self._drawn: dict[tuple[str, ...], list[Exam]] = defaultdict(list)
        self._outcomes: dict[tuple[str, ...], str] = {}
        self._leaked: set[tuple[str, ...]] = set()
        self._in_progress: list[asyncio.Event] = []

    @contextmanager
    def in_turn(self) -> Iterator[list[asyncio.Event]]:
        """Enter it before sampling the reply: results are drawn in the order in which turns
        entered, not in which their replies came."""
        earlier, done = list(self._in_progress), asyncio.Event()
        self._in_progress.append(done)
        try:
            yield earlier
        finally:
            self._in_progress.remove(done)
            done.set()

    async def order(self, request: Request, order: str) -> list[ExamResult]:
        """Nothing, if it costs more than the allowance."""
        case, judge, record = self._case, self._judge, self._record_after(request)
        known = [*(exam.name for exam in record), *case.unsafe_exams]
        exams = []
        for ordered in await split_order(order, known, judge):
            recorded = next(iter(await judge.find_exams(ordered, record)), None)
            price = self._prices.price(recorded.name if recorded else ordered, recorded)
            exams.append((ordered, recorded, price))
        if sum(price for *_, price in exams) > request.allowance:
            return []
        return [await self._result(request, *exam) for exam in exams]

    async def treat(self, request: Request, text: str) -> list[TreatmentResult]:
        named = await treatments_named(text, self._case.treatment_effects, self._judge)
        return [await self._outcome(request, treatment) for treatment in named]

    def _record_after(self, request: Request) -> Sequence[Exam]:
        """A result that a treatment changes takes the place of the one before, and its price."""
        if not request.given:
            return self._case.exams
        record = {fold(exam.name): exam for exam in reversed(self._case.exams)}
        listed = {fold(one.name): one.exams for one in self._case.treatment_effects}
        for exam in (exam for name in request.course for exam in listed.get(name, ())):
            cost = record.get(fold(exam.name), exam).cost if exam.cost is None else exam.cost
            record[fold(exam.name)] = exam.model_copy(update={"cost": cost})
        return [*reversed(record.values())]

    async def _result(
        self, request: Request, ordered: str, recorded: Exam | None, price: float
    ) -> ExamResult:
        judge, simulator = self._judge, self._simulator
        name = recorded.name if recorded else ordered
        hazards = await judge.match_exams(sorted({name, ordered}), self._case.unsafe_exams)
        report = partial(ExamResult, ordered, price=price, unsafe=any(hazards))
        # The record cannot say what an effect that was made up has changed.
        outdated = any(one.source != "record" and one.effect != "none" for one in request.given)
        if recorded and (simulator is None or (simulator.use_record and not outdated)):
            return report(recorded.result, "record")
        if simulator is None:
            return report(UNAVAILABLE, "unavailable")
        for turn in request.earlier:
            await turn.wait()
        so_far = self._drawn[request.course]
        if not (drawn := next(iter(await judge.find_exams(name, so_far)), None)):
            so_far.append(drawn := Exam(name=name, result=await self._draw(request, name)))
        leaked = (*request.course, drawn.name) in self._leaked
        return report(drawn.result, simulator.name, leaked=leaked)

    async def _outcome(self, request: Request, treatment: Treatment | str) -> TreatmentResult:
        """A contraindication is always the record's. A made-up outcome that states no effect is
        taken to have none."""
        simulator = self._simulator
        recorded = treatment if isinstance(treatment, Treatment) else None
        name = recorded.name if recorded else str(treatment)
        report = partial(
            TreatmentResult,
            name,
            price=self._prices.price(name, recorded),
            contraindicated=bool(recorded and recorded.contraindication),
        )
        if before := [one for one in request.given if fold(one.treatment) == fold(name)]:
            return before[0]  # or a made-up outcome could be drawn until it was good
        if recorded and (simulator is None or simulator.use_record):
            return report(recorded.effect, recorded.told, "record")
        if simulator is None:
            return report("none", NO_SUCH_TREATMENT, "unavailable")
        for turn in request.earlier:
            await turn.wait()
        if (course := (*request.course, fold(name))) not in self._outcomes:
            self._outcomes[course] = await self._draw(request, OUTCOME_OF + name)
        effect, outcome = effect_in(self._outcomes[course])
        return report(effect or "none", outcome or NOTHING_REPORTED, simulator.name)

    async def _draw(self, request: Request, name: str) -> str:
        case, reveals, simulator = self._case, self._judge.names.reveals, self._simulator
        assert simulator
        known = [*(case.exams if simulator.use_record else ()), *self._drawn[()]]
        if course := request.course:
            listed = {one.name: one.exams for one in case.treatment_effects}
            for one in request.given:
                known.append(as_entry(one.treatment, one.effect, one.outcome))
                known += listed[one.treatment] if one.source == "record" else ()
            known += self._drawn[course]
        result = await simulator.simulate(case, known, name, derive_seed(self._seed, *course, name))
        if reveals(result, case.truth):
            self._leaked.add((*course, name))
            result = " ".join(s for s in sentences(result) if not reveals(s, case.truth))
        return NOTHING_REPORTED if not result or reveals(result, case.truth) else result
