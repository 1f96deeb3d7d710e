"""Tasks of the `evaluate` stage."""

from diagtree.env.exported import read_about
from diagtree.eval.config import EvaluationConfig
from diagtree.eval.evaluation import Evaluation
from diagtree.eval.health import of_evaluation
from diagtree.ops.layout import EVALUATE, TRAIN
from diagtree.ops.repeating import command_for
from diagtree.ops.tracking.results import show_results
from diagtree.ops.tracking.runs import Tracker
from diagtree.report.plots import plot_accuracy_against_cost
from diagtree.tasks import task
from diagtree.utils.files import write_csv
from diagtree.utils.fingerprint import fingerprint
from diagtree.utils.provenance import Provenance
from diagtree.utils.terminal import warn

test_model = task(Evaluation.add_model, task_run_name="evaluate-{name}")
test_naive_bayes = task(Evaluation.add_naive_bayes)
test_references = task(Evaluation.add_reference_doctors)


@task
def save_results(evaluation: Evaluation, config: EvaluationConfig, tracker: Tracker) -> None:
    trained = about.made_by if (about := read_about(TRAIN / "model")) else {}
    made = Provenance.of(fingerprint("evaluate", config), command_for("evaluate"))
    metrics = evaluation.save(trained | {"evaluate": made})
    warn(of_evaluation(metrics, ["sft", "trained"]))
    accuracies = [
        {"line": f"{model} on {name}", "accuracy": scores["accuracy"]}
        for model, sets in metrics.items()
        for name, scores in sets.items()
    ]
    write_csv(EVALUATE / "accuracy.csv", accuracies)
    plot_accuracy_against_cost(metrics, EVALUATE / "accuracy_cost.png")
    tracker.log_metrics(metrics)
    show_results(tracker.parent)
    tracker.log_file(EVALUATE / "metrics.json")
    tracker.log_file(EVALUATE / "accuracy_cost.png")
