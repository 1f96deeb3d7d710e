"""Tasks of the `train` stage. None is retried: a phase that failed may have changed the weights."""

from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.config import TrainStage
from diagtree.data.splits import load_cases
from diagtree.inference.runtime import Runtime
from diagtree.loop import Round, TrainingRun
from diagtree.ops.tracking.runs import Tracker
from diagtree.report.card import CARD, write_trained_card
from diagtree.rollout.worker import Inputs
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.utils.files import read_json


@task(cache_policy=NO_CACHE)
def start(
    runtime: Runtime, model: Path, world_model: Path, cases: Path, folder: Path, config: TrainStage
) -> TrainingRun:
    train, valid = load_cases(cases / "train.jsonl"), load_cases(cases / "valid.jsonl")
    return TrainingRun(runtime, Inputs(model, world_model, train, valid), folder, config)


@task(cache_policy=NO_CACHE)
def resume(run: TrainingRun, checkpoints: Checkpoints) -> None:
    if checkpoints.start:
        run.restore(checkpoints.start)


@task(cache_policy=NO_CACHE, task_run_name="roll_out-{number}")
def roll_out(run: TrainingRun, number: int) -> Round:
    return run.roll_out(number)


@task(cache_policy=NO_CACHE, task_run_name="update-{current.number}")
def update(run: TrainingRun, current: Round) -> None:
    run.update(current)


@task(cache_policy=NO_CACHE, task_run_name="publish-{current.number}")
def publish(run: TrainingRun, current: Round) -> None:
    run.publish(current)


@task(cache_policy=NO_CACHE, task_run_name="validate-{current.number}")
def validate(run: TrainingRun, current: Round) -> None:
    run.validate(current)


@task(cache_policy=NO_CACHE, task_run_name="checkpoint-{run.done}")
def checkpoint(run: TrainingRun, checkpoints: Checkpoints, tracker: Tracker) -> None:
    """Rounds are logged only now, so MLflow never has one that a kill would undo."""
    run.save(checkpoints)
    tracker.log_history(run.history())


@task(cache_policy=NO_CACHE)
def finish(run: TrainingRun, tracker: Tracker) -> None:
    summary = run.finish()
    tracker.log_history({0: summary, **run.history()})


@task(cache_policy=NO_CACHE)
def write_card(
    folder: Path, start: Path, cases: Path, config: TrainStage, tracker: Tracker
) -> None:
    write_trained_card(folder / "model", start, cases, config, read_json(folder / "metrics.json"))
    tracker.log_file(folder / "model" / CARD)
