"""The metrics of a doctor on a set of cases. Each figure has its interval beside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from diagtree.env.consultation import Ending
from diagtree.eval.intervals import mean, of_means, paired_difference, share
from diagtree.eval.transcripts import Outcome, Transcript

Scores = dict[str, Any]
_NOT_MADE_UP = ("record", "unavailable")


def score(outcomes: Sequence[Outcome], attempted: int) -> Scores:
    """Cases lost to an outage are counted in `failed`, and in nothing else."""
    whole = [outcome[0] for outcome in outcomes]
    scores = {
        "cases": len(whole),
        **share("accuracy", [one.correct for one in whole]),
        **mean("turns", [one.turns for one in whole]),
        **share("unparsed", [one.ended != Ending.ANSWERED for one in whole]),
        **share("leak_rate", [bool(one.leaked) for one in whole]),
        "failed": attempted - len(whole),
        "over_long": sum(one.ended == Ending.TOKEN_LIMIT for each in outcomes for one in each),
    }
    if ordering := [one for one in whole if one.exams is not None]:
        scores |= _exam_matches(ordering) | _exam_use(ordering) | _single_turns(outcomes)
        scores |= mean("rubric_score", [s for t in ordering if (s := t.rubric_score) is not None])
        scores["reference_convention"] = {
            **share("accuracy", [one.correct for one in whole if one.ended == Ending.ANSWERED]),
            **_exam_matches([one for one in ordering if one.exams]),
        }
    return scores


def _ratio(numerator: Any, denominator: Any) -> Any:
    return numerator / np.where(denominator == 0, 1, denominator)


def _exam_matches(transcripts: Sequence[Transcript]) -> Scores:
    precision = [one.exam_precision or 0.0 for one in transcripts]
    recall = [one.exam_recall or 0.0 for one in transcripts]
    return {
        **mean("exam_precision", precision),
        **mean("exam_recall", recall),
        **of_means("exam_f1", lambda p, r: _ratio(2 * p * r, p + r), precision, recall),
    }


def _exam_use(transcripts: Sequence[Transcript]) -> Scores:
    reports = [one.exams or [] for one in transcripts]
    made_up = [report for each in reports for report in each if report.source not in _NOT_MADE_UP]
    return {
        **mean("cost", [sum(report.price for report in each) for each in reports]),
        **share("unsafe", [any(report.unsafe for report in each) for each in reports]),
        "generated_results": len(made_up),
        **share("generated_leak_rate", [report.leaked for report in made_up]),
    }


def _single_turns(outcomes: Sequence[Outcome]) -> Scores:
    """The hit ratio pools all orders. Its interval resamples cases, as a case's are alike."""
    hits = [[one.correct for one in outcome if one.duty == "order"] for outcome in outcomes]
    hits = list(filter(None, hits))
    diagnoses = [one.correct for outcome in outcomes for one in outcome if one.duty == "answer"]
    return {
        **of_means("hit_ratio", _ratio, list(map(sum, hits)), list(map(len, hits))),
        **share("single_turn_accuracy", diagnoses),
    }


def gain(outcomes: Sequence[Outcome], baseline: Sequence[Outcome]) -> Scores:
    """The gain in accuracy over the baseline, on the cases that both finished."""
    before = {whole.case: whole.correct for whole, *_ in baseline}
    pairs = [(whole.correct, before[whole.case]) for whole, *_ in outcomes if whole.case in before]
    if not pairs:
        return {}
    difference, interval = paired_difference(pairs)
    return {"gain_over_sft": difference, "gain_over_sft_ci": interval}
