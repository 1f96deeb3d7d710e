"""One doctor, put to cases, with what an earlier run left unfinished taken up again."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from diagtree.env.consultation import Consultation
from diagtree.env.doctors import Doctor, RemoteDoctor
from diagtree.env.environment import Environment
from diagtree.env.usage import metering
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.journal import Attempt, Journal
from diagtree.eval.protocols import PartialOutageError, Procedure
from diagtree.inference.refusals import RefusedError
from diagtree.utils.concurrency import gather_all, run_each
from diagtree.utils.errors import OutageError
from diagtree.utils.seeds import derive_seed
from diagtree.utils.store import key_for
from diagtree.utils.terminal import notify


def seed_of(start: Consultation, config: EvaluationConfig, sample: int = 0) -> int:
    seed = derive_seed(config.seed, "evaluate", start.case.id)
    return derive_seed(seed, "sample", sample) if sample else seed


@dataclass
class Sitting:
    doctor: Doctor
    config: EvaluationConfig
    journal: Journal
    served_by: set[str] = field(default_factory=set)
    """What the endpoint has called its model in this run."""
    recalled: int = 0
    worth_continuing: bool = False
    """Whether a case met an outage that may pass."""

    async def run(
        self,
        label: str,
        line: str,
        protocol: Procedure,
        env: Environment,
        starts: Sequence[Consultation],
    ) -> list[Attempt]:
        """Of the cases whose every sample ended. `line` stands for all else that they depend on."""
        samples = range(self.config.evaluate.samples)
        kept, made, last = self.journal.kept(line), dict[str, Attempt](), time.monotonic()
        partial_outages: list[OutageError] = []

        async def anew(start: Consultation, sample: int) -> Attempt:
            nonlocal last
            is_final = True
            with metering() as meter:
                try:
                    seed = seed_of(start, self.config, sample)
                    outcome = await protocol(start, self.doctor, env, seed)
                except PartialOutageError as partial:
                    outcome = partial.outcome
                    partial_outages.append(partial)
                    is_final = all(isinstance(cause, RefusedError) for cause in partial.causes)
                    self.worth_continuing |= not is_final
                except OutageError as outage:
                    self.worth_continuing |= not isinstance(outage, RefusedError)
                    raise
                finally:
                    self.served_by |= meter.served_by
            before, last = last, time.monotonic()
            attempt = Attempt(outcome=outcome, usage=meter, seconds=last - before)
            task = _task(start, sample)
            if is_final:
                self.journal.keep(line, task, attempt)
            return made.setdefault(task, attempt)

        async def one(start: Consultation, sample: int) -> Attempt:
            if (task := _task(start, sample)) in made:
                return made[task]
            if task in kept and self._still_holds(kept[task]):
                self.recalled += 1
                return kept[task]
            return await anew(start, sample)

        async def every_sample(start: Consultation) -> list[Attempt]:
            return await gather_all(one(start, sample) for sample in samples)

        if kept and isinstance(self.doctor, RemoteDoctor):
            # The address may serve another model by now. A reply says which: that to a case that
            # is missing anyway or, failing that, to one that is done again.
            tasks = [(start, sample) for start in starts for sample in samples]
            missing = [task for task in tasks if _task(*task) not in kept]
            done = [task for task in tasks if _task(*task) in kept]
            for task in [*missing[:1], *done[:1]]:
                if not self.served_by:
                    with suppress(OutageError):
                        await anew(*task)
        cases = await run_each(every_sample, starts, label, self.config.consult)
        if partial_outages:
            notify(f"{label}: single turns left out: {partial_outages[0]}")
        return [attempt for attempts in cases for attempt in attempts]

    def _still_holds(self, kept: Attempt) -> bool:
        then = kept.usage.served_by
        return not isinstance(self.doctor, RemoteDoctor) or (bool(then) and then <= self.served_by)


def _task(start: Consultation, sample: int) -> str:
    return key_for(start.case.model_dump_json(), sample)
