"""Plots of an evaluation's metrics, and of a comparison's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

Metrics = Mapping[str, Mapping[str, Mapping[str, Any]]]
_MARKERS = "osD^vPX<>"


def _error_bar(scores: Mapping[str, Any], name: str, scale: float) -> list[list[float]]:
    low, high = scores[f"{name}_ci"] or (scores[name], scores[name])
    return [[scale * max(scores[name] - low, 0)], [scale * max(high - scores[name], 0)]]


def plot_accuracy_against_cost(metrics: Metrics, path: Path) -> None:
    """A point for each model and set with exams, with its 95% intervals."""
    points = {
        f"{model} on {name}": scores
        for model, sets in metrics.items()
        for name, scores in sets.items()
        if "cost" in scores
    }
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(7, 4.4), layout="constrained")
        axes = figure.subplots()
        marks = [
            axes.errorbar(
                scores["cost"],
                100 * scores["accuracy"],
                xerr=_error_bar(scores, "cost", 1),
                yerr=_error_bar(scores, "accuracy", 100),
                fmt=_MARKERS[place % len(_MARKERS)],
                capsize=3,
                clip_on=False,
            )
            for place, scores in enumerate(points.values())
        ]
        if points:
            axes.legend(marks, points, loc="best")
        else:
            axes.text(0.5, 0.5, "No case allowed exams.", ha="center", transform=axes.transAxes)
        axes.set(xlabel="Mean cost of exams a case", ylabel="Accuracy, %", ylim=(0, 100))
        axes.set_xlim(0, 1.08 * max(axes.get_xlim()[1], 1))
        axes.grid(alpha=0.3)
        figure.savefig(path, dpi=110)


def plot_learning_curves(
    standings: Mapping[str, Mapping[str, Any]], split: str, path: Path
) -> None:
    """Each contender's mean accuracy, against generated tokens and against time."""
    panels = {
        "curve": ("Generated tokens, thousands", 1e-3),
        "curve_by_seconds": ("Minutes of search and updates", 1 / 60),
    }
    ranked = sorted(standings, key=lambda name: -standings[name]["accuracy"])
    columns = max(min(100 // (8 + max(map(len, ranked))), 5), 1)
    with rc_context({"text.parse_math": False}):
        height = 4.2 + 0.25 * len(ranked) / columns
        figure = Figure(figsize=(10, height), layout="constrained")
        both = figure.subplots(1, 2, sharey=True)
        for axes, (curve, (label, scale)) in zip(both, panels.items(), strict=True):
            for place, name in enumerate(ranked):
                spent, accuracy = np.array(standings[name][curve]).T
                marker = _MARKERS[place % len(_MARKERS)]
                axes.plot(scale * spent, 100 * accuracy, marker=marker, markersize=4)
            axes.set(xlabel=label, xlim=0)
            axes.grid(alpha=0.3)
        both[0].set_ylabel(f"{'Test' if split == 'test' else 'Validation'} accuracy, %")
        figure.legend(both[0].lines, ranked, loc="outside lower center", ncols=columns)
        figure.savefig(path, dpi=100)
