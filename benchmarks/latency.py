"""How much a slow patient slows a round."""

import asyncio
import math
import random
from dataclasses import replace

from benchmarks.designs import Ours
from benchmarks.figures import Samples, repeat
from benchmarks.workloads import Workload
from diagtree.env.patients import Chart, Patient
from diagtree.utils.concurrency import Runtime

MEDIAN_SECONDS, SIGMA, AT_ONCE = 0.15, 0.75, 512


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
