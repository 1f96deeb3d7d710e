"""The tables of results that end a run."""

from collections.abc import Callable, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

Scores = Mapping[str, Any]

_DIAGBENCH = {
    "hit_ratio": "single turn: hit ratio %",
    "single_turn_accuracy": "single turn: accuracy %",
    "turns": "turns",
    "exam_precision": "exam precision %",
    "exam_recall": "exam recall %",
    "exam_f1": "exam F1 %",
    "accuracy": "accuracy %",
    "rubric_score": "rubric score %",
    "cost": "cost",
    "unsafe": "unsafe exam %",
}
_FIDELITY = {
    "step_similarity": "step similarity, of 5",
    "chain_consistency": "chain consistency %",
    "wasserstein": "Wasserstein",
    "wasserstein_given_diagnosis": "Wasserstein, by diagnosis",
    "normalised_variance": "normalised variance",
    "text_diversity": "text diversity",
    "frechet_distance": "Fréchet distance",
    "leak_rate": "names the diagnosis %",
}


def _figure(scores: Scores, name: str, heading: str, digits: int = 1) -> str:
    if scores.get(name) is None:
        return "-"
    scale = 100 if heading.endswith("%") else 1
    value, *bounds = (
        f"{scale * number:.{digits}f}" for number in (scores[name], *(scores[f"{name}_ci"] or ()))
    )
    return f"{value} ({' to '.join(bounds)})" if bounds else value


def _table(title: str, first: str, *headings: str) -> Table:
    columns = (Column(Text(heading), justify="right", overflow="fold") for heading in headings)
    return Table(Column(first, overflow="fold"), *columns, title=Text(title), box=box.SIMPLE_HEAD)


def _by_metric(
    title: str, lines: Mapping[str, Scores], metrics: Mapping[str, str], digits: int
) -> Table:
    table = _table(title, "", *lines)
    for name, heading in metrics.items():
        table.add_row(heading, *(_figure(one, name, heading, digits) for one in lines.values()))
    return table


def print_fidelity(metrics: Scores) -> None:
    if lines := {name: metrics[name] for name in ("world_model", "baseline") if name in metrics}:
        title = f"World model: {lines['world_model']['cases']} held-out records"
        Console().print(_by_metric(title, lines, _FIDELITY, digits=2))


def print_results(metrics: Mapping[str, Mapping[str, Scores]]) -> None:
    """Brackets hold 95% intervals."""
    console = Console(highlight=False, markup=False)
    for name, first in next(iter(metrics.values())).items():
        lines = {model: sets[name] for model, sets in metrics.items() if name in sets}
        title = f"{name}: {first['cases'] + first['failed']} cases, with 95% intervals"
        table = _table(title, "model", "accuracy %", "turns", "unparsed %", "failed")
        for model, scores in lines.items():
            table.add_row(
                Text(model),
                _figure(scores, "accuracy", "%"),
                f"{scores['turns']:.1f}",
                f"{100 * scores['unparsed']:.1f}",
                str(scores["failed"]),
            )
        console.print(table)
        if "cost" in first:
            models = {m: scores for m, scores in lines.items() if "cost" in scores and m != "bayes"}
            console.print(_by_metric(f"DiagBench protocols on {name}", models, _DIAGBENCH, 1))
        console.print(f"  judge: {first['judge']}; lab: {first['lab']}")
        if "gain_over_sft" in (trained := lines.get("trained", {})):
            console.print(
                f"  trained - sft: {_figure(trained, 'gain_over_sft', '%')} points, paired"
            )


def _standings_rows(standings: Mapping[str, Scores]) -> list[list[str]]:
    """The headings, then the contenders from the best down."""
    best, *_ = ranked = sorted(standings, key=lambda name: -standings[name]["accuracy"])
    columns: dict[str, Callable[[Scores], str]] = {
        "accuracy %": lambda one: _figure(one, "accuracy", "%"),
        "without repeats": lambda one: _figure(one, "accuracy_without_repeats", "%"),
        "over SFT": lambda one: _figure(one["gain_over_sft"], "difference", "%"),
        "over the best": lambda one: _figure(one["gain_over"].get(best, {}), "difference", "%"),
        "turns": lambda one: f"{one['turns']:.1f}",
        "seconds": lambda one: f"{one['seconds']:.0f}",
    }
    if "accuracy_without_repeats" not in standings[best]:
        del columns["without repeats"]
    rows = [[name, *(cell(standings[name]) for cell in columns.values())] for name in ranked]
    return [["algorithm", *columns], *rows]


def print_standings(standings: Mapping[str, Scores], split: str) -> None:
    headings, *rows = _standings_rows(standings)
    seeds = len(next(iter(standings.values()))["seeds"])
    cases = "Test" if split == "test" else "Validation"
    table = _table(f"{cases} cases, seeds: {seeds}; 95% intervals, differences paired", *headings)
    for row in rows:
        table.add_row(*map(Text, row))
    Console(highlight=False).print(table)


def standings_as_markdown(standings: Mapping[str, Scores]) -> str:
    headings, *rows = _standings_rows(standings)
    named = [[f"`{name}`", *figures] for name, *figures in rows]
    lines = [headings, ["---"] * len(headings), *named]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
