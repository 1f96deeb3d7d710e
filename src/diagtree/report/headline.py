"""The few figures that head a run's page in MLflow."""

import re
from collections.abc import Mapping
from typing import Any


def results_as_markdown(metrics: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> str:
    lines = ["Test accuracy, with 95% intervals. The report is the artifact `index.html`.", ""]
    for model in ("sft", "trained"):
        for name, scores in metrics[model].items():
            plain, (low, high) = re.sub(r"[^\w.-]", "_", name), scores["accuracy_ci"]
            figure = f"**{scores['accuracy']:.1%}** ({low:.1%} to {high:.1%})"
            lines.append(f"- {model} on `{plain}`: {figure}")
    return "\n".join(lines)
