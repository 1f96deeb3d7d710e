"""The table of results that ends a run."""

import json
from pathlib import Path

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.table import Column, Table

from diagtree.files import read_text


def _interval(bounds: list[float]) -> str:
    return f"{100 * bounds[0]:.1f} to {100 * bounds[1]:.1f}"


def print_results(metrics_file: Path) -> None:
    metrics = json.loads(read_text(metrics_file))
    console = Console(highlight=False)
    for name, trained in metrics["trained"].items():
        headings = ["accuracy %", "95% interval", "turns", "unparsed %", "failed"]
        table = Table(
            "model",
            *(Column(heading, justify="right") for heading in headings),
            title=escape(f"{name}: {trained['cases'] + trained['failed']} cases"),
            box=box.SIMPLE_HEAD,
        )
        for model, sets in metrics.items():
            if scores := sets.get(name):
                table.add_row(
                    model,
                    f"{100 * scores['accuracy']:.1f}",
                    _interval(scores["accuracy_ci"]),
                    f"{scores['turns']:.1f}",
                    f"{100 * scores['unparsed']:.1f}",
                    str(scores["failed"]),
                )
        console.print(table)
        if "gain_over_sft" in trained:
            console.print(
                f"  trained - sft: {100 * trained['gain_over_sft']:+.1f} points "
                f"(95% interval {_interval(trained['gain_over_sft_ci'])}, paired)"
            )
