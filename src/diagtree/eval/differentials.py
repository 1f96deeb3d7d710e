"""Judging a differential, and the metrics of many."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from diagtree.env.consultation import Consultation
from diagtree.env.differential import TOP, Candidate
from diagtree.env.doctors import Doctor
from diagtree.env.judges import Judge
from diagtree.env.ranking import place_of, score_ranking
from diagtree.eval.intervals import mean, of_means, rate, ratio
from diagtree.eval.transcripts import Ranking, Transcript, by_case, means
from diagtree.utils.concurrency import gather_all
from diagtree.utils.seeds import derive_seed

BINS = 10
_REFERRED = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.75)


def in_words(end: Consultation) -> list[Candidate]:
    return [
        Candidate(end.case.options.get(name, name), chance) for name, chance in end.differential
    ]


async def judge_ranking(end: Consultation, judge: Judge) -> Ranking:
    case, score = end.case, await score_ranking(end, judge)
    ranking = Ranking(listed=in_words(end), place=score.place, brier=score.brier)
    if case.severe_conditions:
        ranking.severe = case.is_severe(case.truth)
    if rivals := case.true_differential:
        places = await gather_all(place_of(name, end, judge) for name in rivals)
        found = [place for place in places if place is not None]
        ranking.recall = len(found) / len(rivals)
        ranking.precision = len(set(found)) / max(len(end.differential), 1)
        if case.severe_conditions:
            severe = [at for name, at in zip(rivals, places, strict=True) if case.is_severe(name)]
            ranking.severe_rivals = len(severe)
            ranking.severe_rivals_missed = sum(at is None or at >= TOP for at in severe)
    return ranking


async def differential_now(state: Consultation, doctor: Doctor, seed: int) -> list[Candidate]:
    """What the doctor would answer, were it stopped here. The consultation never hears of it."""
    reply = await doctor.forced_reply(state, "answer", derive_seed(seed, "now", len(state.turns)))
    return [] if reply.cut_short else in_words(state.conclude(reply.text))


def ranking_scores(transcripts: Sequence[Transcript]) -> dict[str, Any]:
    """Of those that were asked for a differential. One with no answer has listed nothing."""
    ranked = [one for one in transcripts if one.differential]
    if not ranked:
        return {}

    def each(name: str) -> list[float]:
        return means(ranked, lambda one: getattr(one.differential, name))

    severe = [one for one in ranked if one.differential and one.differential.severe]
    scores = rate("top3_accuracy", means(ranked, _is_in_top)) | mean("brier", each("brier"))
    scores |= _calibration(ranked) | {"referral": _referral(ranked)}
    if each("recall"):
        scores |= mean("differential_recall", each("recall"))
        scores |= mean("differential_precision", each("precision"))
    if each("severe"):
        scores |= rate("severe_missed", means(severe, lambda one: not _is_in_top(one)))
        scores["severe_cases"] = len({one.case for one in severe})
    if any(rivals := each("severe_rivals")):
        scores |= of_means("severe_rivals_missed", ratio, each("severe_rivals_missed"), rivals)
    return scores


def _is_in_top(one: Transcript) -> bool:
    return one.differential is not None and one.differential.place in range(TOP)


class _Claim(NamedTuple):
    confidence: float
    correct: bool


def _claim(one: Transcript) -> _Claim | None:
    listed = one.differential.listed if one.differential else []
    return _Claim(listed[0].probability, one.correct) if listed else None


def _calibration(ranked: Sequence[Transcript]) -> dict[str, Any]:
    """Of the first condition's probability, in bins of equal width, over the answers given."""
    cases = by_case(ranked, _claim).values()
    bins, gaps = defaultdict(list), np.zeros((BINS, len(cases)))
    for column, claims in enumerate(cases):
        for claim in claims:
            bins[place := min(int(claim.confidence * BINS + 1e-9), BINS - 1)].append(claim)
            gaps[place, column] += (claim.correct - claim.confidence) / len(claims)
    reliability = [
        {"confidence": confidence, "accuracy": accuracy, "answers": len(claims)}
        for _, claims in sorted(bins.items())
        for confidence, accuracy in [np.mean(claims, axis=0).tolist()]
    ]
    error = of_means("calibration_error", lambda *gap: sum(map(abs, gap)), *gaps)
    return error | {"reliability": reliability}


def _referral(ranked: Sequence[Transcript]) -> list[dict[str, float]]:
    """The accuracy on the cases that are kept, if the least sure are referred on. Where the line
    falls among equally sure ones, they count by their mean."""
    confidence, correct = np.array([_claim(one) or (-1, False) for one in ranked]).T
    _, level, sizes = np.unique(-confidence, return_inverse=True, return_counts=True)
    kept, right = (np.append(0, part.cumsum()) for part in (sizes, np.bincount(level, correct)))
    counts = ((share, (1 - share) * len(ranked)) for share in _REFERRED)
    return [{"referred": s, "accuracy": float(np.interp(n, kept, right) / n)} for s, n in counts]
