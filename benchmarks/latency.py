"""How much a slow patient slows a round."""

import asyncio
import math
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.designs import Ours, TimedRound
from benchmarks.figures import Samples, repeat
from benchmarks.workloads import Workload
from diagtree.env.config import RecordLabConfig
from diagtree.env.patients import Chart, Patient
from diagtree.loop import Run, start_sides, train
from diagtree.rollout.side import Lookahead
from diagtree.rollout.worker import Inputs
from diagtree.utils.concurrency import Runtime

MEDIAN_SECONDS, SIGMA, AT_ONCE = 0.15, 0.75, 512
STALENESS, _SETTLING, _TIMED = 4, 6, 16


class SlowPatient:
    def __init__(self, patient: Patient) -> None:
        self._patient, self._places = patient, asyncio.Semaphore(AT_ONCE)
        self._rng = random.Random(0)
        self.delays: list[float] = []

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        self.delays.append(delay := self._rng.lognormvariate(math.log(MEDIAN_SECONDS), SIGMA))
        async with self._places:
            await asyncio.sleep(delay)
        return await self._patient.respond(chart, question, seed)


def with_a_slow_patient(workload: Workload, suffix: str = "") -> Samples:
    def measure() -> dict[str, float]:
        patient.delays.clear()
        fast, slow = prompt.play().seconds, delayed.play().seconds
        return {
            "round_seconds": fast["round"],
            "delayed_round_seconds": slow["round"],
            "calls": len(patient.delays),
            "slowest_call_seconds": max(patient.delays),
            f"latency_slowdown{suffix}": slow["round"] / fast["round"],
            # No on-policy round can be shorter than its slowest call and its update.
            "latency_floor": max(1, (max(patient.delays) + fast["update"]) / fast["round"]),
        }

    with Runtime() as runtime:
        prompt, delayed = Ours(workload, runtime), Ours(workload, runtime)
        patient = SlowPatient(delayed.worker.env.patient)
        delayed.worker.env = replace(delayed.worker.env, patient=patient)
        return repeat(measure, 5)


@dataclass
class SteadyRounds(TimedRound):
    """Rounds in the middle of a long run, when overlap has settled."""

    def rounds(self) -> Iterator[int]:
        yield from range(1, _SETTLING + 1)
        start = perf_counter()
        yield from range(_SETTLING + 1, _SETTLING + _TIMED + 1)
        self.round_seconds = (perf_counter() - start) / _TIMED

    def lookahead(self) -> Lookahead:
        return replace(super().lookahead(), last_round=sys.maxsize)

    record = Run.record  # a reply's lag is worked out from it


def _steady_run(workload: Workload, staleness: int, *, slow: bool) -> SteadyRounds:
    config = workload.config.changed(lab=RecordLabConfig(kind="record"))
    config = config.changed(
        train=config.train.changed(max_staleness=staleness),
        consult=config.consult.changed(concurrency=(staleness + 1) * len(workload.cases)),
    )
    inputs = Inputs(workload.model, Path(), workload.cases)
    with Runtime() as runtime, TemporaryDirectory() as folder:
        rollout, trainer = start_sides(runtime, inputs, config, config.cluster)
        if slow:
            env = rollout.worker.env
            rollout.worker.env = replace(env, patient=SlowPatient(env.patient))
        run = SteadyRounds(config, workload.cases, workload.cases[:1], Path(folder))
        train(run, rollout, trainer)
    return run


def with_overlap(workload: Workload) -> Samples:
    """The slow patient with overlap, against the faster of an instant one with it and without."""

    def measure() -> dict[str, float]:
        in_turns, instant, slow = (
            _steady_run(workload, staleness, slow=slow)
            for staleness, slow in [(0, False), (STALENESS, False), (STALENESS, True)]
        )
        fastest = min(in_turns.round_seconds, instant.round_seconds)
        return {
            "round_seconds": in_turns.round_seconds,
            "overlapped_round_seconds": instant.round_seconds,
            "delayed_round_seconds": slow.round_seconds,
            "too_stale": fmean(row["too_stale"] for row in slow.progress.metrics.values()),
            "latency_slowdown_overlapped": slow.round_seconds / fastest,
        }

    return repeat(measure)
