"""Trains ATPO on `quick` at three weights of price in the reward, and plots accuracy against cost.

Run it in the project's folder. The stages before `train` run once.
"""

from pathlib import Path

from diagtree.ops.layout import EVALUATE
from diagtree.ops.pipeline import run_pipeline
from diagtree.report.plots import plot_accuracy_against_cost
from diagtree.utils.files import read_json, write_json

WEIGHTS = ("0.0", "0.001", "0.0001")  # the default comes last, and so stays in force

lines = {}
for weight in WEIGHTS:
    run_pipeline(["profile=quick", "algorithm=atpo", f"reward.price={weight}"])
    metrics = read_json(EVALUATE / "metrics.json")
    lines |= {"sft": metrics["sft"], f"reward.price={weight}": metrics["trained"]}
write_json(Path("outputs/prices.json"), lines)
plot_accuracy_against_cost(lines, Path("outputs/prices.png"))
