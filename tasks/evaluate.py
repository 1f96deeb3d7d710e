"""Tasks of the `evaluate` stage."""

from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.config import EvaluateStage
from diagtree.data.splits import load_tests
from diagtree.eval.results import Evaluation
from diagtree.ops.tracking.runs import Tracker
from diagtree.report.headline import results_as_markdown
from diagtree.utils.files import write_csv


@task(cache_policy=NO_CACHE)
def start(cases: Path, world_model: Path, folder: Path, config: EvaluateStage) -> Evaluation:
    return Evaluation(load_tests(cases), config, folder, world_model)


@task(cache_policy=NO_CACHE, task_run_name="evaluate-{name}")
def evaluate_model(evaluation: Evaluation, name: str, model: Path, *, references: bool) -> None:
    evaluation.add_model(name, model, references=references)


@task(cache_policy=NO_CACHE)
def bayesian_doctor(evaluation: Evaluation) -> None:
    evaluation.add_bayesian_doctor()


@task(cache_policy=NO_CACHE)
def save_results(evaluation: Evaluation, folder: Path, tracker: Tracker) -> None:
    metrics = evaluation.save()
    write_csv(
        folder / "accuracy.csv",
        [
            {"line": f"{model} on {name}", "accuracy": scores["accuracy"]}
            for model, sets in metrics.items()
            for name, scores in sets.items()
        ],
    )
    tracker.log_metrics(metrics)
    tracker.parent.log_metrics({model: metrics[model] for model in ("sft", "trained")})
    tracker.parent.describe(results_as_markdown(metrics))
    tracker.log_file(folder / "metrics.json")
    tracker.log_file(folder / "accuracy_cost.png")
