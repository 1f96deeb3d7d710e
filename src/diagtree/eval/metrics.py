"""The metrics of a doctor on a set of cases. Each figure has its interval beside it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from statistics import fmean
from typing import Any

from diagtree.env.consultation import Ending
from diagtree.eval.differentials import ranking_scores
from diagtree.eval.intervals import mean, of_means, paired_difference, rate, ratio, share
from diagtree.eval.transcripts import Care, Outcome, Transcript, by_case, means

Scores = dict[str, Any]
Metrics = dict[str, dict[str, Scores]]
_NOT_MADE_UP = ("record", "unavailable")
_OVER_LONG = (Ending.TOKEN_LIMIT, Ending.CONTEXT_OVERFLOW)
_NO_REPLY = (Ending.CONTEXT_OVERFLOW, Ending.ONLY_REASONING, Ending.ONLY_TOOL_CALLS)


def score(outcomes: Sequence[Outcome], attempted: int) -> Scores:
    """Cases lost to an outage are counted in `failed`, and in nothing else."""
    whole = [outcome[0] for outcome in outcomes]
    cases = len({one.case for one in whole})
    endings = Counter(str(one.ended) for one in chain(*outcomes))
    scores = {
        "cases": cases,
        **rate("accuracy", means(whole, lambda one: one.correct)),
        **mean("turns", means(whole, lambda one: one.turns)),
        **rate("unparsed", means(whole, lambda one: one.ended != Ending.ANSWERED)),
        **rate("leak_rate", means(whole, lambda one: bool(one.leaked))),
        "failed": attempted - cases,
        "over_long": sum(endings[ending] for ending in _OVER_LONG),
    }
    if single := scores["over_long"] - sum(one.ended in _OVER_LONG for one in whole):
        scores["single_turns_over_long"] = single
    if no_reply := {ending.value: endings[ending] for ending in _NO_REPLY if endings[ending]}:
        scores["no_reply"] = no_reply
    if failed := sum(one.single_turns_failed or 0 for one in whole):
        scores["single_turns_failed"] = failed
    ordering = [one for one in whole if one.exams is not None]
    if ordering or any(one.rubric_score is not None for one in whole):
        scores |= mean("rubric_score", means(whole, lambda one: one.rubric_score))
    if unjudged := {(one.case, text) for one in whole for text in one.unjudged or []}:
        scores["rubrics_unjudged"] = len(unjudged)
    if ordering:
        scores |= _exam_matches(ordering) | _exam_use(ordering) | _single_turns(outcomes)
        answered = [one for one in whole if one.ended == Ending.ANSWERED]
        scores["reference_convention"] = {
            **rate("accuracy", means(answered, lambda one: one.correct)),
            **_exam_matches([one for one in ordering if one.exams]),
        }
    return scores | ranking_scores(whole) | _care(whole)


def _care(transcripts: Sequence[Transcript]) -> Scores:
    """Of the cases in which the doctor could treat."""

    def each(value: Callable[[Care], float | None]) -> list[float]:
        return means(transcripts, lambda one: value(one.treatment) if one.treatment else None)

    if not (good := each(lambda care: care.good_outcome)):
        return {}
    errors = each(lambda care: sum(care.prognosis_errors))
    prognoses = each(lambda care: len(care.prognosis_errors))
    return {
        **rate("good_outcome", good),
        **rate("contraindicated", each(lambda care: any(g.contraindicated for g in care.given))),
        **mean("treatments", each(lambda care: len(care.given))),
        **mean("treatment_cost", each(lambda care: sum(one.price for one in care.given))),
        **(of_means("prognosis_brier", ratio, errors, prognoses) if any(prognoses) else {}),
    }


def _exam_matches(transcripts: Sequence[Transcript]) -> Scores:
    precision = means(transcripts, lambda one: one.exam_precision or 0.0)
    recall = means(transcripts, lambda one: one.exam_recall or 0.0)
    return {
        **mean("exam_precision", precision),
        **mean("exam_recall", recall),
        **of_means("exam_f1", lambda p, r: ratio(2 * p * r, p + r), precision, recall),
    }


def _exam_use(transcripts: Sequence[Transcript]) -> Scores:
    reports = [report for one in transcripts for report in one.exams or []]
    made_up = [report for report in reports if report.source not in _NOT_MADE_UP]
    return {
        **mean("cost", means(transcripts, lambda one: sum(e.price for e in one.exams or []))),
        **rate("unsafe", means(transcripts, lambda one: any(e.unsafe for e in one.exams or []))),
        "generated_results": len(made_up),
        **share("generated_leak_rate", [report.leaked for report in made_up]),
    }


def _single_turns(outcomes: Sequence[Outcome]) -> Scores:
    """The hit ratio pools all orders. Its interval resamples cases, as a case's are alike."""
    turns = list(chain(*outcomes))
    hits = by_case(turns, lambda one: one.correct if one.duty == "order" else None).values()
    diagnoses = means(turns, lambda one: one.correct if one.duty == "answer" else None)
    return {
        **of_means("hit_ratio", ratio, list(map(sum, hits)), list(map(len, hits))),
        **rate("single_turn_accuracy", diagnoses),
    }


def difference(first: Mapping[str, Sequence[bool]], second: Mapping[str, Sequence[bool]]) -> Scores:
    """In accuracy, on the cases that both finished. Each gives whether each sample was right."""
    pairs = [(fmean(own), fmean(second[case])) for case, own in first.items() if case in second]
    if pairs and set(chain(*pairs)) <= {0, 1}:
        value, interval = paired_difference([(bool(one), bool(other)) for one, other in pairs])
        return {"difference": value, "difference_ci": interval, "cases": len(pairs)}
    return {**mean("difference", [one - other for one, other in pairs]), "cases": len(pairs)}


def gain(outcomes: Sequence[Outcome], baseline: Sequence[Outcome]) -> Scores:
    def right(of: Sequence[Outcome]) -> dict[str, list[bool]]:
        return by_case((whole for whole, *_ in of), lambda one: one.correct)

    if not (found := difference(right(outcomes), right(baseline)))["cases"]:
        return {}
    return {"gain_over_sft": found["difference"], "gain_over_sft_ci": found["difference_ci"]}
