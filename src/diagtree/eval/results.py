"""Evaluating doctors on sets of cases, and the files that hold the results."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diagtree.config import EndpointConfig, EvaluateStage, RecordLabConfig
from diagtree.data.case import Case
from diagtree.data.splits import CaseSet
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import Doctor, RemoteDoctor
from diagtree.env.environment import Environment, begin
from diagtree.eval.journal import Journal, stamp
from diagtree.eval.metrics import Scores, gain, score
from diagtree.eval.protocols import answer_at_once, end_to_end, single_turns
from diagtree.eval.transcripts import Outcome
from diagtree.inference.runtime import Runtime
from diagtree.report.plots import plot_accuracy_against_cost
from diagtree.toy.bayes import BayesianDoctor
from diagtree.toy.clinic import Clinic
from diagtree.utils.concurrency import run_each
from diagtree.utils.files import write_json, write_jsonl
from diagtree.utils.seeds import derive_seed
from diagtree.utils.store import key_for
from diagtree.utils.terminal import notify

if TYPE_CHECKING:
    from diagtree.env.local_doctor import LocalDoctor

FORMAT_VERSION = 1
Metrics = dict[str, dict[str, Scores]]
Protocol = Callable[[Consultation, Doctor, Environment, int], Awaitable[Outcome]]


@dataclass(frozen=True)
class Line:
    """One model, or one reference, on one set."""

    model: str
    set: str
    attempted: int
    outcomes: list[Outcome]
    judge: str
    lab: str


@dataclass(frozen=True)
class _Test:
    whole: CaseSet
    starts: list[Consultation]


async def _consult(start: Consultation, doctor: Doctor, world: Environment, seed: int) -> Outcome:
    return [await end_to_end(start, doctor, world, seed)]


async def _both(start: Consultation, doctor: Doctor, world: Environment, seed: int) -> Outcome:
    whole = await end_to_end(start, doctor, world, seed)
    turns = await single_turns(start, doctor, world.judge, seed) if start.may_order else []
    return [whole, *turns]


async def _at_once(start: Consultation, doctor: Doctor, world: Environment, seed: int) -> Outcome:
    return [await answer_at_once(start, doctor, world.judge, seed)]


async def _all_facts(start: Consultation, doctor: Doctor, world: Environment, seed: int) -> Outcome:
    return await _at_once(replace(start, shown=start.hidden()), doctor, world, seed)


class Evaluation:
    def __init__(
        self, tests: Sequence[CaseSet], config: EvaluateStage, folder: Path, world_model: Path
    ) -> None:
        limit = config.evaluate.max_cases
        config = config.model_copy(
            update={"max_turns": config.evaluate.max_turns or config.max_turns}
        )
        self._tests = [
            _Test(test, [begin(Case.from_draft(draft), config) for draft in test.chosen(limit)])
            for test in tests
        ]
        self._config, self._folder, self._world_model = config, folder, world_model
        self._journal = Journal(folder, config, world_model)
        self._lines: list[Line] = []
        self._references: list[Line] = []

    def add_model(self, name: str, model: Path | EndpointConfig, *, references: bool) -> None:
        """With `references`, the model is also made to answer without asking or ordering."""
        config = self._config
        with Runtime(config) as runtime:
            world = self._open(runtime, with_lab=config.evaluate.use_lab)
            doctor: Doctor
            if isinstance(model, Path):
                temperature = config.evaluate.temperature
                doctor = runtime.start_doctor(model, config, temperature, to_evaluate=True)
                identity: Any = stamp(model)
            else:
                doctor, identity = runtime.own(RemoteDoctor(model)), (model.url, model.model)
            for start in (start for test in self._tests for start in test.starts):
                doctor.check_fit(replace(start, shown=start.hidden()) if references else start)
            for test in self._tests:
                notify(f"evaluate: {name} on {len(test.starts)} cases of {test.whole.name}")
                run = partial(self._run, runtime, world, doctor, identity, test)
                self._lines.append(run(name, _both if config.evaluate.single_turn else _consult))
                if references:
                    self._references += [run("at_once", _at_once), run("all_facts", _all_facts)]

    def in_training(self, runtime: Runtime, doctor: "LocalDoctor") -> Callable[[int], list[Line]]:
        """Gives a function that tests the doctor as it is then, after the round that it is told."""
        world = self._open(runtime, with_lab=self._config.evaluate.use_lab)
        doctor = doctor.at_temperature(self._config.evaluate.temperature)
        return lambda number: [
            self._run(runtime, world, doctor, number, test, "test", _consult)
            for test in self._tests
        ]

    def close(self) -> None:
        """For an evaluation that is not saved."""
        self._journal.close(finished=True)

    def add_bayesian_doctor(self) -> None:
        """For the sets that a clinic generated: with the models' turns, with none, and told all."""
        with Runtime(self._config) as runtime:
            world = self._open(runtime, with_lab=False)
            for test in self._tests:
                if isinstance(clinic := test.whole.generator, Clinic):
                    run = partial(self._run, runtime, world, BayesianDoctor(clinic), None, test)
                    self._references += [
                        run("bayes", _consult),
                        run("bayes_at_once", _at_once),
                        run("bayes_all_facts", _all_facts),
                    ]

    def save(self) -> Metrics:
        lines, folder = self._lines + self._references, self._folder
        scored = [part for line in lines for part in (line, *self._without_repeats(line))]
        sft = {line.set: line.outcomes for line in scored if line.model == "sft"}
        metrics: Metrics = {}
        for line in scored:
            scores = score(line.outcomes, line.attempted)
            if line.model == "trained" and line.set in sft:
                scores |= gain(line.outcomes, sft[line.set])
            scores |= {"judge": line.judge, "lab": line.lab}
            metrics.setdefault(line.model, {})[line.set] = scores
        write_json(folder / "metrics.json", metrics)
        write_jsonl(
            folder / "transcripts.jsonl",
            (
                {"model": line.model, "set": line.set, **transcript.record()}
                for line in lines
                for outcome in line.outcomes
                for transcript in outcome
            ),
        )
        write_json(folder / "format.json", {"version": FORMAT_VERSION})
        plot_accuracy_against_cost(metrics, folder / "accuracy_cost.png")
        if recalled := self._journal.recalled:
            notify(f"evaluate: {recalled} outcomes were kept from an earlier, unfinished run")
        self._journal.close(finished=all(len(one.outcomes) == one.attempted for one in lines))
        return metrics

    def _without_repeats(self, line: Line) -> Iterator[Line]:
        """The line again, if some but not all of its cases repeat a training case."""
        test = next(test for test in self._tests if test.whole.name == line.set)
        new = {start.case.id for start in test.starts} - set(test.whole.repeats)
        outcomes = [outcome for outcome in line.outcomes if outcome[0].case in new]
        if outcomes and len(new) < line.attempted:
            name = f"{line.set}_without_repeats"
            yield replace(line, set=name, attempted=len(new), outcomes=outcomes)

    def _open(self, runtime: Runtime, *, with_lab: bool) -> Environment:
        lab, simulator = self._config.lab, None
        if with_lab and not isinstance(lab, RecordLabConfig):
            greedy = lab.model_copy(update={"temperature": 0.0})
            simulator = runtime.start_simulator(greedy, self._world_model)
        return runtime.own(Environment.open(self._config, simulator))

    def _run(
        self,
        runtime: Runtime,
        world: Environment,
        doctor: Doctor,
        identity: Any,
        test: _Test,
        name: str,
        protocol: Protocol,
    ) -> Line:
        world = world.priced_by(test.whole.drafts)
        line = key_for(name, identity, test.whole.name, world.prices.fingerprint())

        def attempt(start: Consultation) -> Awaitable[Outcome]:
            seed = derive_seed(self._config.seed, "evaluate", start.case.id)
            about = line, start.case.model_dump_json()
            return self._journal.once(about, lambda: protocol(start, doctor, world, seed))

        outcomes = runtime.run(run_each(attempt, test.starts, name, self._config.consult))
        return Line(
            name, test.whole.name, len(test.starts), outcomes, world.judge.name, world.lab_name
        )
