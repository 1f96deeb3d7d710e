"""Evaluating doctors on sets of cases."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Protocol, runtime_checkable

from diagtree.data.case import Case
from diagtree.data.splits import CaseSet, load_cases
from diagtree.env.consultation import Consultation, Ending
from diagtree.env.doctors import Doctor, LocalDoctor, RemoteDoctor, ToolDoctor
from diagtree.env.environment import Environment, begin
from diagtree.env.naive_bayes import NaiveBayes, NaiveBayesDoctor
from diagtree.env.simulators import start_simulator
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.folder import Record, write_results
from diagtree.eval.journal import Attempt, Journal
from diagtree.eval.metrics import Metrics, gain, score
from diagtree.eval.protocols import Procedure, all_facts, at_once, end_to_end, with_single_turns
from diagtree.eval.sitting import Sitting
from diagtree.eval.transcripts import Outcome
from diagtree.inference.config import EndpointConfig
from diagtree.utils.concurrency import Runtime
from diagtree.utils.errors import InputError
from diagtree.utils.fingerprint import Fingerprint, fingerprint
from diagtree.utils.provenance import Provenance
from diagtree.utils.store import key_for
from diagtree.utils.terminal import notify, printable


@dataclass(frozen=True)
class Result:
    """One model, or one reference, on one set."""

    model: str
    set: str
    attempted: list[str]
    """The cases' ids."""
    attempts: list[Attempt]
    names: dict[str, str]
    """Of the others who took part, with any warning about the judge."""

    @property
    def outcomes(self) -> list[Outcome]:
        return [attempt.outcome for attempt in self.attempts]

    @property
    def failed(self) -> list[str]:
        scored = {whole.case for whole, *_ in self.outcomes}
        return [case for case in self.attempted if case not in scored]


@dataclass(frozen=True)
class Tested:
    """What became known of a model. Only an endpoint has a name of its own, or refuses anything."""

    results: list[Result]
    served_by: list[str]
    refused: list[str]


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
        self.tested: dict[str, Tested] = {}
        self._results: list[Result] = []
        self._references: list[Result] = []
        self._recalled, self._finished = 0, list[Journal]()

    def add_model(self, name: str, model: Path | EndpointConfig, *, references: bool) -> None:
        """With `references`, the model is also made to answer without asking or ordering."""
        config, results = self._config, []
        with Runtime() as runtime:
            env = runtime.own(open_environment(config, self._world_model))
            doctor = runtime.own(start_doctor(model, config))
            if isinstance(model, Path):
                identity = self._identity(file for file in model.iterdir() if file.is_file())
            else:
                identity = key_for(self._identity([]), model.url, model.model)
            for start in chain(*self._starts.values()):
                doctor.check_fit(replace(start, shown=start.hidden()) if references else start)
            sitting = Sitting(doctor, config, Journal(self._folder, name))
            wanted = config.evaluate.running_differential
            running = isinstance(model, Path) if wanted is None else wanted
            for test in self._tests:
                used = len(self._starts[test.name])
                share = used if used == len(test.drafts) else f"{used} of the {len(test.drafts)}"
                notify(printable(f"evaluate: {name} on {share} cases of {test.name}"))
                run = partial(self._run, runtime, env, sitting, identity, test)
                protocol = with_single_turns if config.evaluate.single_turn else end_to_end
                results.append(run(name, partial(protocol, running=running)))
                _check_room(results[-1], config)
                self._results.append(results[-1])
                if references:
                    results += [run("at_once", at_once), run("all_facts", all_facts)]
                    self._references += results[-2:]
        self._close(sitting)
        refused = doctor.refused if isinstance(doctor, RemoteDoctor) else []
        self.tested[name] = Tested(results, sorted(filter(None, sitting.served_by)), refused)

    def add_reference_doctors(self) -> None:
        """Of the sets that have one: with the models' turns, with none, and told all."""
        with Runtime() as runtime:
            env = runtime.own(Environment.open(self._config))
            for test in self._tests:
                if isinstance(test.generator, HasReferenceDoctor):
                    journal = Journal(self._folder, f"bayes on {test.name}")
                    sitting = Sitting(test.generator.reference_doctor(), self._config, journal)
                    run = partial(self._run, runtime, env, sitting, self._identity([]), test)
                    self._references += [
                        run("bayes", end_to_end),
                        run("bayes_at_once", at_once),
                        run("bayes_all_facts", all_facts),
                    ]
                    self._close(sitting)

    def add_naive_bayes(self, train: Path) -> None:
        """A doctor that is fitted to the training cases, and has the models' turns and patient."""
        doctor, name = NaiveBayesDoctor(NaiveBayes(load_cases(train))), "naive_bayes"
        sitting = Sitting(doctor, self._config, Journal(self._folder, name))
        with Runtime() as runtime:
            env = runtime.own(Environment.open(self._config))
            run = partial(self._run, runtime, env, sitting, self._identity([train]))
            self._references += [run(test, name, end_to_end) for test in self._tests]
        self._close(sitting)

    def metrics(self) -> Metrics:
        results, samples = self._results + self._references, self._config.evaluate.samples
        scored = [part for result in results for part in (result, *self._without_repeats(result))]
        sft = {result.set: result.outcomes for result in scored if result.model == "sft"}
        set_aside = {test.name: len(test.set_aside) for test in self._tests}
        metrics: Metrics = {}
        for result in scored:
            scores = score(result.outcomes, len(result.attempted))
            if result.failed:
                scores["failed_cases"] = result.failed
            if set_aside.get(result.set):
                scores["set_aside"] = set_aside[result.set]
            if samples > 1:
                scores["samples"] = samples
            if result.model == "trained" and result.set in sft:
                scores |= gain(result.outcomes, sft[result.set])
            metrics.setdefault(result.model, {})[result.set] = scores | result.names
        return metrics

    def transcripts(self) -> Iterator[Record]:
        samples = self._config.evaluate.samples
        for result in self._results + self._references:
            for place, outcome in enumerate(result.outcomes):
                number = {"sample": place % samples + 1} if samples > 1 else {}
                for transcript in outcome:
                    yield {
                        "model": result.model,
                        "set": result.set,
                        **transcript.record(),
                        **number,
                    }

    def save(self, made_by: dict[str, Provenance] | None = None) -> Metrics:
        write_results(self._folder, metrics := self.metrics(), self.transcripts(), made_by)
        self.forget_progress()
        return metrics

    def forget_progress(self) -> None:
        """Once the results are saved. Only a model that an outage cost some cases keeps its own."""
        if self._recalled:
            notify(
                f"evaluate: {self._recalled} outcomes were kept from an earlier, unfinished run. "
                "To start anew, delete progress.sqlite first"
            )
        for journal in self._finished:
            journal.forget()

    def _close(self, sitting: Sitting) -> None:
        self._recalled += sitting.recalled
        if not sitting.worth_continuing:
            self._finished.append(sitting.journal)

    def _identity(self, model: Iterable[Path]) -> str:
        """All that an outcome depends on, but for its case. Which others are run plays no part."""
        config = self._config
        config = config.changed(evaluate=config.evaluate.changed(samples=1))
        return fingerprint_of(config, self._world_model, model).key

    def _without_repeats(self, result: Result) -> Iterator[Result]:
        """The result again, if some but not all of its cases repeat a training case."""
        repeats = set(next(test.repeats for test in self._tests if test.name == result.set))
        new = [case for case in result.attempted if case not in repeats]
        attempts = [one for one in result.attempts if one.outcome[0].case not in repeats]
        if attempts and new != result.attempted:
            name = f"{result.set}_without_repeats"
            yield replace(result, set=name, attempted=new, attempts=attempts)

    def _run(
        self,
        runtime: Runtime,
        env: Environment,
        sitting: Sitting,
        identity: str,
        test: CaseSet,
        name: str,
        protocol: Procedure,
    ) -> Result:
        env, starts = env.priced_by(test.drafts), self._starts[test.name]
        line = key_for(name, identity, test.name, env.prices.fingerprint())
        attempts = runtime.run(sitting.run(printable(name), line, protocol, env, starts))
        cases, names = [start.case for start in starts], env.names
        # A generator's cases use one name for each thing.
        if not test.generator and (weakness := env.judge.weakness(cases)):
            names["judge_warning"] = weakness
        return Result(name, test.name, [case.id for case in cases], attempts, names)


def _check_room(result: Result, config: EvaluationConfig) -> None:
    """A model that never got to reply has not been tested."""
    if {(one.ended, one.turns) for one, *_ in result.outcomes} == {(Ending.CONTEXT_OVERFLOW, 1)}:
        raise InputError(
            printable(
                f"{result.model}: every case of {result.set} overflowed the server's context on "
                f"its first request. Lower consult.reply_tokens={config.consult.reply_tokens}, "
                "for which the context needs room too, or serve the model with a longer context"
            )
        )


def fingerprint_of(
    config: EvaluationConfig, world_model: Path, model: Iterable[Path] = ()
) -> Fingerprint:
    """Without the settings that only choose which cases and lines there are."""
    config = config.part(EvaluationConfig)
    config = config.changed(evaluate=config.evaluate.changed(max_cases=None, references=True))
    lab = [world_model] if config.lab.kind == "world_model" else []
    return fingerprint("evaluate", config, [*model, *lab])


def starts_of(test: CaseSet, config: EvaluationConfig) -> list[Consultation]:
    return [begin(Case.from_draft(one), config) for one in test.chosen(config.evaluate.max_cases)]


def open_environment(config: EvaluationConfig, world_model: Path) -> Environment:
    """Any simulator is greedy."""
    lab = config.lab if config.lab.kind == "record" else config.lab.changed(temperature=0.0)
    return Environment.open(config, start_simulator(lab, world_model, config))


def start_doctor(
    model: Path | EndpointConfig, config: EvaluationConfig
) -> LocalDoctor | RemoteDoctor:
    if isinstance(model, EndpointConfig):
        return ToolDoctor(model) if config.evaluate.tools else RemoteDoctor(model)
    from diagtree.models.loading import precision_to_evaluate

    compute = config.changed(precision=precision_to_evaluate(config.precision, model))
    doctor = LocalDoctor.start(model, config.engine, config.consult, compute)
    return doctor.at_temperature(config.evaluate.temperature)
