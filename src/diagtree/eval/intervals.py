"""95% intervals."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import scipy  # it loads scipy.stats, which takes a second, only when that is used

Interval = tuple[float, float]
_RESAMPLES = 1000


def wilson_interval(successes: int, trials: int) -> Interval:
    low, high = scipy.stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def paired_difference(pairs: Sequence[tuple[bool, bool]]) -> tuple[float, Interval]:
    """The first rate less the second, on the same cases, with Newcombe's score interval.

    Unlike the normal approximation, it does not shrink to a point when the two always agree.
    """
    both, only_first, only_second, neither = map(pairs.count, product([True, False], repeat=2))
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
    low = difference - reach(first - first_low, second_high - second)
    high = difference + reach(first_high - first, second - second_low)
    return difference, (low, high)


def over_seeds(table: Sequence[Sequence[float]]) -> tuple[float, Interval]:
    """The mean of a row for each of several seeds and a column for each case.

    Another seed and other cases would both move it, so their variances add, as in Welch's test.
    A bootstrap over three seeds would be far too narrow.
    """
    values = np.array(table, dtype=float)
    parts = [
        (means.var(ddof=1) / len(means), len(means) - 1)
        for means in (values.mean(0), values.mean(1))
        if len(means) > 1
    ]
    mean, variance, reach = float(values.mean()), sum(part for part, _ in parts), 0.0
    if variance:
        freedom = variance**2 / sum(part**2 / degrees for part, degrees in parts)
        reach = float(scipy.special.stdtrit(freedom, 0.975) * variance**0.5)
    return mean, (mean - reach, mean + reach)


def share(name: str, flags: Sequence[bool]) -> dict[str, Any]:
    """A share and its Wilson interval. Both are None where there is nothing to count."""
    if not flags:
        return {name: None, f"{name}_ci": None}
    return {name: sum(flags) / len(flags), f"{name}_ci": wilson_interval(sum(flags), len(flags))}


def rate(name: str, by_case: Sequence[float]) -> dict[str, Any]:
    """The mean of each case's own share. Samples of a case are alike, so the case is the unit."""
    if set(by_case) <= {0, 1}:
        return share(name, list(map(bool, by_case)))
    return mean(name, by_case)


def mean(name: str, values: Sequence[float]) -> dict[str, Any]:
    return of_means(name, lambda only: only, values)


def ratio(numerator: Any, denominator: Any) -> Any:
    return numerator / np.where(denominator == 0, 1, denominator)


def of_means(name: str, combine: Callable[..., Any], *columns: Sequence[float]) -> dict[str, Any]:
    """A function of the columns' means, and its interval by resampling the rows.

    One row gives no interval, and none no value.
    """

    def statistic(*arrays: np.ndarray, axis: int = -1) -> Any:
        return combine(*(array.mean(axis) for array in arrays))

    arrays = [np.array(column, dtype=float) for column in columns]
    value = float(statistic(*arrays)) if len(columns[0]) else None
    interval = None
    if len(columns[0]) > 1:
        found = scipy.stats.bootstrap(
            arrays, statistic, paired=True, method="percentile", n_resamples=_RESAMPLES, rng=0
        )
        interval = float(found.confidence_interval.low), float(found.confidence_interval.high)
    return {name: value, f"{name}_ci": interval}
