"""`diagtree evaluate`: any models on any cases, with no project, DVC, Prefect or MLflow."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import Any

from diagtree.config import Config
from diagtree.data.splits import CaseSet, SetReader
from diagtree.env.config import TrainedLabConfig
from diagtree.env.exported import About, read_about
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.costs import Forecast, forecast, spent
from diagtree.eval.evaluation import Evaluation, fingerprint_of, starts_of
from diagtree.eval.folder import Entry, join, with_seconds
from diagtree.eval.health import of_evaluation
from diagtree.eval.journal import folder_lock
from diagtree.eval.metrics import Metrics
from diagtree.inference.config import EndpointConfig
from diagtree.models.config import HubModel
from diagtree.ops.compose import compose_settings, with_protocol_of
from diagtree.ops.entrants import Entrant
from diagtree.ops.layout import REPORT, WORLD_MODEL
from diagtree.report.page import write_report
from diagtree.report.plots import plot_accuracy_against_cost
from diagtree.report.table import results_as_rows
from diagtree.utils.errors import InputError
from diagtree.utils.files import write_csv, write_jsonl
from diagtree.utils.fingerprint import Fingerprint
from diagtree.utils.provenance import Provenance, weights_hash
from diagtree.utils.store import key_for
from diagtree.utils.terminal import notify, warn

# Models that differ in these settings may still be compared.
_DOCTORS_OWN = re.compile(
    r"precision|engine\..*|consult\.\w+_tokens|evaluate\.(temperature|tools|endpoint\..*)"
)


class Standalone:
    def __init__(self, cases: Sequence[Path | CaseSet], overrides: Sequence[str]) -> None:
        self._overrides = overrides
        self.config = config = settings_to_evaluate(overrides)
        self._tests = read_tests(cases, config)
        self._sources = [str(one) if isinstance(one, Path) else "FILE" for one in cases]
        needs_ours = config.evaluate.use_lab and isinstance(config.lab, TrainedLabConfig)
        if needs_ours and not (WORLD_MODEL / "model/config.json").exists():
            raise InputError("lab=world_model needs a project's own; try lab=local lab.path=FOLDER")

    def forecast(self) -> tuple[Forecast, Forecast]:
        """For any one model. Nothing is sent, loaded or written."""
        config = self.config.for_testing()
        return forecast([s for test in self._tests for s in starts_of(test, config)], config)

    def evaluate(self, entrants: Sequence[Entrant], out: Path) -> Metrics:
        """All that the folder then holds. Each model is saved as it ends."""
        found = [self._find(entrant) for entrant in entrants]
        if self.config.evaluate.samples > 1 and not self.config.evaluate.temperature:
            notify("evaluate: at temperature 0 the samples may all agree; see evaluate.temperature")
        evaluations, metrics = [], Metrics()
        for entrant, (doctor, config) in zip(entrants, found, strict=True):
            evaluation = Evaluation(self._tests, config, out, WORLD_MODEL / "model")
            entry, own = self._test(evaluation, entrant, doctor, config)
            with folder_lock(out):
                metrics = join(out, entrant.name, entry, own, evaluation.transcripts())
                self._present(metrics, out)
            evaluations.append(evaluation)
        for evaluation in evaluations:
            evaluation.forget_progress()
        return metrics

    def _find(self, entrant: Entrant) -> tuple[Path | EndpointConfig, EvaluationConfig]:
        config = self.config
        if entrant.url:
            values = config.evaluate.endpoint.model_dump() | {
                "temperature": config.evaluate.temperature,
                "max_tokens": config.consult.reply_tokens,
                "api_key_env": entrant.key_env or config.evaluate.endpoint.api_key_env,
            }
            return EndpointConfig.of_options(url=entrant.url, model=entrant.model, **values), config
        if config.evaluate.tools or config.evaluate.endpoint.thinking is not None:
            notify("evaluate: tools and thinking are an endpoint's, and a local model ignores them")
        config.engine.check_installed()
        folder, limit = find_model(entrant.model, entrant.revision)
        fitting = settings_to_evaluate(self._overrides, limit)
        return folder, with_protocol_of(folder, fitting, self._overrides)

    def _test(
        self,
        evaluation: Evaluation,
        entrant: Entrant,
        doctor: Path | EndpointConfig,
        config: EvaluationConfig,
    ) -> tuple[Entry, Metrics]:
        made = fingerprint_of(config.for_testing(), WORLD_MODEL / "model")
        conditions, settings = self._conditions(made)
        evaluation.add_model(entrant.name, doctor, references=config.evaluate.references)
        if config.evaluate.references:
            evaluation.add_reference_doctors()
        metrics, tested = evaluation.metrics(), evaluation.tested[entrant.name]
        seconds: dict[str, dict[str, float]] = defaultdict(dict)
        for result in tested.results:
            meters = [attempt.usage for attempt in result.attempts]
            metrics[result.model][result.set] |= spent(meters, entrant.price)
            seconds[result.model][result.set] = sum(attempt.seconds for attempt in result.attempts)
        entry = Entry(
            conditions=conditions,
            source=entrant.url or str(doctor),
            settings=settings,
            served_by=tested.served_by,
            refused=tested.refused,
            seconds=seconds,
            provenance=self._provenance(entrant, doctor, made),
            made_by=about.made_by if (about := _about(doctor)) else {},
        )
        warn(of_evaluation(metrics, [entrant.name]))
        return entry, metrics

    def _provenance(
        self, entrant: Entrant, doctor: Path | EndpointConfig, made: Fingerprint
    ) -> Provenance:
        inputs = {
            test.name: key_for([d.model_dump_json() for d in test.drafts]) for test in self._tests
        }
        words = ["diagtree", "evaluate", "--model", entrant.model]
        if isinstance(doctor, Path):
            inputs[entrant.model] = weights_hash(doctor)
            words += [] if doctor == Path(entrant.model) else ["--revision", doctor.name]
        else:
            words += ["--url", doctor.url] + (
                ["--key-env", entrant.key_env] if entrant.key_env else []
            )
        words += [word for one in self._sources for word in ("--cases", one)]
        command = shlex.join([*words, "--out", "DIR", *self._overrides])
        return Provenance.of(made.model_copy(update={"data": inputs | made.data}), command)

    def _conditions(self, used: Fingerprint) -> tuple[str, dict[str, Any]]:
        """A hash of what compared models share, and the settings that they need not. Those
        include any that a model has brought."""
        config = self.config
        made = fingerprint_of(config.for_testing(), WORLD_MODEL / "model")
        shared = {k: value for k, value in made.settings.items() if not _DOCTORS_OWN.fullmatch(k)}
        own = {k: value for k, value in used.settings.items() if (k, value) not in shared.items()}
        sets = {
            test.name: [
                [draft.id for draft in test.chosen(config.evaluate.max_cases)],
                [key_for(draft.model_dump_json()) for draft in test.drafts],
            ]
            for test in self._tests
        }
        return key_for(shared, made.data, made.code, sets), own

    def _present(self, metrics: Metrics, out: Path) -> None:
        if aside := [{"set": test.name, **one} for test in self._tests for one in test.set_aside]:
            write_jsonl(out / "set_aside.jsonl", aside)
        else:
            (out / "set_aside.jsonl").unlink(missing_ok=True)
        write_csv(out / "results.csv", results_as_rows(with_seconds(metrics, out)))
        plot_accuracy_against_cost(metrics, out / "accuracy_cost.png")
        write_report(out, None, out / REPORT.name, self.config.report)


def settings_to_evaluate(overrides: Sequence[str], limit: float = inf) -> Config:
    """The defaults suit a large model, and are lowered for one whose context has that `limit`."""
    chosen = ["profile=standalone", *overrides]
    config = compose_settings(None, chosen).config
    if config.consult.context_tokens <= limit:
        return config
    replies = min(config.consult.reply_tokens, limit // 4)
    fitting = [f"consult.context_tokens={limit}", f"consult.reply_tokens={replies}"]
    return compose_settings(None, [*fitting, *chosen]).config  # what the user sets stands


def _about(doctor: Path | EndpointConfig) -> About | None:
    return read_about(doctor) if isinstance(doctor, Path) else None


def read_tests(sources: Sequence[Path | CaseSet], config: Config) -> list[CaseSet]:
    reader, tests = SetReader(config.data), []
    for one in sources:
        tests += reader.sets(str(one)) if isinstance(one, Path) else [one]
    for test in tests:
        if not test.drafts:
            raise InputError(f"{test.source}: there are no cases")
        if sum(other.name == test.name for other in tests) > 1:
            raise InputError(f"{test.source}: another set is named {test.name!r} too")
        ids = Counter(draft.id for draft in test.drafts)
        for draft in test.drafts:
            if draft.id and ids[draft.id] > 1:
                raise InputError(f"{draft.where()}: its id is used more than once")
    return tests


def find_model(model: str, revision: str) -> tuple[Path, int]:
    """The model's folder, and its context in tokens."""
    from diagtree.models.loading import context_limit, model_folder

    folder = Path(model)
    if not folder.exists():
        if not model or model.startswith((".", "/")) or model.count("/") > 1:
            raise InputError(f"there is no model folder {model}")
        folder = model_folder(HubModel(kind="hub", name=model, revision=revision))
    return folder, context_limit(folder)
