"""Metrics of finished consultations, with 95% intervals."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from scipy.stats import binomtest

from diagtree.consult.consultation import Consultation, Ending
from diagtree.text import fold


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def paired_difference(pairs: Sequence[tuple[bool, bool]]) -> tuple[float, tuple[float, float]]:
    """The first rate less the second, on the same cases, with Newcombe's score interval.

    Unlike the normal approximation, it does not shrink to a point when the two always agree.
    """
    both, only_first, only_second, neither = (
        pairs.count(pair) for pair in [(True, True), (True, False), (False, True), (False, False)]
    )
    count = len(pairs)
    hits = both + only_first, both + only_second
    first, second = hits[0] / count, hits[1] / count
    (first_low, first_high), (second_low, second_high) = (wilson_interval(h, count) for h in hits)
    agreement: float = both * neither - only_first * only_second
    if agreement > 0:
        agreement = max(agreement - count / 2, 0)
    margins = hits[0] * (count - hits[0]) * hits[1] * (count - hits[1])
    correlation = agreement / margins**0.5 if margins else 0.0

    def reach(one: float, other: float) -> float:
        return float(max(one**2 - 2 * correlation * one * other + other**2, 0) ** 0.5)

    difference = first - second
    return difference, (
        difference - reach(first - first_low, second_high - second),
        difference + reach(first_high - first, second - second_low),
    )


def leaks_answer(consultation: Consultation) -> bool:
    """Whether the patient said the right answer's very words."""
    truth = re.compile(rf"(?<!\w){re.escape(fold(consultation.case.truth))}(?!\w)")
    return any(truth.search(fold(turn.observation)) for turn in consultation.turns)


def score(finished: Sequence[Consultation], attempted: int) -> dict[str, Any]:
    """Cases lost to an outage are counted in `failed`, and in nothing else."""
    correct = sum(consultation.correct for consultation in finished)
    return {
        "cases": len(finished),
        "accuracy": correct / len(finished),
        "accuracy_ci": wilson_interval(correct, len(finished)),
        "turns": fmean(len(consultation.turns) for consultation in finished),
        "unparsed": fmean(consultation.ended is not Ending.ANSWERED for consultation in finished),
        "leak_rate": fmean(map(leaks_answer, finished)),
        "failed": attempted - len(finished),
    }


def gain(finished: Sequence[Consultation], baseline: Sequence[Consultation]) -> dict[str, Any]:
    """The gain in accuracy over the baseline, on the cases that both finished."""
    before = {consultation.case.id: consultation.correct for consultation in baseline}
    pairs = [(c.correct, before[c.case.id]) for c in finished if c.case.id in before]
    if not pairs:
        return {}
    difference, interval = paired_difference(pairs)
    return {"gain_over_sft": difference, "gain_over_sft_ci": interval}
