"""Reading a file of cases. Each record's format is recognised by its fields."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from diagtree.data.answers import key_meant
from diagtree.data.case import Case, Draft
from diagtree.data.documents import json_records
from diagtree.data.formats.agentclinic import AgentClinicRecord
from diagtree.data.formats.diagbench import DiagBenchRecord
from diagtree.data.formats.medrbench import MedRBenchRecord
from diagtree.data.formats.own import own_draft
from diagtree.data.formats.questions import AtpoRecord, MediqRecord
from diagtree.data.formats.symptoms import ID_PREFIX, SymptomsRecord, offer_every_diagnosis
from diagtree.data.limits import check_limits
from diagtree.data.tables.delimited import delimited_table
from diagtree.data.tables.records import table_records
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import first_lines
from diagtree.utils.terminal import notify
from diagtree.utils.text import fold

RUBRIC_FIELD = "rubrics"
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".docx", ".pdf", ".zip", ".gz")
_MAX_CAUSE_CHARACTERS = 500


@dataclass(frozen=True)
class SetAside:
    """A record of a public set that is left out, since its user cannot mend the source."""

    origin: str
    id: str
    reason: str


@dataclass
class Reading:
    drafts: list[Draft]
    set_aside: list[SetAside]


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
    suffix, stem = Path(name).suffix.lower(), Path(name).stem
    if suffix in _UNSUPPORTED:
        raise InputError(f"{name}: {suffix} is not read; save it as .xlsx, .csv, .json or .jsonl")
    if suffix in (".xlsx", ".xlsm"):
        from diagtree.data.tables.workbook import workbook_table

        return table_records(workbook_table(path, name), stem)
    if suffix in (".csv", ".tsv") or (suffix == ".txt" and first_lines(path, 1, 1)[0] not in "{["):
        return table_records(delimited_table(path, name), stem)
    return json_records(path, name)


def _with_options_in_order(draft: Draft) -> Draft:
    """And with the answer as a key of them. The keys of a JSON object may come in any order."""
    options, answer = draft.options, draft.answer
    if list(options) != sorted(options) and all(len(key) == 1 for key in options):
        options = dict(sorted(options.items()))
    if options and answer and answer not in options:
        answer = key_meant(answer, options)
    if options is draft.options and answer is draft.answer:
        return draft
    return draft.model_copy(update={"options": options, "answer": answer})


def _read_record(
    record: dict[str, Any], set_name: str, label: int | str, origin: str, rubric_field: str
) -> tuple[Draft, str | None]:
    """`label` is the record's key, or else its place in the file."""
    ours = Draft.respelt(record)
    if "opening" not in ours:
        if "extra_info" in record:
            atpo = AtpoRecord.model_validate(record)
            draft = _with_options_in_order(atpo.draft(set_name, label, origin))
            return draft, _flaw(draft, atpo.ground_truth.answer_info)
        if "answer_idx" in record:
            mediq = MediqRecord.model_validate(record)
            draft = _with_options_in_order(mediq.draft(set_name, origin))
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
    key = label if isinstance(label, str) else None
    return _with_options_in_order(own_draft(ours, key, origin)), None


def _drafts(path: Path, name: str, rubric_field: str) -> Iterator[tuple[Draft, str | None]]:
    stem = Path(name).stem
    for place, (origin, key, record) in enumerate(_records(path, name)):
        if not isinstance(record, dict):
            raise InputError(f"{origin}: expected an object")
        try:
            draft, flaw = _read_record(record, stem, key or place, origin, rubric_field)
            check_limits(draft)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else str(error)
            raise InputError(f"{origin}: {cause[:_MAX_CAUSE_CHARACTERS]}") from None
        yield draft, flaw


def stream_drafts(
    path: Path,
    shown_as: str | None = None,
    rubric_field: str = RUBRIC_FIELD,
    set_aside: list[SetAside] | None = None,
) -> Iterator[Draft]:
    """Every record of a file, unchecked but for its types and size. Says what it sets aside."""
    name = shown_as or str(path)
    flawed: list[SetAside] = []
    waiting: list[Draft] = []
    benchmark_has_rubrics = set()
    for draft, flaw in _drafts(path, name, rubric_field):
        if draft.id.startswith("diagbench-"):
            benchmark_has_rubrics.add(bool(draft.rubrics))
        if flaw:
            flawed.append(SetAside(draft.read_from, draft.id, flaw))
        elif waiting or draft.id.startswith(ID_PREFIX):  # its options depend on later records
            waiting.append(draft)
        else:
            yield draft
    offer_every_diagnosis([waiting])
    yield from waiting
    if benchmark_has_rubrics == {False}:
        notify(f"{name}: no case has rubrics under {rubric_field!r}")
    for reason, count in Counter(item.reason for item in flawed).items():
        ids = [item.id for item in flawed if item.reason == reason]
        listed = ", ".join(ids[:5]) + (", ..." if count > 5 else "")
        notify(f"{name}: set aside {count} because {reason}: {listed}")
    if set_aside is not None:
        set_aside += flawed


def read_drafts(
    path: Path, shown_as: str | None = None, rubric_field: str = RUBRIC_FIELD
) -> Reading:
    """All of `stream_drafts`, with what it sets aside."""
    set_aside: list[SetAside] = []
    return Reading(list(stream_drafts(path, shown_as, rubric_field, set_aside)), set_aside)


def read_cases(path: Path, rubric_field: str = RUBRIC_FIELD) -> list[Case]:
    """The cases of a file in any supported format."""
    cases = [Case.from_draft(draft) for draft in stream_drafts(path, None, rubric_field)]
    if not cases:
        raise InputError(f"{path}: there are no cases")
    return cases
