"""What the MLflow run of a pass shows of the results, whether or not that pass made them."""

from diagtree.env.exported import read_about
from diagtree.ops.layout import EVALUATE, SFT, TRAIN
from diagtree.ops.tracking.outbox import Link
from diagtree.ops.tracking.runs import Tracker, outputs_of
from diagtree.report.table import results_as_markdown
from diagtree.utils.files import read_json
from diagtree.utils.fingerprint import CARD

_MODELS = {"sft": SFT / "model", "trained": TRAIN / "model"}
_LINKS = [
    ("Learning curves", "train", "model-metrics"),
    ("Model card", "train", f"artifacts/{CARD}"),
    ("Data suite", "validate", "artifacts/data_docs/index.html"),
    ("All test figures", "evaluate", "model-metrics"),
]


def show_results(run: Tracker, traces: int = 0) -> None:
    metrics = read_json(EVALUATE / "metrics.json")
    run.log_metrics({name: metrics[name] for name in _MODELS})
    described = {name: read_about(folder) for name, folder in _MODELS.items()}
    run.tag({f"model.{name}.sha256": one.weights for name, one in described.items() if one})
    sample = f"\n\nThe traces are a sample: the first {traces} cases of each set." if traces else ""
    links = [Link(title=title, made=outputs_of(stage), page=page) for title, stage, page in _LINKS]
    run.describe(results_as_markdown(metrics) + sample, links)
