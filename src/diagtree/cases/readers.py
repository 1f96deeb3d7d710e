"""Reading a file of cases. Each record's format is recognised by its fields."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from diagtree.cases.case import Case, Draft
from diagtree.cases.formats.agentclinic import AgentClinicRecord
from diagtree.cases.formats.diagbench import DiagBenchRecord
from diagtree.cases.formats.medrbench import MedRBenchRecord
from diagtree.cases.formats.questions import AtpoRecord, MediqRecord
from diagtree.cases.formats.symptoms import SymptomsRecord, offer_every_diagnosis
from diagtree.errors import InputError, explain
from diagtree.files import read_json, read_jsonl
from diagtree.progress import notify
from diagtree.text import fold

RUBRIC_FIELD = "rubrics"
_MARKS_OF_ONE_RECORD = frozenset(
    ["opening", "extra_info", "answer_idx", "OSCE_Examination", "generate_case", "case_summary"]
) | {"exp_sxs"}


@dataclass(frozen=True)
class SetAside:
    """A record of a public set that is left out, since its user cannot mend the source."""

    origin: str
    id: str
    reason: str


@dataclass
class Reading:
    drafts: list[Draft] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)


def _flaw(draft: Draft, stated_answer: str | None) -> str | None:
    """Why a record of a public set cannot be used, if it cannot."""
    if not draft.opening:
        return "it has no opening"
    if not draft.options_differ():
        return "an option is repeated"
    option = draft.options.get(draft.answer)
    if option and stated_answer and fold(option) != fold(stated_answer):
        return "the answer's text and letter disagree"
    return None


def _records(path: Path, name: str) -> Iterator[tuple[str, str | None, Any]]:
    """Each record, with where it is and any key that it stands under."""
    if Path(name).suffix.lower() != ".json":
        yield from ((f"{name}:{line}", None, record) for line, record in read_jsonl(path))
        return
    document = read_json(path)
    if isinstance(document, dict) and not document.keys() & _MARKS_OF_ONE_RECORD:
        yield from ((f"{name}, record {key}", key, value) for key, value in document.items())
        return
    records = document if isinstance(document, list) else [document]
    yield from ((f"{name}, record {n}", None, record) for n, record in enumerate(records, start=1))


def _read_record(
    record: dict[str, Any], set_name: str, label: int | str, origin: str, rubric_field: str
) -> tuple[Draft, str | None]:
    """`label` is the record's key, or else its place in the file."""
    if "opening" not in record:
        if "extra_info" in record:
            atpo = AtpoRecord.model_validate(record)
            draft = atpo.draft(set_name, label, origin)
            return draft, _flaw(draft, atpo.ground_truth.answer_info)
        if "answer_idx" in record:
            mediq = MediqRecord.model_validate(record)
            draft = mediq.draft(set_name, origin)
            return draft, _flaw(draft, mediq.answer)
        if record.keys() & {"exp_sxs", "imp_sxs"}:
            return SymptomsRecord.model_validate(record).draft(set_name, label, origin), None
        if "OSCE_Examination" in record:
            return AgentClinicRecord.model_validate(record).draft(set_name, label, origin), None
        if "generate_case" in record:
            return MedRBenchRecord.model_validate(record).draft(label, origin), None
        if record.keys() & {"case_summary", "final_diagnosis"}:
            fields = {**record, "rubrics": record.get(rubric_field)}
            return DiagBenchRecord.model_validate(fields).draft(label, origin), None
    named = {"id": label} if isinstance(label, str) else {}
    return Draft.model_validate({**named, **record, "read_from": origin}), None


def read_drafts(
    path: Path, shown_as: str | None = None, rubric_field: str = RUBRIC_FIELD
) -> Reading:
    """Every record of a file, unchecked but for its types. Says what it sets aside."""
    reading = Reading()
    name = shown_as or str(path)
    for place, (origin, key, record) in enumerate(_records(path, name)):
        if not isinstance(record, dict):
            raise InputError(f"{origin}: expected an object")
        try:
            draft, flaw = _read_record(record, Path(name).stem, key or place, origin, rubric_field)
        except ValidationError as error:
            raise InputError(f"{origin}: {explain(error)}") from None
        if flaw:
            reading.set_aside.append(SetAside(origin, draft.id, flaw))
        else:
            reading.drafts.append(draft)
    offer_every_diagnosis([reading.drafts])
    benchmark = [draft for draft in reading.drafts if draft.id.startswith("diagbench-")]
    if benchmark and not any(draft.rubrics for draft in benchmark):
        notify(f"{name}: no case has rubrics under {rubric_field!r}")
    for reason, count in Counter(item.reason for item in reading.set_aside).items():
        ids = [item.id for item in reading.set_aside if item.reason == reason]
        listed = ", ".join(ids[:5]) + (", ..." if count > 5 else "")
        notify(f"{name}: set aside {count} because {reason}: {listed}")
    return reading


def read_cases(path: Path, rubric_field: str = RUBRIC_FIELD) -> list[Case]:
    """The cases of a file in any supported format."""
    cases = [Case.from_draft(draft) for draft in read_drafts(path, None, rubric_field).drafts]
    if not cases:
        raise InputError(f"{path}: there are no cases")
    return cases
