"""Results as text, for the terminal and in Markdown.

A run with nothing to do prints these, so this module must stay quick to import.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from diagtree.utils.files import read_json
from diagtree.utils.settings import flatten
from diagtree.utils.terminal import printable

Scores = Mapping[str, Any]
ByName = Mapping[str, Scores]
SPENDING = {
    "prompt_tokens": ("tokens read", ",.0f"),
    "completion_tokens": ("tokens written", ",.0f"),
    "seconds": ("seconds", ",.1f"),
    "money": ("money", ",.4f"),
}
ENDINGS = {
    "token_limit": "ran out of tokens: see consult.reply_tokens",
    "context_overflow": "overflowed the server's context, in which the reply needs room too",
    "only_reasoning": "ended on a reply with reasoning and no text: see evaluate.endpoint.thinking",
    "only_tool_calls": "ended on a reply with tool calls and no text: see evaluate.tools",
}
_LISTED_CASES = 10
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
_DIFFERENTIAL = {
    "accuracy": "top-1 %",
    "top3_accuracy": "top-3 %",
    "brier": "Brier score",
    "calibration_error": "calibration error",
    "differential_recall": "recall of the true differential %",
    "differential_precision": "precision %",
    "severe_missed": "severe condition missed %",
    "severe_rivals_missed": "severe rivals missed %",
}
_TREATMENT = {
    "good_outcome": "good outcome %",
    "contraindicated": "contraindicated %",
    "treatments": "treatments",
    "treatment_cost": "cost of treatment",
    "prognosis_brier": "prognosis: Brier score",
}
_OUTCOMES = {
    "outcome_accuracy": "right effect %",
    "outcome_recall_helps": "where it helps %",
    "outcome_recall_none": "where it does nothing %",
    "outcome_recall_harms": "where it harms %",
    "later_similarity": "later results' similarity, of 5",
}
_SMALL = ("brier", "calibration_error", "prognosis_brier")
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


def _by_metric(title: str, lines: ByName, metrics: Mapping[str, str], digits: int) -> Table:
    table = _table(title, "", *lines)
    for name, heading in metrics.items():
        shown = 3 if name in _SMALL else digits
        if any(name in one for one in lines.values()):
            table.add_row(heading, *(_figure(one, name, heading, shown) for one in lines.values()))
    return table


def print_fidelity(metrics: Scores) -> None:
    if lines := {name: metrics[name] for name in ("world_model", "baseline") if name in metrics}:
        title = f"World model: {lines['world_model']['cases']} held-out records"
        Console().print(_by_metric(title, lines, _FIDELITY | _OUTCOMES, digits=2))


def wide_console() -> Console:
    """In a file or a pipe, no table is folded."""
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 200
    return console


def print_results(metrics: Mapping[str, ByName]) -> None:
    """Brackets hold 95% intervals."""
    console = wide_console()
    for name, first in next(iter(metrics.values())).items():
        lines = {model: sets[name] for model, sets in metrics.items() if name in sets}
        samples = f", {first['samples']} samples of each" if "samples" in first else ""
        title = f"{name}: {first['cases'] + first['failed']} cases{samples}, with 95% intervals"
        columns = _result_columns(lines)
        table = _table(printable(title), "model", *columns)
        for model, scores in lines.items():
            table.add_row(Text(printable(model)), *(cell(scores) for cell in columns.values()))
        console.print(table)
        if "cost" in first:
            models = {m: scores for m, scores in lines.items() if "cost" in scores and m != "bayes"}
            console.print(_by_metric(f"DiagBench protocols on {name}", models, _DIAGBENCH, 1))
        for topic, mark, shown in [
            ("The differential", "brier", _DIFFERENTIAL),
            ("Treatment", "good_outcome", _TREATMENT),
        ]:
            if models := {printable(m): scores for m, scores in lines.items() if mark in scores}:
                console.print(_by_metric(printable(f"{topic} on {name}"), models, shown, 1))
        others = [f"{role}: {first[role]}" for role in ("patient", "judge", "lab") if role in first]
        console.print(f"  {'; '.join(others)}")
        if aside := first.get("set_aside"):
            console.print(f"  irregular records, set aside: {aside}; see set_aside.jsonl")
        if warning := first.get("judge_warning"):
            console.print(f"  warning: {warning}", soft_wrap=True)
        if unjudged := first.get("rubrics_unjudged"):
            console.print(f"  unjudged rubrics, left out of the score: {unjudged}; see judge=llm")
        if "gain_over_sft" in (trained := lines.get("trained", {})):
            gain = _figure(trained, "gain_over_sft", "%")
            console.print(f"  trained - sft: {gain} points, paired")
        for model, scores in lines.items():
            for caveat in caveats(scores):
                console.print(printable(f"  {model}: {caveat}"), soft_wrap=True)


def _result_columns(lines: ByName) -> dict[str, Callable[[Scores], str]]:
    first = next(iter(lines))
    columns: dict[str, Callable[[Scores], str]] = {
        "accuracy %": lambda one: _figure(one, "accuracy", "%")
    }
    if "gain_over" in lines[first]:
        columns["over the first, paired"] = partial(_paired, first)
    if any("rubric_score" in one and "cost" not in one for one in lines.values()):
        columns["rubric score %"] = lambda one: _figure(one, "rubric_score", "%")
    columns |= {
        "turns": lambda one: f"{one['turns']:.1f}",
        "unparsed %": lambda one: f"{100 * one['unparsed']:.1f}",
        "failed": lambda one: str(one["failed"]),
    }
    for name, (heading, form) in SPENDING.items():
        if any(name in scores for scores in lines.values()):
            columns[heading] = partial(_amount, name, form)
    return columns


def _amount(name: str, form: str, scores: Scores) -> str:
    return format(scores[name], form) if name in scores else "-"


def _paired(over: str, scores: Scores) -> str:
    gain = _gain(scores, over)
    figure, total = _figure(gain, "difference", "%"), scores["cases"] + scores["failed"]
    if gain and gain["cases"] < total:
        return f"{figure} on {gain['cases']} of {total} cases"
    return figure


def _gain(scores: Scores, over: str) -> Scores:
    found: Scores = scores.get("gain_over", {}).get(over, {})
    return found


def caveats(scores: Scores) -> Iterator[str]:
    """What a reader of this line's figures must know."""
    if failed := scores.get("failed_cases"):
        listed = ", ".join(failed[:_LISTED_CASES]) + (", ..." if failed[_LISTED_CASES:] else "")
        yield (
            f"an outage or a refusal kept {len(failed)} of {scores['cases'] + len(failed)} cases "
            f"out of every figure: {listed}"
        )
    if turns := scores.get("single_turns_failed"):
        yield (
            f"an outage or a refusal kept {turns} single turn{'s' * (turns > 1)} out of the "
            "single-turn figures"
        )
    no_reply = scores.get("no_reply", {})
    cut = scores["over_long"] - no_reply.get("context_overflow", 0)
    for ending, times in {"token_limit": cut, **no_reply}.items():
        if times:
            yield f"{times} dialogue{'s' * (times > 1)}, counted as wrong, {ENDINGS[ending]}"
    if "seconds" in scores and "prompt_tokens" not in scores:
        yield "its server did not count tokens, so neither they nor their price is given"


def results_as_rows(metrics: Mapping[str, ByName]) -> list[dict[str, Any]]:
    """For a spreadsheet. The gain is over the first model."""
    first, rows = next(iter(metrics)), []
    found = {key for sets in metrics.values() for scores in sets.values() for key in scores}
    optional = [key for key in _DIFFERENTIAL | _TREATMENT if key in found - {"accuracy"}]
    for model, sets in metrics.items():
        for name, scores in sets.items():
            gain, row = _gain(scores, first), {"model": model, "set": name}
            row |= {key: scores[key] for key in ("cases", "failed", "accuracy")}
            row["accuracy_low"], row["accuracy_high"] = scores["accuracy_ci"] or ("", "")
            row["gain"] = gain.get("difference", "")
            row["gain_low"], row["gain_high"] = gain.get("difference_ci") or ("", "")
            row |= {key: scores.get(key, "") for key in ("turns", *SPENDING)}
            row |= {"gain_cases": gain.get("cases", ""), "set_aside": scores.get("set_aside", 0)}
            rows.append(row | {key: scores.get(key, "") for key in optional})
    return rows


def results_as_markdown(metrics: Mapping[str, ByName]) -> str:
    """The few figures that head a run's page in MLflow."""
    lines = ["Test accuracy, with 95% intervals. The report is the artifact `index.html`.", ""]
    for model in ("sft", "trained"):
        for name, scores in metrics[model].items():
            plain, (low, high) = re.sub(r"[^\w.-]", "_", name), scores["accuracy_ci"]
            figure = f"**{scores['accuracy']:.1%}** ({low:.1%} to {high:.1%})"
            lines.append(f"- {model} on `{plain}`: {figure}")
            if "good_outcome" in scores:
                lines[-1] += f", with a good outcome in {scores['good_outcome']:.1%}"
    return "\n".join(lines)


def compare_with_reference(reference: Path, results: Mapping[str, Any]) -> list[str]:
    """Lines for the user. `results` has each stage's metrics under its name."""
    figures, found = read_json(reference)["figures"], flatten(results)
    outside = [
        f"  {name} is {found.get(name)}, not within {one['tolerance']} of {one['value']}"
        for name, one in figures.items()
        if found.get(name) is None or abs(found[name] - one["value"]) > one["tolerance"]
    ]
    within = len(figures) - len(outside)
    return [f"  {within} of {len(figures)} figures agree with {reference}", *outside]


def best_first(standings: ByName) -> list[str]:
    return sorted(standings, key=lambda name: -standings[name]["accuracy"])


def _standings_rows(standings: ByName) -> list[list[str]]:
    """The headings, then the contenders from the best down."""
    best, *_ = ranked = best_first(standings)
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


def print_standings(standings: ByName, split: str) -> None:
    headings, *rows = _standings_rows(standings)
    seeds = len(next(iter(standings.values()))["seeds"])
    cases = "Test" if split == "test" else "Validation"
    table = _table(f"{cases} cases, seeds: {seeds}; 95% intervals, differences paired", *headings)
    for row in rows:
        table.add_row(*map(Text, row))
    Console(highlight=False).print(table)


def standings_as_markdown(standings: ByName) -> str:
    headings, *rows = _standings_rows(standings)
    named = [[f"`{name}`", *figures] for name, *figures in rows]
    lines = [headings, ["---"] * len(headings), *named]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
