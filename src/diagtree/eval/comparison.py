"""Comparing models on the same cases: algorithms over several seeds, and a new champion."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import BaseModel
from scipy.stats import binom

from diagtree.data.splits import CaseSet
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import Doctor
from diagtree.env.environment import Environment
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.evaluation import open_environment, start_doctor, starts_of
from diagtree.eval.intervals import over_seeds, paired_difference, share
from diagtree.eval.protocols import end_to_end
from diagtree.eval.sitting import seed_of
from diagtree.eval.transcripts import Outcome, Transcript
from diagtree.utils.concurrency import Runtime, run_each

Standings = dict[str, dict[str, Any]]


class Score(BaseModel):
    correct: dict[str, bool]
    """By set and case. A case that an outage cost is absent."""
    turns: float

    @classmethod
    async def of(
        cls, doctor: Doctor, env: Environment, tests: Sequence[CaseSet], config: EvaluationConfig
    ) -> Self:
        """In whole consultations."""

        def consult(priced: Environment, start: Consultation) -> Awaitable[Outcome]:
            return end_to_end(start, doctor, priced, seed_of(start, config))

        ends: dict[str, Transcript] = {}
        for test in tests:
            work = partial(consult, env.priced_by(test.drafts))
            outcomes = await run_each(work, starts_of(test, config), "test", config.consult)
            ends |= {f"{test.name}/{end.case}": end for [end] in outcomes}
        correct = {case: end.correct for case, end in ends.items()}
        return cls(correct=correct, turns=fmean(end.turns for end in ends.values()))

    @property
    def accuracy(self) -> float:
        return sum(self.correct.values()) / len(self.correct)


class Point(BaseModel):
    tokens: int
    seconds: float
    """Of search and updates, without validation and testing."""
    accuracy: float
    """Of the checkpoint that a run which ended here would keep: its best on validation."""


class Finished(BaseModel):
    version: Literal[1] = 1
    curve: list[Point]
    """The SFT model, and then a point for each share of the budget at which it was validated."""
    sft: Score
    trained: Score
    repeats: list[str]
    """The cases that repeat a training case."""


def standings(runs: Mapping[str, Sequence[Finished]]) -> Standings:
    """Every contender has the same seeds, in the same order."""
    trained = {name: [run.trained for run in own] for name, own in runs.items()}
    return {
        name: {
            **_accuracy("accuracy", trained[name]),
            "seeds": [score.accuracy for score in trained[name]],
            "turns": fmean(score.turns for score in trained[name]),
            "seconds": fmean(run.curve[-1].seconds for run in own),
            **_without_repeats(own),
            **_curves(own),
            "gain_over_sft": _difference(trained[name], [run.sft for run in own]),
            "gain_over": {
                other: _difference(trained[name], trained[other]) for other in runs if other != name
            },
        }
        for name, own in runs.items()
    }


def _finished_by_all(scores: Sequence[Score]) -> list[str]:
    return [case for case in scores[0].correct if all(case in one.correct for one in scores)]


def _accuracy(name: str, scores: Sequence[Score], left_out: Sequence[str] = ()) -> dict[str, Any]:
    cases = sorted(set(_finished_by_all(scores)).difference(left_out))
    if not cases:
        return {}
    table = [[score.correct[case] for case in cases] for score in scores]
    if len(table) == 1:
        return share(name, table[0])
    mean, (low, high) = over_seeds(table)
    return {name: mean, f"{name}_ci": (max(low, 0.0), min(high, 1.0))}


def _difference(first: Sequence[Score], second: Sequence[Score]) -> dict[str, Any]:
    cases = _finished_by_all([*first, *second])
    pairs = [
        [(one.correct[case], other.correct[case]) for case in cases]
        for one, other in zip(first, second, strict=True)
    ]
    if len(pairs) == 1:
        mean, (low, high) = paired_difference(pairs[0])
    else:
        mean, (low, high) = over_seeds([[one - other for one, other in row] for row in pairs])
    return {"difference": mean, "difference_ci": (max(low, -1.0), min(high, 1.0))}


def _without_repeats(runs: Sequence[Finished]) -> dict[str, Any]:
    if not (repeats := runs[0].repeats):
        return {}
    return _accuracy("accuracy_without_repeats", [run.trained for run in runs], repeats)


def _curves(runs: Sequence[Finished]) -> dict[str, list[tuple[float, float]]]:
    """Means over the seeds. A round that passed several marks gives one point."""
    marks = list(zip(*(run.curve for run in runs), strict=True))
    accuracies = [fmean(point.accuracy for point in mark) for mark in marks]
    tokens = [round(fmean(point.tokens for point in mark)) for mark in marks]
    seconds = [fmean(point.seconds for point in mark) for mark in marks]
    return {
        "curve": list(dict(zip(tokens, accuracies, strict=True)).items()),
        "curve_by_seconds": list(dict(zip(seconds, accuracies, strict=True)).items()),
    }


@dataclass(frozen=True)
class Contest:
    cases: int
    won: int
    """Cases that only the challenger got right."""
    lost: int

    @property
    def p_value(self) -> float:
        """McNemar's exact test, one-sided."""
        return float(binom.sf(self.won - 1, self.won + self.lost, 0.5))

    def __str__(self) -> str:
        counts = f"it won {self.won} and lost {self.lost} of {self.cases} validation cases"
        return f"{counts} (p = {self.p_value:.2g})"


def hold_contest(
    challenger: Path, holder: Path, cases: CaseSet, config: EvaluationConfig, world_model: Path
) -> Contest:
    """On all the cases but any that an outage cost either."""
    config = config.for_testing().changed(evaluate=config.evaluate.changed(max_cases=None))

    def correct(model: Path) -> dict[str, bool]:
        with Runtime() as runtime:
            env = runtime.own(open_environment(config, world_model))
            doctor = runtime.own(start_doctor(model, config))
            return runtime.run(Score.of(doctor, env, [cases], config)).correct

    ours, theirs = correct(challenger), correct(holder)
    pairs = [(ours[case], theirs[case]) for case in ours.keys() & theirs.keys()]
    return Contest(len(pairs), pairs.count((True, False)), pairs.count((False, True)))
