"""Each contender's figures over its seeds, and its paired differences from the others."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from diagtree.eval.intervals import over_seeds, paired_difference, share
from diagtree.ops.comparison.trial import Finished, Score

Standings = dict[str, dict[str, Any]]


def standings(runs: Mapping[str, Sequence[Finished]]) -> Standings:
    """Every contender has the same seeds, in the same order."""
    trained = {name: [run.trained for run in own] for name, own in runs.items()}
    return {
        name: {
            **_accuracy("accuracy", trained[name]),
            "seeds": [score.accuracy for score in trained[name]],
            "turns": fmean(score.turns for score in trained[name]),
            "seconds": fmean(run.curve[-1].seconds for run in own),
            **_without_repeats(own),
            **_curves(own),
            "gain_over_sft": _difference(trained[name], [run.sft for run in own]),
            "gain_over": {
                other: _difference(trained[name], trained[other]) for other in runs if other != name
            },
        }
        for name, own in runs.items()
    }


def _finished_by_all(scores: Sequence[Score]) -> list[str]:
    return [case for case in scores[0].correct if all(case in one.correct for one in scores)]


def _accuracy(name: str, scores: Sequence[Score], left_out: Sequence[str] = ()) -> dict[str, Any]:
    cases = sorted(set(_finished_by_all(scores)).difference(left_out))
    if not cases:
        return {}
    table = [[score.correct[case] for case in cases] for score in scores]
    if len(table) == 1:
        return share(name, table[0])
    mean, (low, high) = over_seeds(table)
    return {name: mean, f"{name}_ci": (max(low, 0.0), min(high, 1.0))}


def _difference(first: Sequence[Score], second: Sequence[Score]) -> dict[str, Any]:
    cases = _finished_by_all([*first, *second])
    pairs = [
        [(one.correct[case], other.correct[case]) for case in cases]
        for one, other in zip(first, second, strict=True)
    ]
    if len(pairs) == 1:
        mean, (low, high) = paired_difference(pairs[0])
    else:
        mean, (low, high) = over_seeds([[one - other for one, other in row] for row in pairs])
    return {"difference": mean, "difference_ci": (max(low, -1.0), min(high, 1.0))}


def _without_repeats(runs: Sequence[Finished]) -> dict[str, Any]:
    if not (repeats := runs[0].repeats):
        return {}
    return _accuracy("accuracy_without_repeats", [run.trained for run in runs], repeats)


def _curves(runs: Sequence[Finished]) -> dict[str, list[tuple[float, float]]]:
    """Means over the seeds. A round that passed several marks gives one point."""
    marks = list(zip(*(run.curve for run in runs), strict=True))
    accuracies = [fmean(point.accuracy for point in mark) for mark in marks]
    tokens = [round(fmean(point.tokens for point in mark)) for mark in marks]
    seconds = [fmean(point.seconds for point in mark) for mark in marks]
    return {
        "curve": list(dict(zip(tokens, accuracies, strict=True)).items()),
        "curve_by_seconds": list(dict(zip(seconds, accuracies, strict=True)).items()),
    }
