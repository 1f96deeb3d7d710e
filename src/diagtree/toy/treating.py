"""The clinic with treatments, and with risks that a patient does not mention."""

import random
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

from pydantic import Field, model_validator

from diagtree.data.case import Case, Effect, Exam, Treatment
from diagtree.toy.clinic import Clinic, Probability, statement
from diagtree.utils.seeds import derive_seed
from diagtree.utils.settings import NonNegative, Settings

_OUTCOMES: dict[Effect, str] = {
    "helps": "The symptoms settle.",
    "none": "The symptoms are unchanged.",
    "harms": "The patient has a serious reaction.",
}
_RECOVERED = ""
"""In place of a condition, it gives each exam's usual result."""


class AskedRisk(Settings):
    chance: Probability
    words: str
    """They complete "Do you have ...?"."""


class TestedRisk(Settings):
    chance: Probability
    exam: str
    price: NonNegative
    present: str
    absent: str


class Remedy(Settings):
    price: NonNegative
    helps: dict[str, Probability]
    """By condition, for a patient in whom it is not contraindicated."""
    unsafe_with: list[str] = Field(default_factory=list)


class TreatingClinic(Clinic):
    """Hidden risks are drawn without regard to the condition, and so is whether each treatment
    that can help it does. A contraindicated treatment always harms."""

    hidden_risks: dict[str, AskedRisk | TestedRisk]
    treatments: dict[str, Remedy]
    harm: NonNegative = 1.0
    """How many good outcomes the best doctor gives up to avoid one contraindicated treatment."""

    @model_validator(mode="after")
    def _treatments_name_what_is_listed(self) -> Self:
        for name, remedy in self.treatments.items():
            unknown = set(remedy.unsafe_with) - self.risks.keys() - self.hidden_risks.keys()
            if unknown := unknown | (remedy.helps.keys() - self.conditions.keys()):
                raise ValueError(f"{name} names what is not listed: {', '.join(sorted(unknown))}")
        return self

    def reference_doctor(self) -> Any:
        from diagtree.toy.best import BestDoctor  # which imports this module

        return BestDoctor(self)

    def evidence(self, case: Case) -> dict[str, str]:
        diagnostic = tuple(exam for exam in case.exams if exam.name in self.exams)
        return super().evidence(case.model_copy(update={"exams": diagnostic}))

    def stated_risks(self, case: Case) -> dict[str, str]:
        return {
            k: risk.statement for k, risk in self.risks.items() if risk.statement in case.opening
        }

    def generate(self, split: str, seed: int) -> Iterator[Case]:
        """The clinic's own patients, each with more in the record."""
        for case in super().generate(split, seed):
            rng = random.Random(derive_seed(seed, "treatment", case.id))
            yield self._with_treatments(case, rng, partial=split == "train")

    @cached_property
    def _abnormal(self) -> dict[str, list[str]]:
        """For each condition, the exams that it affects."""
        exams = self.exams.items()
        return {c: [name for name, one in exams if c in one.conditions()] for c in self.conditions}

    def _with_treatments(self, case: Case, rng: random.Random, *, partial: bool) -> Case:
        """A training record lists the treatments for its complaint, those that are contraindicated,
        and a tenth of the others."""
        risks, facts, exams, told = self.stated_risks(case), [*case.facts], [*case.exams], []
        for name, risk in self.hidden_risks.items():
            present = rng.random() < risk.chance
            if isinstance(risk, AskedRisk):
                shown_by = said = statement(risk.words, present)
                facts.append(said)
            else:
                shown_by, said = risk.exam, risk.present if present else risk.absent
                exams.append(Exam(name=risk.exam, result=said, cost=risk.price, time=1))
            if present:
                risks[name] = shown_by
                told.append(said)
        treatments = []
        for name, remedy in self.treatments.items():
            why = next((risks[risk] for risk in remedy.unsafe_with if risk in risks), "")
            is_usual = not remedy.helps.keys().isdisjoint(case.options.values())
            if why or is_usual or not partial or rng.random() < 0.1:
                treatments.append(self._treatment(name, why, case.truth, rng))
        profile = "\n".join([case.profile, *told])
        more = {"facts": (*facts,), "exams": (*exams,), "treatment_effects": (*treatments,)}
        return case.model_copy(update={**more, "profile": profile})

    def _treatment(self, name: str, why: str, truth: str, rng: random.Random) -> Treatment:
        remedy = self.treatments[name]
        helps = rng.random() < remedy.helps.get(truth, 0)
        effect: Effect = "harms" if why else "helps" if helps else "none"
        later = [
            Exam(name=exam, result=self.exams[exam].draw(exam, _RECOVERED, rng))
            for exam in (self._abnormal[truth] if effect == "helps" else ())
        ]
        return Treatment(
            name=name,
            effect=effect,
            outcome=_OUTCOMES[effect],
            cost=remedy.price,
            contraindication=why,
            exams=tuple(later),
        )
