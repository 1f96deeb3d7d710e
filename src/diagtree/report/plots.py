"""Plots: the page's, each a small SVG so that they reflow on a narrow screen, and PNG files."""

import io
import textwrap
import warnings
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from diagtree.eval.intervals import wilson_interval
from diagtree.report.calibration import Period
from diagtree.report.records import Curves, Estimate, SavedTranscript, Scores, Summary
from diagtree.report.results import MARKERS, Model, Row, SetResults, describe_models
from diagtree.report.table import ByName, best_first

Marks = dict[str, Line2D]
_BLUE, _PALE, _ORANGE, _GREY = "#1763b5", "#93b8e0", "#c9700c", "#5b6676"
_FONTS = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif"
_STYLE = Path(__file__).parent / "assets/plots.mplstyle"
# A column of rounds.csv: its title, and what it means.
_CURVES = {
    "accuracy": ("Accuracy, %", "Training samples its replies; validation takes the likeliest."),
    "good_outcome": ("Good outcomes, %", "A treatment helped, and none harmed."),
    "contraindicated": ("Contraindicated, %", "Cases that were given such a treatment."),
    "reward": ("Reward", "The mean for a consultation. The best on validation is kept."),
    "turns": ("Turns", "The doctor's replies, the answer included."),
    "cost": ("Cost of exams", "The mean sum of prices for a case."),
    "pruned_share": ("Pruned, %", "Of the states that had several candidate replies."),
    "entropy": ("Entropy", "How varied the policy's tokens are."),
    "kl": ("KL from the SFT model", "How far the policy has moved."),
    "critic_loss": ("Critic's loss", "Its error on the round's own trees."),
}
_EFFORTS = {
    "turns": ("Mean turns", "The answer is a turn, so a line that must answer at once is at 1."),
    "cost": ("Mean cost of exams for a case", "Up and to the left is better."),
}


class Chart(NamedTuple):
    title: str
    caption: str
    source: str


@contextmanager
def _figure(width: float = 4.4, height: float = 3.6) -> Iterator[Figure]:
    """It must be saved inside the block too, as the style applies then."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(width, height), layout="constrained")


def _chart(title: str, caption: str, figure: Figure, marks: Marks) -> Chart:
    """A name in the legend may be a long path, and may hold characters that XML forbids."""
    plain = ["".join(filter(str.isprintable, name)) for name in marks]
    labels = [textwrap.fill(name if len(name) < 64 else f"…{name[-60:]}", 32) for name in plain]
    columns = 3 if max(map(len, labels)) < 17 else 1
    figure.legend(marks.values(), labels, loc="outside upper left", ncols=columns)
    figure.savefig(file := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    image = file.getvalue()
    image = image[image.index("<svg") :].replace("'DejaVu Sans'", _FONTS)
    return Chart(title, caption, f"data:image/svg+xml;base64,{b64encode(image.encode()).decode()}")


def learning_charts(curves: Curves, summary: Summary | None) -> list[Chart]:
    """A figure that does not apply to the run is 0 throughout, and is left out."""
    charts = []
    for name, (title, caption) in _CURVES.items():
        trained, validated = curves.get(name, {}), curves.get(f"valid_{name}", {})
        values, is_score = [*trained.values(), *validated.values()], name in ("accuracy", "reward")
        if not (any(values) or (values and is_score)):
            continue
        with _figure(3.4, 2.6) as figure:
            axes, marks, scale = figure.subplots(), {}, 100 if title.endswith("%") else 1
            if trained:
                line, colour = ".-" if len(trained) < 10 else "-", _PALE if validated else _BLUE
                (marks["training"],) = axes.plot(*_points(trained, scale), line, color=colour)
            if validated:
                points = _points(validated, scale)
                (marks["validation"],) = axes.plot(*points, "o-", color=_BLUE, ms=4)
            if summary:
                marks["kept"] = axes.axvline(summary.chosen_round, color=_ORANGE, lw=1, ls="--")
            if not is_score:
                axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
            axes.set(xlabel="Round", xlim=0)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            charts.append(_chart(title, caption, figure, marks))
    return charts


def _points(curve: Mapping[float, float], scale: float) -> tuple[list[float], list[float]]:
    return list(curve), [scale * value for value in curve.values()]


def calibration_charts(periods: Sequence[Period]) -> list[Chart]:
    bins = [one for period in periods for fit in period.fits.values() for one in fit.bins]
    ends = [end for x, y, margin in bins for end in (x, y - margin, y + margin)]
    charts = []
    for period in periods:
        with _figure() as figure:
            axes, marks, span = figure.subplots(), {}, (min(ends), max(ends))
            for name, fit in period.fits.items():
                colour, marker = (_BLUE, "o") if name == "value" else (_ORANGE, "s")
                points = np.array(fit.bins).T
                drawn = axes.errorbar(*points, color=colour, marker=marker, elinewidth=0.8, ms=4)
                marks[name] = drawn.lines[0]
            (marks["calibrated"],) = axes.plot(span, span, color=_GREY, lw=1, ls="--", zorder=1)
            axes.set(xlabel="Predicted", ylabel="Mean return found")
            charts.append(_chart(period.name, f"{period.states:,} states.", figure, marks))
    return charts


def effort_charts(results: SetResults) -> list[Chart]:
    charts = []
    for name, (_, caption) in _EFFORTS.items():
        if rows := [row for row in results.rows if {name, "accuracy"} <= set(row.scores.figures)]:
            with _figure() as figure:
                marks = _draw_trade_off(figure.subplots(), rows, name)
                charts.append(_chart(f"Accuracy against {name}", caption, figure, marks))
    whole = [one for one in results.transcripts if one.protocol == "end_to_end"]
    whole = [one for one in whole if one.sample in (None, 1)]  # the intervals count cases
    if results.tested and whole:
        caption = "The doctor chooses when to stop, so longer ones may be the harder cases."
        with _figure() as figure:
            marks = _draw_by_length(figure.subplots(), [row.model for row in results.tested], whole)
            charts.append(_chart("Accuracy by length of consultation", caption, figure, marks))
    return charts


def confidence_charts(results: SetResults) -> list[Chart]:
    if not (rows := [row for row in results.tested if row.scores.reliability]):
        return []
    with _figure() as figure:
        axes, marks = figure.subplots(), {}
        for model, scores, _ in rows:
            shares = [
                Estimate(b.accuracy, wilson_interval(round(b.accuracy * b.answers), b.answers))
                for b in scores.reliability
            ]
            claimed = [100 * one.confidence for one in scores.reliability]
            marks[model.name] = _draw(axes, model, claimed, shares)
        (marks["calibrated"],) = axes.plot([0, 100], [0, 100], color=_GREY, lw=1, ls="--")
        axes.set(xlabel="Probability given to the first, %", xlim=(0, 100))
        axes.set(ylabel="Accuracy, %", ylim=(0, 100))
        caption = "Under the dashed line, the doctor is too sure. Bars are 95% intervals."
        reliability = _chart("Reliability", caption, figure, marks)
    with _figure() as figure:
        axes, marks = figure.subplots(), {}
        for model, scores, _ in rows:
            curve = {100 * one.referred: one.accuracy for one in scores.referral}
            (marks[model.name],) = axes.plot(
                *_points(curve, 100), color=model.colour, marker=model.marker, clip_on=False
            )
        axes.set(xlabel="Cases referred on, %", ylabel="Accuracy on the rest, %")
        axes.set_ylim(top=100)
        caption = "The doctor refers the cases of which it is least sure."
        return [reliability, _chart("Accuracy against referrals", caption, figure, marks)]


def _draw_trade_off(axes: Axes, rows: Sequence[Row], name: str) -> Marks:
    marks = {}
    for model, scores, _ in rows:
        effort, accuracy = scores.figures[name], scores.figures["accuracy"]
        marks[model.name] = _draw(axes, model, [effort.value], [accuracy], _error_bars([effort]))
    axes.set(xlabel=_EFFORTS[name][0], xlim=(0, 1.1 * max(axes.get_xlim()[1], 1)))
    axes.set(ylabel="Accuracy, %", ylim=(0, 100))
    return marks


def _draw_by_length(axes: Axes, models: list[Model], whole: list[SavedTranscript]) -> Marks:
    marks = {}
    for place, model in enumerate(models):
        turns = Counter(one.turns for one in whole if one.model == model.name)
        right = Counter(one.turns for one in whole if one.model == model.name and one.correct)
        shares = [Estimate(right[t] / n, wilson_interval(right[t], n)) for t, n in turns.items()]
        beside = [length + 0.14 * (place - (len(models) - 1) / 2) for length in turns]
        marks[model.name] = _draw(axes, model, beside, shares)
    axes.set(xlabel="Turns taken", xlim=(0.5, axes.get_xlim()[1] + 0.4))
    axes.set(ylabel="Accuracy, %", ylim=(0, 100))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return marks


def _draw(
    axes: Axes, model: Model, x: list[float], accuracies: list[Estimate], xerr: Any = None
) -> Line2D:
    y, yerr = [100 * one.value for one in accuracies], 100 * _error_bars(accuracies)
    drawn = axes.errorbar(x, y, yerr, xerr, color=model.colour, marker=model.marker, ls="none")
    drawn.lines[0].set_clip_on(False)
    return drawn.lines[0]


def _error_bars(estimates: list[Estimate]) -> np.ndarray:
    reaches = [(value - low, high - value) for value, (low, high) in estimates]
    return np.array(reaches).reshape(-1, 2).clip(0).T


def plot_accuracy_against_cost(metrics: Mapping[str, ByName], path: Path) -> None:
    """A point for each model and set with exams, with its 95% intervals."""
    points = {
        f"{model} on {name}": Scores.model_validate(scores)
        for model, sets in metrics.items()
        for name, scores in sets.items()
        if "cost" in scores
    }
    with _figure(7, 4.4) as figure:
        rows = [Row(model, points[model.name]) for model in describe_models(points)]
        if marks := _draw_trade_off(axes := figure.subplots(), rows, "cost"):
            axes.legend(marks.values(), marks, frameon=True)
        else:
            axes.text(0.5, 0.5, "No case allowed exams.", ha="center", transform=axes.transAxes)
        figure.savefig(path, dpi=110)


def plot_learning_curves(standings: ByName, split: str, path: Path) -> None:
    """Each contender's mean accuracy, against generated tokens and against time."""
    panels = {
        "curve": ("Generated tokens, thousands", 1e-3),
        "curve_by_seconds": ("Minutes of search and updates", 1 / 60),
    }
    ranked = best_first(standings)
    columns = max(min(100 // (8 + max(map(len, ranked))), 5), 1)
    with _figure(10, 4.2 + 0.25 * len(ranked) / columns) as figure:
        both = figure.subplots(1, 2, sharey=True)
        for axes, (curve, (label, scale)) in zip(both, panels.items(), strict=True):
            for name, marker in zip(ranked, cycle(MARKERS)):
                spent, accuracy = np.array(standings[name][curve]).T
                axes.plot(scale * spent, 100 * accuracy, marker=marker, markersize=4)
            axes.set(xlabel=label, xlim=0)
        both[0].set_ylabel(f"{'Test' if split == 'test' else 'Validation'} accuracy, %")
        figure.legend(both[0].lines, ranked, loc="outside lower center", ncols=columns)
        figure.savefig(path, dpi=100)
