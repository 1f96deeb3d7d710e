"""The few figures that head a run's page in MLflow."""

import re
from collections.abc import Mapping
from typing import Any


def results_as_markdown(metrics: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> str:
    lines = ["| test set | sft | trained |", "| --- | --- | --- |"]
    for name in metrics["trained"]:
        cells = [re.sub(r"[^\w.-]", "_", name).join("``")]
        for scores in (metrics[model].get(name) for model in ("sft", "trained")):
            figures = scores and (scores["accuracy"], *scores["accuracy_ci"])
            cells.append("{:.1%} ({:.1%} to {:.1%})".format(*figures) if figures else "-")
        lines.append(f"| {' | '.join(cells)} |")
    note = "Accuracy, with 95% intervals. The report is the artifact `index.html`."
    return "\n".join([*lines, "", note])
