"""How far generated results are spread like real ones: numbers by analyte, reports by exam."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import scipy

from diagtree.data.case import NUMBER_MARKER, Exam
from diagtree.eval.intervals import mean, share
from diagtree.utils.text import fold

Embedder = Callable[[Sequence[str]], np.ndarray]
"""Gives a row of length 1 for each text."""
ByDiagnosis = dict[str, list[float]]
MIN_VALUES = 30
"""Of an analyte, among the real results."""
MIN_GROUP = 5
"""Of an analyte's values under one diagnosis, or of an exam's reports."""
_NUMBER = re.compile(
    rf"(?:([^\n;:]{{1,80}})[:,]\s*)?{NUMBER_MARKER}\s*[<>]?\s*([-+]?(?:\d{{1,3}}(?:,\d{{3}})+|\d{{0,15}})"
    r"\.?\d{0,15})"
)


class Pair(NamedTuple):
    diagnosis: str
    real: Exam
    generated: Exam


def numbers(exam: Exam) -> Iterator[tuple[str, float]]:
    """Each analyte, which is the exam and any label before the marker, with its value."""
    for label, digits in _NUMBER.findall(exam.result):
        if re.search(r"\d", digits):
            yield fold(f"{exam.name}: {label}"), float(digits.replace(",", ""))


def frechet_distance(one: np.ndarray, other: np.ndarray) -> float:
    """Between Gaussians fitted to two sets of rows: the squared form, as in FID.

    The trace of the root of the covariances' product is the sum of the singular values of the
    product of their factors, which holds for singular covariances too.
    """
    a, b = (
        np.asarray(np.linalg.qr((rows - rows.mean(0)) / np.sqrt(len(rows) - 1), mode="r"))
        for rows in (one, other)
    )
    shift = ((one.mean(0) - other.mean(0)) ** 2).sum()
    shared = np.linalg.norm(a @ b.T, "nuc")
    return max(float(shift + (a**2).sum() + (b**2).sum() - 2 * shared), 0.0)


def diversity(rows: np.ndarray) -> float:
    """1 less the mean cosine of two different rows, which have length 1."""
    cosines = (rows.sum(0) ** 2).sum() - (rows**2).sum()
    return float(1 - cosines / (len(rows) * (len(rows) - 1)))


def _pooled(values: ByDiagnosis) -> list[float]:
    return [value for group in values.values() for value in group]


def _normalised_variances(analytes: Iterable[ByDiagnosis]) -> list[float]:
    usable = (values for values in map(_pooled, analytes) if len(values) > 1 and fmean(values))
    return [float(np.var(values, ddof=1)) / fmean(values) ** 2 for values in usable]


def numeric_metrics(pairs: Sequence[Pair]) -> dict[str, Any]:
    """Distances are in standard deviations of all an analyte's real values."""
    found: dict[str, list[ByDiagnosis]] = defaultdict(lambda: [{}, {}])  # real, then generated
    missing = []
    for pair in pairs:
        for side, exam in enumerate([pair.real, pair.generated]):
            for name, value in numbers(exam):
                found[name][side].setdefault(fold(pair.diagnosis), []).append(value)
        missing += [name not in dict(numbers(pair.generated)) for name, _ in numbers(pair.real)]
    analytes = [(r, g) for r, g in found.values() if len(_pooled(r)) >= MIN_VALUES and g]
    distance, overall, given = scipy.stats.wasserstein_distance, [], []
    for real, generated in analytes:
        if not (sd := float(np.std(_pooled(real)))):
            continue
        overall.append(distance(_pooled(real), _pooled(generated)) / sd)
        groups = [
            (distance(values, generated[diagnosis]) / sd, len(values))
            for diagnosis, values in real.items()
            if len(values) >= MIN_GROUP and diagnosis in generated
        ]
        if groups:
            given.append(fmean(*zip(*groups, strict=True)))
    return {
        "analytes": len(overall),
        **share("missing_numbers", missing),
        **mean("wasserstein", overall),
        **mean("wasserstein_given_diagnosis", given),
        **mean("normalised_variance", _normalised_variances(values for _, values in analytes)),
        **mean("real_normalised_variance", _normalised_variances(values for values, _ in analytes)),
    }


def text_metrics(pairs: Sequence[Pair], embed: Embedder) -> dict[str, Any]:
    """Of the exams whose real result has no marked number."""
    by_exam = defaultdict(list)
    for pair in pairs:
        if NUMBER_MARKER not in pair.real.result:
            by_exam[fold(pair.real.name)].append(pair)
    embedded = [
        (embed([p.real.result for p in group]), embed([p.generated.result for p in group]))
        for group in by_exam.values()
        if len(group) >= MIN_GROUP
    ]
    return {
        "text_exams": len(embedded),
        **mean("text_diversity", [diversity(generated) for _, generated in embedded]),
        **mean("real_text_diversity", [diversity(real) for real, _ in embedded]),
        **mean("frechet_distance", [frechet_distance(*sides) for sides in embedded]),
    }
