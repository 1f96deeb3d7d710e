"""DxBench: volunteered and hidden symptoms, with a few candidate diseases."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from diagtree.data.case import Draft, Identifier, lettered
from diagtree.data.formats.questions import NEUTRAL_OPENING, QUESTION, STATEMENTS
from diagtree.data.formats.record import InCell, PublicRecord, Source
from diagtree.utils.text import fold

_CODES = {"true": "1", "false": "0", "unknown": "2"}


def _pairs(symptoms: Any) -> Any:
    return list(symptoms.items()) if isinstance(symptoms, dict) else symptoms


Symptoms = Annotated[list[tuple[str, str | bool]], BeforeValidator(_pairs), InCell]


class DxBenchRecord(PublicRecord):
    title = "DxBench"
    marks = ("explicit_symptoms", "implicit_symptoms")

    explicit_symptoms: Symptoms
    implicit_symptoms: Symptoms
    candidate_diseases: Annotated[tuple[str, ...], InCell] = ()
    disease: str
    id: Identifier | None = None

    def draft(self, source: Source, place: int | str) -> Draft:
        """A candidate that is listed twice is offered once."""
        return Draft(
            id=f"dxbench-{source.name}-{self.id or place}",
            opening="\n".join(_stated(self.explicit_symptoms)) or NEUTRAL_OPENING,
            question=QUESTION,
            options=lettered({fold(name): name for name in self.candidate_diseases}.values()),
            answer=self.disease,
            facts=_stated(self.implicit_symptoms),
        )


def _stated(symptoms: Symptoms) -> tuple[str, ...]:
    stated = []
    for name, value in symptoms:
        if (code := _CODES.get(fold(str(value)), str(value))) not in STATEMENTS:
            raise ValueError(f"the symptom {name!r} is {value!r}, and not True or False")
        stated.append(STATEMENTS[code].format(name.strip()))
    return tuple(stated)
