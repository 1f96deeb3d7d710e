"""Repeated measurements, and how they are summed up."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from time import perf_counter
from typing import Any

REPEATS = 3
Samples = dict[str, list[float]]
"""Each figure's value in each repeat."""


def repeat(measure: Callable[[], dict[str, float]], repeats: int = REPEATS) -> Samples:
    """`measure` runs each design once, so the designs alternate."""
    runs = [measure() for _ in range(repeats)]
    return {name: [run[name] for run in runs] for name in runs[0]}


def seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """So that no measurement inherits another's memory or threads."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def summary(samples: Samples) -> dict[str, object]:
    spreads = {name: [min(values), max(values)] for name, values in samples.items()}
    return {name: median(values) for name, values in samples.items()} | {"spreads": spreads}
