"""What the clinic knows of an exam: its price, its risks, and its results under each condition."""

import random
from collections.abc import Mapping
from functools import cached_property
from statistics import NormalDist
from typing import Annotated, Self

from pydantic import Field, model_validator

from diagtree.data.case import NUMBER_MARKER
from diagtree.utils.settings import NonNegative, Positive, Settings

Probability = Annotated[float, Field(gt=0, lt=1)]


class Risk(Settings):
    """Something that the patient says at the start, and that makes some exams unsafe."""

    statement: str
    chance: Probability
    women_under: int | None = None


class _Exam(Settings):
    price: NonNegative
    physical: bool = False
    unsafe_with: list[str] = Field(default_factory=list)


class Spread(Settings):
    mean: float
    sd: Positive


class NumericExam(_Exam):
    """A normal variable, rounded and flagged. Its outcome is the flag."""

    unit: str
    step: Positive
    low: float
    high: float
    """The normal range."""
    maximum: float | None = None
    usual: Spread
    given: dict[str, Spread]

    def outcomes(self, condition: str) -> Mapping[str, float]:
        spread = self.given.get(condition, self.usual)
        below = NormalDist(spread.mean, spread.sd).cdf
        low = below(self.low - self.step / 2) if self.low > 0 else 0.0
        high = 1 - below(self.high + self.step / 2) if self.high != self.maximum else 0.0
        return {"low": low, "normal": 1 - low - high, "high": high}

    def draw(self, name: str, condition: str, rng: random.Random) -> str:
        spread = self.given.get(condition, self.usual)
        value = max(round(rng.gauss(spread.mean, spread.sd) / self.step), 0) * self.step
        value = min(value, self.maximum or value)
        flag = "low" if value < self.low else "high" if value > self.high else "normal"
        return f"{NUMBER_MARKER} {value:g} {self.unit}. {name} is {flag}."

    def outcome_of(self, result: str) -> str:
        return result.removesuffix(".").rpartition(" ")[2]

    def conditions(self) -> set[str]:
        return set(self.given)


class Finding(Settings):
    report: str
    given: dict[str, Probability]


class TextExam(_Exam):
    """A report of one finding, or one of the ways to say that there is none."""

    normal: Annotated[list[str], Field(min_length=1)]
    findings: list[Finding]
    false_positive: Probability = 0.02
    """The chance of a finding under a condition that it does not list."""

    @model_validator(mode="after")
    def _may_be_normal(self) -> Self:
        for condition in self.conditions():
            if self.outcomes(condition)["normal"] <= 0:
                raise ValueError(f"under {condition}, the findings' chances add up to 1 or more")
        return self

    @cached_property
    def _reports(self) -> frozenset[str]:
        return frozenset(finding.report for finding in self.findings)

    def outcomes(self, condition: str) -> Mapping[str, float]:
        chances = {f.report: f.given.get(condition, self.false_positive) for f in self.findings}
        return chances | {"normal": 1 - sum(chances.values())}

    def draw(self, name: str, condition: str, rng: random.Random) -> str:
        chances = self.outcomes(condition)
        [outcome] = rng.choices(list(chances), list(chances.values()))
        return rng.choice(self.normal) if outcome == "normal" else outcome

    def outcome_of(self, result: str) -> str:
        return result if result in self._reports else "normal"

    def conditions(self) -> set[str]:
        return {condition for finding in self.findings for condition in finding.given}
