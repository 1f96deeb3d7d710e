"""DiagBench's format, as its authors' loaders read it."""

import re

from pydantic import BaseModel, ConfigDict, JsonValue

from diagtree.data.case import Draft, Exam, Identifier, Rubric, Step
from diagtree.data.formats.nesting import as_text
from diagtree.env.replies import Answer, Order, parse_reply, stated_reason, working_diagnosis
from diagtree.utils.errors import InputError

_RESULT = re.compile(r"(?:here is the )?\*{0,4}test result\**[ \t]*:\**", re.IGNORECASE)
_RESULT_LINE = re.compile(rf"^[ \t]*{_RESULT.pattern}", re.IGNORECASE | re.MULTILINE)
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
            if isinstance(action := parse_reply(reply), Order) and result:
                working, reason = working_diagnosis(reply), stated_reason(reply)
                steps.append(
                    Step(exam=action.exam, result=result[0], diagnosis=working, reason=reason)
                )
            elif number == len(timeline) and (isinstance(action, Answer) or not (action or result)):
                rationale = stated_reason(text)
            else:
                raise InputError(
                    f"{origin}: step {number} of its reference lacks an order or 'Test result:'"
                )
        return steps, rationale
