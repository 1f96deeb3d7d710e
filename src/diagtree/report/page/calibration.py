"""How the value of a state compares with the rewards that followed it.

The saved `target` is not used: PPO's is partly made of the critic's own values.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import t

from diagtree.report.page.records import SavedTree

_BINS = 8
_LEAST_IN_A_BIN = 20


@dataclass(frozen=True, slots=True)
class State:
    tree: int
    round: int
    value: float
    belief: float
    found: float


@dataclass(frozen=True)
class Bin:
    predicted: float
    found: float
    margin: float
    """Half of the 95% interval of `found`."""


@dataclass(frozen=True)
class Fit:
    predictor: str
    predicted: float
    found: float
    error: float
    """The root of the mean square."""
    explained: float | None
    """1 less the mean square error over the variance of the returns, if they vary."""
    bins: list[Bin]


@dataclass(frozen=True)
class Period:
    name: str
    states: int
    fits: list[Fit]


@dataclass(frozen=True)
class Calibration:
    has_critic: bool
    has_belief: bool
    periods: list[Period]


def states_of(tree: SavedTree, number: int) -> list[State]:
    return [
        State(number, tree.round, node.value, node.belief, found)
        for node, found in zip(tree.nodes, tree.returns(), strict=True)
        if node.value is not None and found is not None
    ]


def calibrate(states: Sequence[State]) -> Calibration | None:
    """For each half of the rounds, as the policy and its values change in training."""
    if not states:
        return None
    has_critic = any(state.value != state.belief for state in states)
    has_belief = any(state.belief for state in states)
    rounds = sorted({state.round for state in states})
    periods = []
    for half in filter(None, [rounds[: len(rounds) // 2], rounds[len(rounds) // 2 :]]):
        own = [state for state in states if half[0] <= state.round <= half[-1]]
        fits = [_fit("value", [state.value for state in own], own)]
        if has_critic and has_belief:
            fits.append(_fit("belief alone", [state.belief for state in own], own))
        name = f"Rounds {half[0]} to {half[-1]}" if len(half) > 1 else f"Round {half[0]}"
        periods.append(Period(name, len(own), fits))
    return Calibration(has_critic, has_belief, periods)


def _fit(predictor: str, predictions: Sequence[float], states: Sequence[State]) -> Fit:
    predicted = np.array(predictions)
    found, trees = np.array([s.found for s in states]), np.array([s.tree for s in states])
    count = min(max(len(states) // _LEAST_IN_A_BIN, 1), _BINS)
    bins = [
        Bin(float(predicted[own].mean()), float(found[own].mean()), _margin(found[own], trees[own]))
        for own in np.array_split(predicted.argsort(kind="stable"), count)
    ]
    square, variance = float(np.mean((predicted - found) ** 2)), float(found.var())
    explained = 1 - square / variance if variance > 1e-12 else None
    return Fit(
        predictor, float(predicted.mean()), float(found.mean()), square**0.5, explained, bins
    )


def _margin(found: np.ndarray, trees: np.ndarray) -> float:
    """States of one tree share their rewards, so the standard error is clustered by tree."""
    _, clusters = np.unique(trees, return_inverse=True)
    sums = np.bincount(clusters, found - found.mean())
    freedom = max(len(sums) - 1, 1)
    error = (len(sums) / freedom * np.sum(sums**2)) ** 0.5 / len(found)
    return float(t.ppf(0.975, freedom) * error)
