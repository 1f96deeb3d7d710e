"""Reading a file of cases. Each record's format is recognised by its fields."""

import os
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from diagtree.data.case import MAX_RECORD_CHARACTERS, Case, Draft, key_meant, lettered
from diagtree.data.formats import exams, questions
from diagtree.data.tables.cells import without_own_keys
from diagtree.data.tables.delimited import delimited_table
from diagtree.data.tables.records import from_columns, table_records
from diagtree.data.tidying import tidy_json
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import first_lines, read_json, read_jsonl
from diagtree.utils.terminal import notify
from diagtree.utils.text import fold, squeeze

Records = Iterator[tuple[str, str | None, Any]]
"""Each record, with where it is and any key that it stands under."""

MAX_DOCUMENT_BYTES = 500_000_000
_MAX_CAUSE_CHARACTERS = 500
_SPOOL_MEMORY_BYTES = 100_000
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".parquet", ".docx", ".pdf", ".zip", ".gz")
_MARKS_OF_ONE_RECORD = frozenset(
    ["opening", "vignette", "extrainfo", "answeridx", "osceexamination", "generatecase"]
) | {"casesummary", "expsxs"}
_FORMAT_WITH: dict[str, Any] = {
    "extra_info": questions.AtpoRecord,
    "answer_idx": questions.MediqRecord,
    **dict.fromkeys(["exp_sxs", "imp_sxs"], questions.SymptomsRecord),
    "OSCE_Examination": exams.AgentClinicRecord,
    "generate_case": exams.MedRBenchRecord,
    **dict.fromkeys(["case_summary", "final_diagnosis"], exams.DiagBenchRecord),
}


class Spool:
    """Keeps cases in a temporary file, for whatever depends on the cases that follow them."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        self._diagnoses = questions.Diagnoses()

    def add(self, draft: Draft) -> int:
        """Gives the offset to read it at."""
        self._diagnoses.add(draft)
        offset = self._file.seek(0, os.SEEK_END)
        pickle.dump(draft, self._file)
        return offset

    def read(self, offsets: Iterable[int]) -> Iterator[Draft]:
        return self._diagnoses.offer(map(self._load, offsets))

    def _load(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)

    def close(self) -> None:
        self._file.close()


def read_cases(path: Path, rubric_field: str = "rubrics") -> list[Case]:
    """The cases of a file in any supported format."""
    cases = [Case.from_draft(draft) for draft in read_drafts(path, None, rubric_field)]
    if not cases:
        raise InputError(f"{path}: there are no cases")
    return cases


def read_drafts(
    path: Path,
    shown_as: str | None = None,
    rubric_field: str = "rubrics",
    set_aside: list[dict[str, str]] | None = None,
) -> Iterator[Draft]:
    """Every record of a file, unchecked but for its types and size.

    A flawed record of a public set goes to `set_aside`, since its user cannot mend the source.
    """
    name = shown_as or str(path)
    stem, flawed, benchmark_has_rubrics = Path(name).stem, [], set()
    waiting: list[int] = []
    with closing(Spool()) as spool:
        for place, (origin, key, record) in enumerate(_records(path, name)):
            try:
                draft, flaw = _read_record(record, stem, key or place, origin, rubric_field)
                draft.check_limits()
            except ValueError as error:
                raise InputError(f"{origin}: {explain(error)[:_MAX_CAUSE_CHARACTERS]}") from None
            if draft.id.startswith("diagbench-"):
                benchmark_has_rubrics.add(bool(draft.rubrics))
            if flaw:
                flawed.append({"origin": origin, "id": draft.id, "reason": flaw})
            elif waiting or draft.id.startswith(questions.SYMPTOMS_PREFIX):
                waiting.append(spool.add(draft))  # its options depend on later records
            else:
                yield draft
        yield from spool.read(waiting)
    if benchmark_has_rubrics == {False}:
        notify(f"{name}: no case has rubrics under {rubric_field!r}")
    for reason, count in Counter(item["reason"] for item in flawed).items():
        ids = [item["id"] for item in flawed if item["reason"] == reason]
        listed = ", ".join(ids[:5]) + (", ..." if count > 5 else "")
        notify(f"{name}: set aside {count} because {reason}: {listed}")
    if set_aside is not None:
        set_aside += flawed


def _records(path: Path, name: str) -> Records:
    suffix, stem = Path(name).suffix.lower(), Path(name).stem
    if suffix in _UNSUPPORTED:
        raise InputError(f"{name}: {suffix} is not read; save it as .xlsx, .csv, .json or .jsonl")
    if suffix in (".xlsx", ".xlsm"):
        from diagtree.data.tables.workbook import workbook_table

        return table_records(workbook_table(path, name), stem)
    if suffix in (".csv", ".tsv") or (suffix == ".txt" and first_lines(path, 1, 1)[0] not in "{["):
        return table_records(delimited_table(path, name), stem)
    return _tidied(_json_records(path, name))


def _tidied(records: Records) -> Records:
    for origin, key, record in records:
        try:
            yield origin, key, tidy_json(record)
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None


def _json_records(path: Path, name: str) -> Records:
    if _is_json_lines(path, name):
        for line, record in read_jsonl(path, MAX_RECORD_CHARACTERS):
            yield f"{name}:{line}", None, record
        return
    if path.is_file() and path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{name}: past the limit of {MAX_DOCUMENT_BYTES:,} bytes for JSON; use JSON Lines"
        )
    records = _unwrapped(read_json(path))
    if isinstance(records, dict):
        yield from ((f"{name}, record {key}", key, value) for key, value in records.items())
    else:
        yield from ((f"{name}, record {n}", None, one) for n, one in enumerate(records, start=1))


def _is_json_lines(path: Path, name: str) -> bool:
    """Either kind is often saved under the other's suffix."""
    first, second = first_lines(path, 2, MAX_RECORD_CHARACTERS)
    if Path(name).suffix.lower() == ".json":
        return first.startswith("{") and first.endswith("}") and second.startswith("{")
    return not (first == "{" or first.startswith("["))


def _unwrapped(document: Any) -> list[Any] | dict[str, Any]:
    """A list of records, or records by their keys."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if isinstance(document.get("opening"), dict):  # by column, as pandas writes by default
        rows: dict[str, dict[str, Any]] = {}
        for name, column in document.items():
            for row, value in column.items() if isinstance(column, dict) else ():
                rows.setdefault(row, {})[name] = value
        return list(rows.values())
    if not _MARKS_OF_ONE_RECORD.isdisjoint(map(squeeze, document)):
        return [document]
    lists = [key for key, value in document.items() if isinstance(value, list)]
    if len(lists) == 1 and squeeze(lists[0]) in ("cases", "data", "records"):
        return list(document[lists[0]])
    return document


def _read_record(
    record: Any, set_name: str, label: int | str, origin: str, rubric_field: str
) -> tuple[Draft, str | None]:
    """With any flaw. `label` is the record's key, or else its place in the file."""
    if not isinstance(record, dict):
        raise ValueError("expected an object")
    ours = Draft.respelt(record)
    marks = [] if "opening" in ours else [key for key in _FORMAT_WITH if key in record]
    if not marks:
        return _settled(_own_draft(ours, label if isinstance(label, str) else None), origin), None
    public = _FORMAT_WITH[marks[0]].model_validate(record | {"rubrics": record.get(rubric_field)})
    draft = _settled(public.draft(set_name, label), origin)
    checked = isinstance(public, questions.AtpoRecord | questions.MediqRecord)
    return draft, _flaw(draft, public.answer) if checked else None


def _own_draft(record: dict[str, Any], key: str | None) -> Draft:
    """Our format, as people and their tools write it. `key` is its id, unless it has one."""
    if isinstance(record.get("choices"), list | dict) and "options" not in record:
        record = {"options" if name == "choices" else name: value for name, value in record.items()}
    fields = {"id": key, **from_columns(record), "read_from": None}
    if not fields.get("opening") and "vignette" in fields:
        fields["opening"] = fields.pop("vignette")
    if isinstance(options := fields.get("options"), list):
        options = lettered(options)
    if isinstance(options, dict):  # a table's export has every column in every record
        fields["options"] = without_own_keys(
            {key: text for key, text in options.items() if text not in (None, "")}
        )
    if isinstance(results := fields.get("exams"), dict) and "name" not in results:
        fields["exams"] = [{"name": name, "result": result} for name, result in results.items()]
    return Draft.model_validate(fields)


def _settled(draft: Draft, origin: str) -> Draft:
    """With its answer as a key, and its options in order, which a JSON object does not keep."""
    options, answer = draft.options, draft.answer
    if all(len(key) == 1 for key in options):
        options = dict(sorted(options.items()))
    if options and answer and answer not in options:
        answer = key_meant(answer, options)
    return draft.model_copy(update={"options": options, "answer": answer, "read_from": origin})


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
