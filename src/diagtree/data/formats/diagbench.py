"""DiagBench's format, as its authors' loaders read it."""

import re
from itertools import pairwise

from pydantic import BaseModel, ConfigDict, JsonValue

from diagtree.data.case import Draft, Exam, Identifier, Rubric, Step
from diagtree.data.formats.nesting import as_text
from diagtree.utils.errors import InputError
from diagtree.utils.text import without_markup

_RESULT = re.compile(r"(?:here is the )?\*{0,4}test result\**[ \t]*:\**", re.IGNORECASE)
_RESULT_LINE = re.compile(rf"^[ \t]*{_RESULT.pattern}", re.IGNORECASE | re.MULTILINE)
_COLON = r"[ \t]*[:\uff1a]"
_REASON = re.compile(rf"(?i)\breason{_COLON}")
_WORKING = re.compile(rf"(?i)\bcurrent diagnosis{_COLON}[ \t]*(.*)")
_DIAGNOSIS = re.compile(
    rf"(?im)(?:^[#>\d. \t-]*|a diagnosis\.[ \t]*)(?:final )?diagnosis(?:{_COLON}|[ \t]*$)"
)
_FINAL = re.compile(rf"(?im)\bfinal answer{_COLON}|^[#> \t-]*final diagnosis{_COLON}")
_ENOUGH = re.compile(r"(?i)\binformation is sufficient to make a (?:final )?diagnosis\b")
_ORDER = re.compile(rf"(?i)\b(?:following|investigation)[^:]{{0,80}}\b(?:performed|needed){_COLON}")
_ORDER_IN_PROSE = re.compile(rf"(?i)\b(?:performed|needed){_COLON}")
_BULLET = re.compile(r"\A(?:[-\u2022]|\d+[.)])\s+")
_END_OF_PROFILE = "Physical Exam:"


class _Event(BaseModel):
    class Data(BaseModel):
        label: str
        lab_data: JsonValue = None

    data: Data


class _RawData(BaseModel):
    text: str = ""
    events: list[_Event] = []


class DiagBenchRecord(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    note_id: Identifier | None = None
    case_summary: str
    final_diagnosis: str
    recommended_exam_names: tuple[str, ...] | None = None
    key_pertinent_results_dict: dict[str, JsonValue] | None = None
    raw_data: _RawData | None = None
    stepwise_diagnostic_reasoning_timeline_list: list[str] | None = None
    rubrics: tuple[Rubric, ...] | None = None

    def draft(self, key: int | str, origin: str) -> Draft:
        raw = self.raw_data or _RawData()
        findings = (self.key_pertinent_results_dict or {}).items()
        exams = [Exam(name=name, result=as_text(result), time=0) for name, result in findings]
        exams += [Exam(name=e.data.label, result=as_text(e.data.lab_data)) for e in raw.events]
        steps, rationale = self._trajectory(origin)
        return Draft(
            id=f"diagbench-{self.note_id or key}",
            opening=self.case_summary,
            answer=self.final_diagnosis,
            exams=tuple(exam for exam in exams if exam.result),
            key_exams=self.recommended_exam_names,
            reference=tuple(steps),
            rationale=rationale,
            rubrics=self.rubrics or (),
            profile=raw.text.partition(_END_OF_PROFILE)[0],
            read_from=origin,
        )

    def _trajectory(self, origin: str) -> tuple[list[Step], str]:
        """The orders, and the reason for the diagnosis. The diagnosis itself is not a step."""
        steps, rationale = [], ""
        timeline = self.stepwise_diagnostic_reasoning_timeline_list or []
        for number, text in enumerate(timeline, start=1):
            marker = _RESULT_LINE if _RESULT_LINE.search(text) else _RESULT
            reply, *result = marker.split(text, maxsplit=1)
            exam, diagnoses = _action(reply := without_markup(reply))
            if exam and result:
                working = found[1] if (found := _WORKING.search(reply)) else ""
                steps.append(
                    Step(exam=exam, result=result[0], diagnosis=working, reason=_reason(reply))
                )
            elif number == len(timeline) and not exam and (diagnoses or not result):
                rationale = _reason(without_markup(text))
            else:
                raise InputError(
                    f"{origin}: step {number} of its reference lacks an order or 'Test result:'"
                )
        return steps, rationale


def _action(reply: str) -> tuple[str | None, bool]:
    """The exam that a step orders, and whether it gives a diagnosis.

    A bare `Diagnosis:` beside an order is a working diagnosis. What a reason says is no order.
    """
    lines = [_REASON.split(line)[0] or "Reason:" for line in reply.splitlines() if line.strip()]
    diagnoses = bool(_DIAGNOSIS.search(reply))
    if _FINAL.search("\n".join(lines)) or (diagnoses and _ENOUGH.search(reply)):
        return None, True
    for marker in [_ORDER] if diagnoses else [_ORDER, _ORDER_IN_PROSE]:
        for line, following in pairwise([*lines, ""]):
            found, below = marker.search(line), following.strip().removeprefix("Reason:")
            if found and (exam := line[found.end() :].strip() or below):
                return _BULLET.sub("", exam), diagnoses
    return None, diagnoses


def _reason(reply: str) -> str:
    return "".join(_REASON.split(reply, maxsplit=1)[1:])
