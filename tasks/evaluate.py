"""Tasks of the `evaluate` stage."""

from diagtree.eval.evaluation import Evaluation
from diagtree.ops.layout import EVALUATE
from diagtree.ops.tracking.runs import Tracker
from diagtree.report.plots import plot_accuracy_against_cost
from diagtree.report.table import results_as_markdown
from diagtree.tasks import task
from diagtree.utils.files import write_csv

test_model = task(Evaluation.add_model, task_run_name="evaluate-{name}")
test_naive_bayes = task(Evaluation.add_naive_bayes)
test_references = task(Evaluation.add_reference_doctors)


@task
def save_results(evaluation: Evaluation, tracker: Tracker) -> None:
    metrics = evaluation.save()
    accuracies = [
        {"line": f"{model} on {name}", "accuracy": scores["accuracy"]}
        for model, sets in metrics.items()
        for name, scores in sets.items()
    ]
    write_csv(EVALUATE / "accuracy.csv", accuracies)
    plot_accuracy_against_cost(metrics, EVALUATE / "accuracy_cost.png")
    tracker.log_metrics(metrics)
    tracker.parent.log_metrics({model: metrics[model] for model in ("sft", "trained")})
    tracker.parent.describe(results_as_markdown(metrics))
    tracker.log_file(EVALUATE / "metrics.json")
    tracker.log_file(EVALUATE / "accuracy_cost.png")
