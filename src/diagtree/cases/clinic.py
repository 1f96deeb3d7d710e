"""The embedded clinic: a knowledge base that generates cases and knows their exact posterior.

A patient has one condition, drawn by its prior. Each symptom is then present independently. Age
and sex are drawn without regard to the condition.
"""

import random
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from diagtree.cases.case import Case
from diagtree.config import Positive, Settings
from diagtree.seeds import derive_seed

Probability = Annotated[float, Field(gt=0, lt=1)]
QUESTION = "What is the most likely diagnosis?"


def statement(symptom: str, present: bool) -> str:
    return f"I have {symptom}." if present else f"I do not have {symptom}."


def question_about(symptom: str) -> str:
    return f"Do you have {symptom}?"


class Condition(Settings):
    complaint: str
    prior: Positive
    symptoms: dict[str, Probability]


class Clinic(Settings):
    """Conditions with the same complaint form a group, and are the options of its cases."""

    kind: Literal["clinic"]
    background: Probability
    symptoms: dict[str, str]
    conditions: Annotated[dict[str, Condition], Field(min_length=2)]

    @model_validator(mode="after")
    def _symptoms_are_listed(self) -> Self:
        for name, condition in self.conditions.items():
            if unknown := condition.symptoms.keys() - self.symptoms.keys():
                raise ValueError(f"{name} has unlisted symptoms: {', '.join(sorted(unknown))}")
        return self

    def likelihood(self, condition: str, symptom: str, present: bool = True) -> float:
        chance = self.conditions[condition].symptoms.get(symptom, self.background)
        return chance if present else 1 - chance

    def posterior(self, case: Case, findings: Mapping[str, bool]) -> dict[str, float]:
        """The probability of each of the case's options, given some symptoms."""
        weights = {}
        for condition in case.options.values():
            weights[condition] = self.conditions[condition].prior
            for symptom, present in findings.items():
                weights[condition] *= self.likelihood(condition, symptom, present)
        total = sum(weights.values())
        return {condition: weight / total for condition, weight in weights.items()}

    def findings(self, case: Case) -> dict[str, bool]:
        """Which symptoms the patient of a generated case has."""
        facts = set(case.facts)
        return {name: statement(words, True) in facts for name, words in self.symptoms.items()}

    def generate(self, split: str, seed: int) -> Iterator[Case]:
        """Endless cases. Each depends only on the seed, the split and its number."""
        for number in count():
            rng = random.Random(derive_seed(seed, "clinic", split, number))
            yield self._case(f"clinic-{split}-{number}", rng)

    def _case(self, case_id: str, rng: random.Random) -> Case:
        priors = [condition.prior for condition in self.conditions.values()]
        [truth] = rng.choices(list(self.conditions), priors)
        complaint = self.conditions[truth].complaint
        group = [name for name, other in self.conditions.items() if other.complaint == complaint]
        rng.shuffle(group)
        person = f"{rng.randint(18, 80)}-year-old {rng.choice(['woman', 'man'])}"
        return Case(
            id=case_id,
            opening=f"I am a {person}. I have come because of {complaint}.",
            question=QUESTION,
            options={chr(ord("A") + place): name for place, name in enumerate(group)},
            answer=chr(ord("A") + group.index(truth)),
            facts=tuple(
                statement(words, rng.random() < self.likelihood(truth, symptom))
                for symptom, words in self.symptoms.items()
            ),
            read_from="the clinic",
        )
