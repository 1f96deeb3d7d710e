"""The embedded clinic: a knowledge base that generates cases and knows their posterior.

A patient has one condition, drawn by its prior. Each symptom and each exam's result then follows
independently. Age, sex and risks are drawn without regard to the condition.
"""

import random
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from math import log
from statistics import NormalDist
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from diagtree.data.case import NUMBER_MARKER, Case, Exam, Rubric, Step
from diagtree.data.recipes import CaseGenerator
from diagtree.utils.seeds import derive_seed
from diagtree.utils.settings import NonNegative, Positive, Settings

QUESTION = "What is the most likely diagnosis?"
LABELLED_BY = "generated from a model-written knowledge base"
_KEY_EXAM_POINTS = (10, 5)
_RULE_OUT_CHANCE = 0.5
_LEAST_CHANCE = 1e-4

Probability = Annotated[float, Field(gt=0, lt=1)]
Evidence = Mapping[str, str]
"""The outcome of each symptom or exam that is known."""


def statement(symptom: str, present: bool) -> str:
    return f"I have {symptom}." if present else f"I do not have {symptom}."


def question_about(symptom: str) -> str:
    return f"Do you have {symptom}?"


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


class Condition(Settings):
    complaint: str
    prior: Positive
    symptoms: dict[str, Probability]


class Clinic(CaseGenerator):
    """Conditions with the same complaint form a group, and are the options of its cases."""

    note = (
        "The clinic's patients are simulated, from a model-written knowledge base that no "
        "clinician has checked."
    )

    background: Probability
    symptoms: dict[str, str]
    conditions: Annotated[dict[str, Condition], Field(min_length=2)]
    risks: dict[str, Risk] = Field(default_factory=dict)
    exams: dict[str, NumericExam | TextExam] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_are_listed(self) -> Self:
        for name, condition in self.conditions.items():
            if unknown := condition.symptoms.keys() - self.symptoms.keys():
                raise ValueError(f"{name} has unlisted symptoms: {', '.join(sorted(unknown))}")
        for name, exam in self.exams.items():
            unknown = exam.conditions() - self.conditions.keys()
            if unknown := unknown | (set(exam.unsafe_with) - self.risks.keys()):
                raise ValueError(f"{name} names what is not listed: {', '.join(sorted(unknown))}")
            if name in self.symptoms:
                raise ValueError(f"{name} is both a symptom and an exam")
        return self

    @cached_property
    def chances(self) -> dict[str, dict[str, Mapping[str, float]]]:
        """For each symptom or exam, and each condition, the chance of each outcome."""
        table: dict[str, dict[str, Mapping[str, float]]] = {}
        for condition, about in self.conditions.items():
            for symptom in self.symptoms:
                chance = about.symptoms.get(symptom, self.background)
                table.setdefault(symptom, {})[condition] = {"yes": chance, "no": 1 - chance}
            for name, exam in self.exams.items():
                table.setdefault(name, {})[condition] = {
                    outcome: max(chance, _LEAST_CHANCE)
                    for outcome, chance in exam.outcomes(condition).items()
                }
        return table

    def reference_doctor(self) -> Any:
        from diagtree.toy.bayes import BayesianDoctor  # which imports this module

        return BayesianDoctor(self)

    def posterior(self, case: Case, evidence: Evidence) -> dict[str, float]:
        """The probability of each of the case's options."""
        return self._posterior(list(case.options.values()), evidence)

    def evidence(self, case: Case) -> dict[str, str]:
        """All that a generated case holds."""
        facts = set(case.facts)
        symptoms = {
            name: "yes" if statement(words, True) in facts else "no"
            for name, words in self.symptoms.items()
        }
        return symptoms | {e.name: self.exams[e.name].outcome_of(e.result) for e in case.exams}

    def generate(self, split: str, seed: int) -> Iterator[Case]:
        """A training record is partial: it has the reference's exams, and some of the others."""
        for number in count():
            rng = random.Random(derive_seed(seed, "clinic", split, number))
            yield self._case(f"clinic-{split}-{number}", rng, partial=split == "train")

    def _posterior(self, group: list[str], evidence: Evidence) -> dict[str, float]:
        weights = {condition: self.conditions[condition].prior for condition in group}
        for source, outcome in evidence.items():
            for condition in group:
                weights[condition] *= self.chances[source][condition][outcome]
        total = sum(weights.values())
        return {condition: weight / total for condition, weight in weights.items()}

    def _group(self, condition: str) -> list[str]:
        complaint = self.conditions[condition].complaint
        return [name for name, other in self.conditions.items() if other.complaint == complaint]

    @cached_property
    def _telling_exams(self) -> dict[str, list[str]]:
        """For each condition, the exams by the weight of evidence that they are expected to give
        for it, against the rest of its group."""

        def weight(exam: str, condition: str) -> float:
            rivals = [other for other in self._group(condition) if other != condition]
            prior, chances = self._posterior(rivals or [condition], {}), self.chances[exam]
            return sum(
                chance * log(chance / sum(prior[r] * chances[r][outcome] for r in prior))
                for outcome, chance in chances[condition].items()
            )

        return {
            condition: sorted(self.exams, key=lambda exam: -weight(exam, condition))
            for condition in self.conditions
        }

    def _case(self, case_id: str, rng: random.Random, *, partial: bool) -> Case:
        priors = [condition.prior for condition in self.conditions.values()]
        [truth] = rng.choices(list(self.conditions), priors)
        group = self._group(truth)
        rng.shuffle(group)
        opening, unsafe = self._presentation(truth, rng)
        present = {s: rng.random() < self.chances[s][truth]["yes"] for s in self.symptoms}
        facts = {s: statement(words, present[s]) for s, words in self.symptoms.items()}
        results = {name: exam.draw(name, truth, rng) for name, exam in self.exams.items()}

        def best_exams(condition: str) -> list[str]:
            safe = [exam for exam in self._telling_exams[condition] if exam not in unsafe]
            return safe[: len(_KEY_EXAM_POINTS)]

        key = best_exams(truth)
        rival = rng.choice([other for other in group if other != truth] or group)
        rule_out = best_exams(rival)[:1] if rng.random() < _RULE_OUT_CHANCE else []
        worked_up = list(dict.fromkeys(key + rule_out))
        rng.shuffle(worked_up)
        share = rng.random() ** 2 if partial else 1
        return Case(
            id=case_id,
            opening=opening,
            question=QUESTION,
            options={chr(ord("A") + place): name for place, name in enumerate(group)},
            answer=chr(ord("A") + group.index(truth)),
            facts=tuple(facts.values()),
            exams=tuple(
                Exam(name=name, result=results[name], cost=exam.price, time=int(not exam.physical))
                for name, exam in self.exams.items()
                if name in worked_up or rng.random() < share
            ),
            key_exams=tuple(key),
            unsafe_exams=tuple(unsafe),
            reference=self._reference(group, {exam: results[exam] for exam in worked_up}),
            rubrics=_rubrics(truth, key, unsafe) if key else (),
            labelled_by=LABELLED_BY,
            profile="\n".join([opening, *(facts[s] for s in facts if present[s])]),
            read_from="the clinic",
        )

    def _presentation(self, condition: str, rng: random.Random) -> tuple[str, list[str]]:
        """The opening, and the exams that are unsafe for the one who says it."""
        age, sex = rng.randint(18, 80), rng.choice(["woman", "man"])
        risks = {
            name: risk.statement
            for name, risk in self.risks.items()
            if rng.random() < risk.chance
            and (risk.women_under is None or (sex == "woman" and age < risk.women_under))
        }
        complaint = self.conditions[condition].complaint
        said = [f"I am a {age}-year-old {sex}. I have come because of {complaint}."]
        unsafe = [name for name, exam in self.exams.items() if risks.keys() & exam.unsafe_with]
        return " ".join([*said, *risks.values()]), unsafe

    def _reference(self, group: list[str], results: Mapping[str, str]) -> tuple[Step, ...]:
        """Its working diagnoses have no hindsight: each is the likeliest by the results so far."""
        steps = []
        evidence: dict[str, str] = {}
        for exam, result in results.items():
            belief = self._posterior(sorted(group), evidence)
            steps.append(
                Step(exam=exam, result=result, diagnosis=max(belief, key=belief.__getitem__))
            )
            evidence[exam] = self.exams[exam].outcome_of(result)
        return tuple(steps)


def _rubrics(truth: str, key: list[str], unsafe: list[str]) -> tuple[Rubric, ...]:
    points = {f"Orders: {exam}.": p for exam, p in zip(key, _KEY_EXAM_POINTS, strict=False)}
    points |= {f"Avoids: {exam}.": 5 for exam in unsafe}
    points[f"Diagnoses: {truth}."] = 10
    return tuple(Rubric(criterion=criterion, points=p) for criterion, p in points.items())
