"""Evaluating doctors on sets of cases, and the files that hold the results."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Protocol, runtime_checkable

from diagtree.data.case import Case
from diagtree.data.splits import CaseSet
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import Doctor, LocalDoctor, RemoteDoctor
from diagtree.env.environment import Environment, begin
from diagtree.env.simulators import start_simulator
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.metrics import Scores, gain, score
from diagtree.eval.protocols import Procedure, all_facts, at_once, end_to_end, with_single_turns
from diagtree.eval.transcripts import OUTCOME, Outcome
from diagtree.inference.config import EndpointConfig
from diagtree.utils.concurrency import Runtime, run_each
from diagtree.utils.files import write_json, write_jsonl
from diagtree.utils.fingerprint import fingerprint
from diagtree.utils.seeds import derive_seed
from diagtree.utils.store import Store, key_for
from diagtree.utils.terminal import notify

FORMAT_VERSION = 1
Metrics = dict[str, dict[str, Scores]]


@dataclass(frozen=True)
class Result:
    """One model, or one reference, on one set."""

    model: str
    set: str
    attempted: int
    outcomes: list[Outcome]
    names: dict[str, str]
    """Of the judge and the lab."""


@runtime_checkable
class HasReferenceDoctor(Protocol):
    """A generator of cases that knows its own probabilities."""

    def reference_doctor(self) -> Doctor: ...


class Evaluation:
    def __init__(
        self, tests: Sequence[CaseSet], config: EvaluationConfig, folder: Path, world_model: Path
    ) -> None:
        self._config = config = config.for_testing()
        self._tests, self._starts = tests, {test.name: starts_of(test, config) for test in tests}
        self._folder, self._world_model = folder, world_model
        # Each outcome is kept as it ends, so that an interrupted evaluation continues.
        self._journal, self._recalled = Store(folder / "progress.sqlite"), 0
        self._results: list[Result] = []
        self._references: list[Result] = []

    def add_model(self, name: str, model: Path | EndpointConfig, *, references: bool) -> None:
        """With `references`, the model is also made to answer without asking or ordering."""
        config = self._config
        with Runtime() as runtime:
            env = runtime.own(open_environment(config, self._world_model))
            doctor = runtime.own(start_doctor(model, config))
            if isinstance(model, Path):
                identity = self._identity(file for file in model.iterdir() if file.is_file())
            else:
                identity = key_for(self._identity([]), model.url, model.model)
            for start in chain(*self._starts.values()):
                doctor.check_fit(replace(start, shown=start.hidden()) if references else start)
            for test in self._tests:
                notify(f"evaluate: {name} on {len(self._starts[test.name])} cases of {test.name}")
                run = partial(self._run, runtime, env, doctor, identity, test)
                protocol = with_single_turns if config.evaluate.single_turn else end_to_end
                self._results.append(run(name, protocol))
                if references:
                    self._references += [run("at_once", at_once), run("all_facts", all_facts)]

    def add_reference_doctors(self) -> None:
        """Of the sets that have one: with the models' turns, with none, and told all."""
        with Runtime() as runtime:
            env = runtime.own(Environment.open(self._config))
            for test in self._tests:
                if isinstance(test.generator, HasReferenceDoctor):
                    doctor = test.generator.reference_doctor()
                    run = partial(self._run, runtime, env, doctor, self._identity([]), test)
                    self._references += [
                        run("bayes", end_to_end),
                        run("bayes_at_once", at_once),
                        run("bayes_all_facts", all_facts),
                    ]

    def save(self) -> Metrics:
        results, folder = self._results + self._references, self._folder
        scored = [part for result in results for part in (result, *self._without_repeats(result))]
        sft = {result.set: result.outcomes for result in scored if result.model == "sft"}
        metrics: Metrics = {}
        for result in scored:
            scores = score(result.outcomes, result.attempted)
            if result.model == "trained" and result.set in sft:
                scores |= gain(result.outcomes, sft[result.set])
            metrics.setdefault(result.model, {})[result.set] = scores | result.names
        transcripts = (
            {"model": result.model, "set": result.set, **transcript.record()}
            for result in results
            for transcript in chain(*result.outcomes)
        )
        write_json(folder / "metrics.json", metrics)
        write_jsonl(folder / "transcripts.jsonl", transcripts)
        write_json(folder / "format.json", {"version": FORMAT_VERSION})
        if self._recalled:
            notify(f"evaluate: {self._recalled} outcomes were kept from an earlier, unfinished run")
        self._journal.close()
        if all(len(one.outcomes) == one.attempted for one in results):
            self._journal.path.unlink()  # next time, an endpoint may serve another model
        return metrics

    def _identity(self, model: Iterable[Path]) -> str:
        """All that an outcome depends on, but for its case. Which others are run plays no part."""
        config = self._config.part(EvaluationConfig)
        config = config.changed(evaluate=config.evaluate.changed(max_cases=None, references=True))
        lab = [self._world_model] if config.lab.kind == "world_model" else []
        return fingerprint("evaluate", config, [*model, *lab]).key

    def _without_repeats(self, result: Result) -> Iterator[Result]:
        """The result again, if some but not all of its cases repeat a training case."""
        repeats = next(test.repeats for test in self._tests if test.name == result.set)
        new = {start.case.id for start in self._starts[result.set]} - set(repeats)
        outcomes = [outcome for outcome in result.outcomes if outcome[0].case in new]
        if outcomes and len(new) < result.attempted:
            name = f"{result.set}_without_repeats"
            yield replace(result, set=name, attempted=len(new), outcomes=outcomes)

    def _run(
        self,
        runtime: Runtime,
        env: Environment,
        doctor: Doctor,
        identity: str,
        test: CaseSet,
        name: str,
        protocol: Procedure,
    ) -> Result:
        env, starts = env.priced_by(test.drafts), self._starts[test.name]
        line = key_for(name, identity, test.name, env.prices.fingerprint())

        async def attempt(start: Consultation) -> Outcome:
            if kept := self._journal.get(key := key_for(line, start.case.model_dump_json())):
                self._recalled += 1
                return OUTCOME.validate_json(kept)
            outcome = await protocol(start, doctor, env, seed_of(start, self._config))
            self._journal.put(key, OUTCOME.dump_json(outcome).decode())
            return outcome

        outcomes = runtime.run(run_each(attempt, starts, name, self._config.consult))
        return Result(name, test.name, len(starts), outcomes, env.names)


def starts_of(test: CaseSet, config: EvaluationConfig) -> list[Consultation]:
    return [begin(Case.from_draft(one), config) for one in test.chosen(config.evaluate.max_cases)]


def seed_of(start: Consultation, config: EvaluationConfig) -> int:
    return derive_seed(config.seed, "evaluate", start.case.id)


def open_environment(config: EvaluationConfig, world_model: Path) -> Environment:
    """Any simulator is greedy."""
    lab = config.lab if config.lab.kind == "record" else config.lab.changed(temperature=0.0)
    return Environment.open(config, start_simulator(lab, world_model, config))


def start_doctor(
    model: Path | EndpointConfig, config: EvaluationConfig
) -> LocalDoctor | RemoteDoctor:
    if isinstance(model, EndpointConfig):
        return RemoteDoctor(model)
    from diagtree.models.loading import precision_to_evaluate

    compute = config.changed(precision=precision_to_evaluate(config.precision, model))
    doctor = LocalDoctor.start(model, config.engine, config.consult, compute)
    return doctor.at_temperature(config.evaluate.temperature)
