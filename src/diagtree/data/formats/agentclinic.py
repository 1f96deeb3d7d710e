"""AgentClinic's format: an OSCE script with a patient's part, physical findings and tests."""

import re
from collections.abc import Iterator
from itertools import islice

from pydantic import BaseModel, Field, JsonValue

from diagtree.data.case import Draft, Exam
from diagtree.data.formats.nesting import as_text, label, lines
from diagtree.data.limits import MAX_ITEMS
from diagtree.utils.text import sentences

# Nobody orders "Imaging": what stands under such a heading are the exams.
_HEADING = re.compile(
    r"(?:imaging|blood|lab|laboratory|serum|additional|other|special|diagnostic)"
    r"(?: (?:tests?|studies|work|results|findings))?",
    re.IGNORECASE,
)
_NOT_AN_EXAM = re.compile(r"findings?|results?|comments?|interpretation", re.IGNORECASE)


class _Script(BaseModel):
    patient: dict[str, JsonValue] = Field(alias="Patient_Actor")
    physical: dict[str, JsonValue] | None = Field(None, alias="Physical_Examination_Findings")
    tests: dict[str, JsonValue] | None = Field(None, alias="Test_Results")
    diagnosis: str = Field(alias="Correct_Diagnosis")


class AgentClinicRecord(BaseModel):
    script: _Script = Field(alias="OSCE_Examination")

    def draft(self, set_name: str, place: int | str, origin: str) -> Draft:
        """The doctor is told who has come and why. The rest of the patient's part is hidden."""
        script = self.script
        hidden = dict(script.patient)
        told = [as_text(hidden.pop("Demographics", None))]
        if isinstance(symptoms := hidden.get("Symptoms"), dict):
            others = dict(symptoms)
            if complaint := as_text(others.pop("Primary_Symptom", None)):
                told.append(f"Chief complaint: {complaint}")
            hidden["Symptoms"] = list(others.values())
        facts = (
            f"{label(topic)}: {sentence}"
            for topic, value in hidden.items()
            for line in lines(value)
            for sentence in sentences(line)
        )
        return Draft(
            id=f"agentclinic-{set_name}-{place}",
            opening=" ".join(f"{part.rstrip('.')}." for part in told if part),
            answer=script.diagnosis,
            facts=tuple(islice(facts, MAX_ITEMS + 1)),  # enough to be refused
            exams=(*_exams(script.physical or {}, time=0), *_exams(script.tests or {}, time=1)),
            read_from=origin,
        )


def _exams(findings: dict[str, JsonValue], time: int) -> Iterator[Exam]:
    for key, value in findings.items():
        if (
            isinstance(value, dict)
            and _HEADING.fullmatch(label(key))
            and not any(map(_NOT_AN_EXAM.fullmatch, value))
        ):
            yield from _exams(value, time)
        elif result := as_text(value):
            yield Exam(name=label(key), result=result, time=time)
