"""Evaluating the pipeline's models, and the files that hold the results."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diagtree.cases.case import Case
from diagtree.cases.splits import CaseSet
from diagtree.config import EvaluateStage
from diagtree.consult.consultation import Consultation
from diagtree.engines.runtime import Runtime
from diagtree.evaluation.bayes import bayesian_consultation
from diagtree.evaluation.metrics import gain, score
from diagtree.evaluation.protocols import answer_at_once, consult_on
from diagtree.files import write_csv, write_json, write_jsonl
from diagtree.progress import notify
from diagtree.seeds import derive_seed

FORMAT_VERSION = 1
Metrics = dict[str, dict[str, dict[str, Any]]]


@dataclass(frozen=True)
class Line:
    """One model, or one reference, on one set."""

    model: str
    set: str
    attempted: int
    finished: list[Consultation]


class Evaluation:
    def __init__(self, tests: Sequence[CaseSet], config: EvaluateStage) -> None:
        self._tests = [(test, _chosen(test, config.evaluate.max_cases)) for test in tests]
        self._config = config
        self._lines: list[Line] = []
        self._references: list[Line] = []

    def add_model(self, name: str, model: Path, *, references: bool) -> None:
        """With `references`, the model is also made to answer without asking."""
        temperature = self._config.evaluate.temperature
        with Runtime(model, self._config) as runtime:
            doctor = runtime.doctor
            for _, cases in self._tests:
                doctor.check_fit(cases, all_facts=references)
            for test, cases in self._tests:
                notify(f"evaluate: {name} on {len(cases)} cases of {test.name}")
                finished = runtime.run(consult_on(cases, doctor, temperature, name))
                self._lines.append(Line(name, test.name, len(cases), finished))
                for line in ("at_once", "all_facts") if references else ():
                    answers = answer_at_once(
                        cases, doctor, temperature, line, all_facts=line == "all_facts"
                    )
                    self._references.append(Line(line, test.name, len(cases), runtime.run(answers)))

    def add_bayesian_doctor(self) -> None:
        """For the sets that a clinic generated: with the models' turns, with none, and told all."""
        config = self._config
        for test, cases in self._tests:
            if test.clinic is None:
                continue
            for name, turns in [
                ("bayes", config.max_turns),
                ("bayes_at_once", 1),
                ("bayes_all_facts", 1),
            ]:
                finished = [
                    bayesian_consultation(
                        test.clinic,
                        Consultation(case, config.consult.instructions, turns),
                        all_facts=name == "bayes_all_facts",
                    )
                    for case in cases
                ]
                self._references.append(Line(name, test.name, len(cases), finished))

    def save(self, folder: Path) -> Metrics:
        lines = self._lines + self._references
        sft = {line.set: line.finished for line in lines if line.model == "sft"}
        metrics: Metrics = {}
        for line in lines:
            scores = score(line.finished, line.attempted)
            if line.model == "trained":
                scores |= gain(line.finished, sft[line.set])
            metrics.setdefault(line.model, {})[line.set] = scores
        write_json(folder / "metrics.json", metrics)
        write_jsonl(folder / "transcripts.jsonl", _transcripts(lines))
        write_json(folder / "format.json", {"version": FORMAT_VERSION})
        write_csv(
            folder / "accuracy.csv",
            [
                {"line": f"{model} on {name}", "accuracy": scores["accuracy"]}
                for model, sets in metrics.items()
                for name, scores in sets.items()
            ],
        )
        return metrics


def _chosen(test: CaseSet, limit: int | None) -> list[Case]:
    """A sample that is the same in every run, in the set's order."""
    cases = test.cases()
    if limit is None or limit >= len(cases):
        return cases
    places = random.Random(derive_seed("sample", test.name)).sample(range(len(cases)), limit)
    return [cases[place] for place in sorted(places)]


def _transcripts(lines: Sequence[Line]) -> Iterator[dict[str, Any]]:
    for line in lines:
        for consultation in line.finished:
            yield {
                "model": line.model,
                "set": line.set,
                "protocol": "end_to_end",
                "case": consultation.case.id,
                "messages": consultation.messages(),
                "answer": consultation.answer,
                "correct": consultation.correct,
                "ended": consultation.ended,
            }
