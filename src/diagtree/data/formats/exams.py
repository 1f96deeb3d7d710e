"""Public formats with exams to order: AgentClinic, MedR-Bench and DiagBench."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile
from textwrap import dedent

from pydantic import JsonValue

from diagtree.data.case import MAX_ITEMS, MAX_NESTING, Draft, Exam, Identifier, Rubric, Step
from diagtree.data.formats.record import Part, PublicRecord, Source, spelt_as
from diagtree.utils.text import LIST_ITEM, sentences, without_markup

# Nobody orders "Imaging": what stands under such a heading are the exams.
_HEADING = re.compile(
    r"(?:imaging|blood|lab|laboratory|serum|additional|other|special|diagnostic)"
    r"(?: (?:tests?|studies|work|results|findings))?",
    re.IGNORECASE,
)
_NOT_AN_EXAM = re.compile(r"findings?|results?|comments?|interpretation", re.IGNORECASE)

_MARK = r"^(?:[-*\u2013\u2022]|\d+\.) +"
_ITEM = re.compile(_MARK, re.MULTILINE)
_TESTS = re.compile(
    rf"{_MARK}ancillary tests(?: \([^()]*\))?[ \t]*:?", re.IGNORECASE | re.MULTILINE
)
_NAMED = re.compile(r"([^:\n]{1,80}):(?!\d)(.*)", re.DOTALL)
_UNNAMED = "Other tests"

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


class _Script(Part):
    Patient_Actor: dict[str, JsonValue]
    Physical_Examination_Findings: dict[str, JsonValue] | None = None
    Test_Results: dict[str, JsonValue] | None = None
    Correct_Diagnosis: str


class AgentClinicRecord(PublicRecord):
    """An OSCE script with a patient's part, physical findings and tests."""

    title = "AgentClinic"
    marks = ("OSCE_Examination",)

    OSCE_Examination: _Script

    def draft(self, source: Source, place: int | str) -> Draft:
        """The doctor is told who has come and why. The rest of the patient's part is hidden."""
        script = self.OSCE_Examination
        hidden = spelt_as(["Demographics", "Symptoms"], script.Patient_Actor)
        told = [_as_text(hidden.pop("Demographics", None))]
        if isinstance(symptoms := hidden.get("Symptoms"), dict):
            others = spelt_as(["Primary_Symptom"], symptoms)
            if complaint := _as_text(others.pop("Primary_Symptom", None)):
                told.append(f"Chief complaint: {complaint}")
            hidden["Symptoms"] = list(others.values())
        facts = (
            f"{_label(topic)}: {sentence}"
            for topic, value in hidden.items()
            for line in _lines(value)
            for sentence in sentences(line)
        )
        return Draft(
            id=f"agentclinic-{source.name}-{place}",
            opening=" ".join(f"{part.rstrip('.')}." for part in told if part),
            answer=script.Correct_Diagnosis,
            facts=tuple(islice(facts, MAX_ITEMS + 1)),  # enough to be refused
            exams=(
                *_findings(script.Physical_Examination_Findings or {}, 0),
                *_findings(script.Test_Results or {}, 1),
            ),
        )


def _findings(findings: dict[str, JsonValue], time: int) -> Iterator[Exam]:
    for key, value in findings.items():
        if (
            isinstance(value, dict)
            and _HEADING.fullmatch(_label(key))
            and not any(map(_NOT_AN_EXAM.fullmatch, value))
        ):
            yield from _findings(value, time)
        elif result := _as_text(value):
            yield Exam(name=_label(key), result=result, time=time)


class _Generated(Part):
    case_summary: str
    diagnosis_results: str | None = None
    treatment_plan_results: str | None = None


class MedRBenchRecord(PublicRecord):
    """A case report, summarised as a Markdown list."""

    title = "MedR-Bench"
    marks = ("generate_case",)

    generate_case: _Generated

    def draft(self, source: Source, place: int | str) -> Draft:
        """What stands before the list, or after the tests, is left out: it tells the outcome."""
        report = self.generate_case
        summary, diagnosis = report.case_summary.replace("**", ""), report.diagnosis_results
        if diagnosis is None:
            return self._for_a_plan(summary, place)
        start, tests = _ITEM.search(summary), _TESTS.search(summary)
        if not (start and tests):
            raise ValueError("its case_summary has no bullet for 'Ancillary Tests'")
        inline, *rest = summary[tests.end() :].split("\n")
        nested = "\n".join(takewhile(lambda line: not line[:1].strip(), rest))
        results = defaultdict(list)
        for name, result in [(_UNNAMED, inline.strip()), *_reported_exams(nested)]:
            if result:
                results[name].append(result)
        if not results:
            raise ValueError("no test stands beside or under 'Ancillary Tests'")
        return Draft(
            id=f"medrbench-{place}",
            opening=summary[start.start() : tests.start()],
            answer=diagnosis.replace("**", "").strip().removesuffix("."),
            exams=tuple(Exam(name=name, result="\n".join(r)) for name, r in results.items()),
        )

    def _for_a_plan(self, summary: str, place: int | str) -> Draft:
        """The doctor is told the whole summary, which ends on the diagnosis."""
        if (plan := self.generate_case.treatment_plan_results) is None:
            raise ValueError("it has neither diagnosis_results nor treatment_plan_results")
        answer = plan.replace("**", "")
        return Draft(id=f"medrbench-{place}", opening=summary, answer=answer, asks_for="plan")


def _items(bullets: str) -> list[str]:
    return [item for item in _ITEM.split(dedent(bullets)) if item.strip()]


def _reported_exams(bullets: str, depth: int = 1) -> Iterator[tuple[str, str]]:
    """A bullet such as `Imaging:`, with only named bullets under it, stands for those."""
    if depth > MAX_NESTING:
        raise ValueError(f"its bullets are nested deeper than the limit of {MAX_NESTING} levels")
    for item in _items(bullets):
        named = _NAMED.fullmatch(item)
        name, result = (named[1].strip(), named[2]) if named else (_UNNAMED, item)
        own, _, below = result.partition("\n")
        if named and not own.strip() and all(map(_NAMED.match, _items(below))):
            yield from _reported_exams(below, depth + 1)
        else:
            yield name, "\n".join(filter(None, (s.strip() for s in result.split("\n"))))


class _EventData(Part):
    label: str
    lab_data: JsonValue = None


class _Event(Part):
    data: _EventData


class _RawData(Part):
    text: str = ""
    events: tuple[_Event, ...] = ()


class DiagBenchRecord(PublicRecord):
    """As its authors' loaders read it."""

    title = "DiagBench"
    marks = ("case_summary", "final_diagnosis")

    note_id: Identifier | None = None
    case_summary: str
    final_diagnosis: str
    recommended_exam_names: tuple[str, ...] | None = None
    key_pertinent_results_dict: dict[str, JsonValue] | None = None
    raw_data: _RawData | None = None
    stepwise_diagnostic_reasoning_timeline_list: list[str] | None = None
    rubrics: tuple[Rubric, ...] | None = None

    def draft(self, source: Source, place: int | str) -> Draft:
        raw = self.raw_data or _RawData()
        findings = (self.key_pertinent_results_dict or {}).items()
        exams = [Exam(name=name, result=_as_text(result), time=0) for name, result in findings]
        exams += [Exam(name=e.data.label, result=_as_text(e.data.lab_data)) for e in raw.events]
        steps, rationale = self._trajectory()
        return Draft(
            id=f"diagbench-{self.note_id or place}",
            opening=self.case_summary,
            answer=self.final_diagnosis,
            exams=tuple(exam for exam in exams if exam.result),
            key_exams=self.recommended_exam_names,
            reference=tuple(steps),
            rationale=rationale,
            rubrics=self.rubrics or (),
            profile=raw.text.partition("Physical Exam:")[0],
        )

    def _trajectory(self) -> tuple[list[Step], str]:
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
                raise ValueError(f"step {number} of its reference lacks an order or 'Test result:'")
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
                return LIST_ITEM.sub("", exam), diagnoses
    return None, diagnoses


def _reason(reply: str) -> str:
    return "".join(_REASON.split(reply, maxsplit=1)[1:])


def _label(key: str) -> str:
    return key.replace("_", " ").strip()


def _lines(value: JsonValue, path: tuple[str, ...] = ()) -> Iterator[str]:
    """A line for each value that is not empty, after the keys that lead to it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _lines(inner, (*path, _label(key)))
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, path)
    elif value is not None and (text := str(value).strip()):
        yield ": ".join([*path, text])


def _as_text(value: JsonValue) -> str:
    return "\n".join(_lines(value))
