"""The page's plots. Each is a small SVG image, so that they reflow on a narrow screen."""

import io
import textwrap
import warnings
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from diagtree.eval.intervals import wilson_interval
from diagtree.report.page.calibration import Calibration, Period
from diagtree.report.page.records import Curves, Estimate
from diagtree.report.page.results import Line, Model, SetResults

_BLUE, _PALE, _ORANGE, _GREY = "#1763b5", "#93b8e0", "#c9700c", "#5b6676"
_FONTS = "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif"
_STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser sets the text, so any script has its glyphs
    "svg.hashsalt": "diagtree",  # or the ids would be random
    "font.family": "DejaVu Sans",
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c3cad4",
    "axes.labelcolor": _GREY,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.4,
    "lines.markersize": 6,
    "lines.linewidth": 1.3,
}
# A column of rounds.csv: its title, and what it means.
_CURVES = {
    "accuracy": ("Accuracy, %", "Training samples its replies; validation takes the likeliest."),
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


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    source: str


def learning_charts(curves: Curves) -> list[Chart]:
    """A figure that does not apply to the run is 0 throughout, and is left out."""
    return [
        _chart(title, caption, partial(_draw_curve, curves, name), height=2.6, width=3.4)
        for name, (title, caption) in _CURVES.items()
        if any(values := curves.rounds.get(name, []) + curves.validation.get(f"valid_{name}", []))
        or (values and name in ("accuracy", "reward"))
    ]


def effort_charts(results: SetResults) -> list[Chart]:
    charts = []
    for name, (label, caption) in _EFFORTS.items():
        lines = [line for line in results.lines if {name, "accuracy"} <= set(line.scores.figures)]
        if lines:
            draw = partial(_draw_trade_off, lines, name, label)
            charts.append(_chart(f"Accuracy against {name}", caption, draw))
    if results.tested and any(one.protocol == "end_to_end" for one in results.dialogues):
        caption = "The doctor chooses when to stop, so longer ones may be the harder cases."
        draw = partial(_draw_by_length, results)
        charts.append(_chart("Accuracy by length of consultation", caption, draw))
    return charts


def calibration_charts(calibration: Calibration) -> list[Chart]:
    ends = [
        end
        for period in calibration.periods
        for fit in period.fits
        for one in fit.bins
        for end in (one.predicted, one.found - one.margin, one.found + one.margin)
    ]
    span = min(ends), max(ends)
    return [
        _chart(period.name, f"{period.states:,} states.", partial(_draw_fits, period, span))
        for period in calibration.periods
    ]


def _chart(
    title: str, caption: str, draw: Callable[[Axes], None], width: float = 4.4, height: float = 3.6
) -> Chart:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, file = Figure(figsize=(width, height), layout="constrained"), io.StringIO()
        draw(figure.subplots())
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    image = file.getvalue()
    image = image[image.index("<svg") :].replace("'DejaVu Sans'", _FONTS)
    return Chart(title, caption, f"data:image/svg+xml;base64,{b64encode(image.encode()).decode()}")


def _legend(axes: Axes, marks: Sequence[Any], names: Sequence[str]) -> None:
    """A name may be a long path, and may hold characters that XML forbids."""
    plain = ["".join(filter(str.isprintable, name)) for name in names]
    labels = [textwrap.fill(name if len(name) < 64 else f"…{name[-60:]}", 32) for name in plain]
    columns = 3 if max(map(len, labels)) < 17 else 1
    axes.figure.legend(marks, labels, loc="outside upper left", ncols=columns)


def _draw_curve(curves: Curves, name: str, axes: Axes) -> None:
    scale = 100 if _CURVES[name][0].endswith("%") else 1
    marks = {}
    if trained := curves.rounds.get(name):
        points = curves.rounds["round"], scale * np.array(trained)
        colour = _PALE if f"valid_{name}" in curves.validation else _BLUE
        line = ".-" if len(trained) < 10 else "-"
        (marks["training"],) = axes.plot(*points, line, color=colour)
    if validated := curves.validation.get(f"valid_{name}"):
        points = curves.validation["round"], scale * np.array(validated)
        (marks["validation"],) = axes.plot(*points, "o-", color=_BLUE, ms=4)
    if curves.summary:
        marks["kept"] = axes.axvline(curves.summary.chosen_round, color=_ORANGE, lw=1, ls="--")
    if name not in ("accuracy", "reward"):
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.set(xlabel="Round", xlim=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(axes, list(marks.values()), list(marks))


def _reach(estimate: Estimate, scale: float = 1) -> list[list[float]]:
    low, high = estimate.bounds
    return [[scale * max(estimate.value - low, 0)], [scale * max(high - estimate.value, 0)]]


def _points(axes: Axes, model: Model, *places_and_bars: Any) -> Line2D:
    drawn = axes.errorbar(*places_and_bars, color=model.colour, marker=model.marker, ls="none")
    drawn.lines[0].set_clip_on(False)
    axes.set(ylabel="Accuracy, %", ylim=(0, 100))
    return drawn.lines[0]


def _draw_trade_off(lines: Sequence[Line], name: str, label: str, axes: Axes) -> None:
    marks = []
    for line in lines:
        effort, accuracy = line.scores.figures[name], line.scores.figures["accuracy"]
        bars = _reach(accuracy, 100), _reach(effort)
        marks.append(_points(axes, line.model, effort.value, 100 * accuracy.value, *bars))
    axes.set(xlabel=label, xlim=(0, 1.1 * max(axes.get_xlim()[1], 1)))
    _legend(axes, marks, [line.model.name for line in lines])


def _draw_by_length(results: SetResults, axes: Axes) -> None:
    models, marks = [line.model for line in results.tested], []
    for place, model in enumerate(models):
        by_turns: dict[int, list[bool]] = {}
        for one in results.dialogues:
            if one.model == model.name and one.protocol == "end_to_end":
                by_turns.setdefault(one.turns, []).append(one.correct)
        turns, flags = np.array(list(by_turns)), list(by_turns.values())
        right = np.array([sum(each) / len(each) for each in flags])
        bounds = np.array([wilson_interval(sum(each), len(each)) for each in flags]).reshape(-1, 2)
        beside = turns + 0.14 * (place - (len(models) - 1) / 2)
        marks.append(_points(axes, model, beside, 100 * right, 100 * abs(bounds.T - right)))
    axes.set(xlabel="Turns taken", xlim=(0.5, axes.get_xlim()[1] + 0.4))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(axes, marks, [model.name for model in models])


def _draw_fits(period: Period, span: tuple[float, float], axes: Axes) -> None:
    marks = {}
    for fit, colour, marker in zip(period.fits, (_BLUE, _ORANGE), "os", strict=False):
        points = np.array([(one.predicted, one.found, one.margin) for one in fit.bins]).T
        drawn = axes.errorbar(*points, color=colour, marker=marker, elinewidth=0.8, ms=4)
        marks[fit.predictor] = drawn.lines[0]
    (marks["calibrated"],) = axes.plot(span, span, color=_GREY, lw=1, ls="--", zorder=1)
    axes.set(xlabel="Predicted", ylabel="Mean return found")
    _legend(axes, list(marks.values()), list(marks))
