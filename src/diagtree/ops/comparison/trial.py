"""One contender's training to the token budget, tested along the way."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from diagtree.config import EvaluateStage, LocalCluster, TrainStage
from diagtree.data.splits import CaseSet, load_cases, load_tests
from diagtree.eval.results import Evaluation, Line
from diagtree.inference.runtime import Runtime
from diagtree.loop import TrainingRun
from diagtree.ops.comparison.plan import Trial
from diagtree.ops.layout import CASES, SFT, WORLD_MODEL
from diagtree.rollout.worker import Inputs
from diagtree.trainer.crew import LocalCrew
from diagtree.utils.terminal import progress_bar

# The shares of the budget at which a run is validated. Most of the learning comes early.
MARKS = (1 / 24, 1 / 12, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 5 / 6, 1)


class Score(BaseModel):
    correct: dict[str, bool]
    """By set and case. A case that an outage cost is absent."""
    turns: float

    @classmethod
    def of(cls, lines: list[Line]) -> "Score":
        ends = {f"{line.set}/{end.case}": end for line in lines for end, *_ in line.outcomes}
        turns = sum(end.turns for end in ends.values()) / len(ends)
        return cls(correct={case: end.correct for case, end in ends.items()}, turns=turns)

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
    """The SFT model, and then a point for each of `MARKS`."""
    sft: Score
    trained: Score
    repeats: list[str]
    """The cases that repeat a training case."""


def run_trial(
    trial: Trial, folder: Path, log: Callable[[Mapping[str, Any], int], None]
) -> Finished:
    """`log` is given each round's metrics, and the tokens generated so far."""
    own = {"seed": trial.seed, "cluster": LocalCluster(kind="local")}
    config = trial.config.part(TrainStage).model_copy(update=own)
    train, valid = load_cases(CASES / "train.jsonl"), load_cases(CASES / "valid.jsonl")
    tests = load_tests(CASES) if trial.split == "test" else [CaseSet("valid", "valid", [*valid])]
    inputs = Inputs(SFT / "model", WORLD_MODEL / "model", train, valid)
    evaluation = Evaluation(tests, trial.config.part(EvaluateStage), folder, inputs.world_model)
    label = f"{trial.name}, seed {trial.seed}"
    with Runtime(config) as runtime, progress_bar(label, trial.tokens, "token") as bar:
        run = TrainingRun(runtime, inputs, folder, config)
        assert isinstance(run.crew, LocalCrew)
        test = evaluation.in_training(runtime, run.crew.explorer.doctor)
        sft = trained = Score.of(test(0))
        curve = [Point(tokens=0, seconds=0, accuracy=sft.accuracy)]
        number, tokens, seconds = 0, 0, 0.0
        while tokens < trial.tokens:
            current = run.roll_out(number := number + 1)
            run.update(current)
            run.publish(current)
            tokens += int(current.metrics["tokens_generated"])
            seconds += sum(current.seconds.values())
            if passed := sum(tokens >= mark * trial.tokens for mark in MARKS[len(curve) - 1 :]):
                run.validate(current)
                if run.chosen_round == number:
                    trained = Score.of(test(number))
                curve += passed * [Point(tokens=tokens, seconds=seconds, accuracy=trained.accuracy)]
                current.metrics[f"kept_{trial.split}_accuracy"] = trained.accuracy
            log(current.metrics, tokens)
            bar.update(min(tokens, trial.tokens) - bar.n)
        run.finish()
    evaluation.close()
    repeats = [f"{one.name}/{case}" for one in tests for case in one.repeats]
    return Finished(curve=curve, sft=sft, trained=trained, repeats=repeats)
