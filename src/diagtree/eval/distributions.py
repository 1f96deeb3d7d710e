"""How far generated results are spread like real ones: numbers by analyte, reports by exam."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import wasserstein_distance

from diagtree.data.case import NUMBER_MARKER, Exam
from diagtree.eval.intervals import mean, share
from diagtree.utils.text import fold

MIN_VALUES = 30
"""Of an analyte, among the real results."""
MIN_GROUP = 5
"""Of an analyte's values under one diagnosis, or of an exam's reports."""
_NUMBER = re.compile(
    rf"(?:([^\n;:]{{1,80}})[:,]\s*)?{NUMBER_MARKER}\s*[<>]?\s*([-+]?(?:\d{{1,3}}(?:,\d{{3}})+|\d{{0,15}})"
    r"\.?\d{0,15})"
)


@dataclass(frozen=True)
class Pair:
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


class _Analyte:
    def __init__(self) -> None:
        self.real: dict[str, list[float]] = defaultdict(list)
        self.generated: dict[str, list[float]] = defaultdict(list)


def _pooled(by_diagnosis: dict[str, list[float]]) -> list[float]:
    return [value for values in by_diagnosis.values() for value in values]


def _normalised_variances(samples: Iterable[list[float]]) -> list[float]:
    usable = (values for values in samples if len(values) > 1 and fmean(values))
    return [float(np.var(values, ddof=1)) / fmean(values) ** 2 for values in usable]


def numeric_metrics(pairs: Sequence[Pair]) -> dict[str, Any]:
    """Distances are in standard deviations of all an analyte's real values."""
    found: dict[str, _Analyte] = defaultdict(_Analyte)
    missing = []
    for pair in pairs:
        real, generated = list(numbers(pair.real)), list(numbers(pair.generated))
        for name, value in real:
            found[name].real[fold(pair.diagnosis)].append(value)
            missing.append(name not in dict(generated))
        for name, value in generated:
            found[name].generated[fold(pair.diagnosis)].append(value)
    analytes = [a for a in found.values() if len(_pooled(a.real)) >= MIN_VALUES and a.generated]
    overall, given = [], []
    for analyte in analytes:
        if not (sd := float(np.std(_pooled(analyte.real)))):
            continue
        overall.append(wasserstein_distance(_pooled(analyte.real), _pooled(analyte.generated)) / sd)
        groups = [
            (wasserstein_distance(values, analyte.generated[diagnosis]) / sd, len(values))
            for diagnosis, values in analyte.real.items()
            if len(values) >= MIN_GROUP and diagnosis in analyte.generated
        ]
        if groups:
            given.append(fmean(*zip(*groups, strict=True)))
    return {
        "analytes": len(overall),
        **share("missing_numbers", missing),
        **mean("wasserstein", overall),
        **mean("wasserstein_given_diagnosis", given),
        **mean(
            "normalised_variance", _normalised_variances(_pooled(a.generated) for a in analytes)
        ),
        **mean(
            "real_normalised_variance", _normalised_variances(_pooled(a.real) for a in analytes)
        ),
    }


def text_metrics(
    pairs: Sequence[Pair], embed: Callable[[Sequence[str]], np.ndarray]
) -> dict[str, Any]:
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
