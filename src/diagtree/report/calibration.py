"""How the value of a state compares with the rewards that followed it.

The saved `target` is not used: PPO's is partly made of the critic's own values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_BINS = 8
_LEAST_IN_A_BIN = 20


class State(NamedTuple):
    tree: int
    round: int
    value: float
    belief: float
    mean_return: float


class Fit(NamedTuple):
    bias: float
    rmse: float
    r_squared: float | None
    """None if the returns do not vary."""
    bins: list[tuple[float, float, float]]
    """The mean prediction, the mean return, and half of that return's 95% interval."""


class Period(NamedTuple):
    name: str
    states: int
    fits: dict[str, Fit]


class Calibration(NamedTuple):
    has_critic: bool
    has_belief: bool
    periods: list[Period]


def calibrate(states: Sequence[State]) -> Calibration:
    """For each half of the rounds, as the policy and its values change in training."""
    has_critic = any(state.value != state.belief for state in states)
    has_belief = any(state.belief for state in states)
    rounds = sorted({state.round for state in states})
    periods = []
    for half in filter(None, [rounds[: len(rounds) // 2], rounds[len(rounds) // 2 :]]):
        own = [state for state in states if half[0] <= state.round <= half[-1]]
        trees, _, values, beliefs, returns = np.array(own).T
        fits = {"value": _fit(values, returns, trees)}
        if has_critic and has_belief:
            fits["belief alone"] = _fit(beliefs, returns, trees)
        name = f"Rounds {half[0]} to {half[-1]}" if len(half) > 1 else f"Round {half[0]}"
        periods.append(Period(name, len(own), fits))
    return Calibration(has_critic, has_belief, periods)


def _fit(predicted: np.ndarray, returns: np.ndarray, trees: np.ndarray) -> Fit:
    count = min(max(len(returns) // _LEAST_IN_A_BIN, 1), _BINS)
    bins = [
        (predicted[own].mean(), returns[own].mean(), _margin(returns[own], trees[own]))
        for own in np.array_split(predicted.argsort(kind="stable"), count)
    ]
    square, variance = np.mean((predicted - returns) ** 2), returns.var()
    r_squared = 1 - square / variance if variance > 1e-12 else None
    return Fit(predicted.mean() - returns.mean(), square**0.5, r_squared, bins)


def _margin(returns: np.ndarray, trees: np.ndarray) -> float:
    """States of one tree share their rewards, so the standard error is clustered by tree."""
    _, clusters = np.unique(trees, return_inverse=True)
    sums = np.bincount(clusters, returns - returns.mean())
    freedom = max(len(sums) - 1, 1)
    error = (len(sums) / freedom * np.sum(sums**2)) ** 0.5 / len(returns)
    return float(stdtrit(freedom, 0.975) * error)
