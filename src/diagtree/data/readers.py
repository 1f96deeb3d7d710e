"""Reading a set of cases. Each record's format is recognised by its fields."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain, islice, product, starmap
from pathlib import Path
from typing import Any, NamedTuple

from diagtree.data import flaws
from diagtree.data.case import Case, Draft, key_meant
from diagtree.data.config import FieldMap, Reading, setting_or_flag
from diagtree.data.files import Layouts, Record, file_records
from diagtree.data.formats import (
    craft_md,
    ddxplus,
    dxbench,
    exams,
    medmcqa,
    medqa,
    medxpertqa,
    mmlu,
    questions,
)
from diagtree.data.formats.ours import own_draft
from diagtree.data.formats.record import PublicRecord, Question, Source, spelt_as
from diagtree.data.hub import HubSet, is_on_hub
from diagtree.data.indexes import Indexes, Numbering, is_numbered, is_unlike_options
from diagtree.data.mapping import lacking, mapped_header, mapped_record, own_cells, without_private
from diagtree.data.names import built_in_names
from diagtree.data.proposal import proposal
from diagtree.data.sheet import Cell, placed, sheet_draft
from diagtree.data.spool import Spool
from diagtree.data.tables.header import Header, NoHeaderError, Row, as_header, foreign_header
from diagtree.data.tables.records import OWN_CELLS
from diagtree.data.vignettes import by_sentence
from diagtree.utils.errors import InputError, explain
from diagtree.utils.terminal import notify, printable
from diagtree.utils.text import squeeze

_FORMATS: tuple[type[PublicRecord], ...] = (
    questions.AtpoRecord,
    medqa.MedQaRecord,
    questions.MediqRecord,
    questions.SymptomsRecord,
    exams.AgentClinicRecord,
    exams.MedRBenchRecord,
    exams.DiagBenchRecord,
    medmcqa.MedMcqaRecord,
    medxpertqa.MedXpertQaRecord,
    mmlu.MmluRecord,
    mmlu.MmluLikeRecord,
    mmlu.MmluRow,
    craft_md.CraftMdRecord,
    dxbench.DxBenchRecord,
    ddxplus.DdxPlusRecord,
)
"""The first that recognises a record reads it."""
BESIDE = [name for one in _FORMATS for name in one.beside]
_MAX_CAUSE_CHARACTERS = 500
_RECORDS_SEARCHED = 20
_BARE = re.compile(r"[\d.,]+|y(?:es)?|no?|true|false", re.IGNORECASE)
_HINT = f"For a layout of your own, map its fields with {setting_or_flag('fields', '--field')}"


def read_cases(path: Path, reading: Reading | None = None) -> list[Case]:
    """The cases of a file in any supported format, or of a data set on the hub."""
    return list(stream_cases(path, reading))


def stream_cases(path: Path, reading: Reading | None = None) -> Iterator[Case]:
    drafts = read_drafts(path, None, reading)
    if (first := next(drafts, None)) is None:
        raise InputError(f"{path}: there are no cases")
    return map(Case.from_draft, chain([first], drafts))


def set_name(path: Path) -> str:
    return HubSet.named(path).set_name if is_on_hub(path) else path.stem


def read_drafts(
    path: Path,
    shown_as: str | None = None,
    reading: Reading | None = None,
    set_aside: list[dict[str, str]] | None = None,
) -> Iterator[Draft]:
    """Every record of a set, unchecked but for its types and size.

    A flawed record of a public set goes to `set_aside`.
    """
    reading, name = reading or Reading(), shown_as or str(path)
    files = [(path, name)]
    if is_on_hub(path):
        name, files = str(hub := HubSet.named(path)), hub.fetch(BESIDE)
    layouts = Layouts(partial(_header_of, reading.fields), partial(_is_one_record, reading.fields))
    records = chain.from_iterable(file_records(*file, layouts) for file in files)
    try:
        reader = _Reader(name, Source(set_name(Path(name)), files[0][0].parent, reading), records)
    except NoHeaderError as error:
        rows = [list(row.cells.values()) for row in error.rows]
        raise _unknown_layout(name, reading.fields, rows) or error from None
    count = 0
    for draft in reader.drafts():
        count += 1
        yield by_sentence(draft) if reading.atomize and not reader.is_a_sheet else draft
    reader.report(count)
    if set_aside is not None:
        set_aside += reader.flawed


def _unknown_layout(name: str, fields: FieldMap, rows: list[list[str]]) -> InputError | None:
    """The mapped name that the likeliest header lacks, and the settings that would read it."""
    cause = "found no header with diagtree's titles, so settings must say what its columns hold"
    missing = min((lacking(fields, [dict.fromkeys(row, "")]) for row in rows), key=len)
    if missing:
        cause = f"it has no column {missing[0]!r}, which data.fields names"
    if proposed := proposal(name, rows):
        return InputError(f"{name}: {cause}.\n{proposed}")
    return InputError(f"{name}: {cause}") if 0 < len(missing) < len(fields.needed()) else None


class _Read(NamedTuple):
    draft: Draft
    numbering: Numbering
    is_public: bool


class _Reader:
    """Reads one set. Its first records tell whether it is in a public or a mapped layout."""

    def __init__(self, name: str, source: Source, records: Iterator[Record]) -> None:
        self.flawed: list[dict[str, str]] = []
        self.is_a_sheet = False
        self._name, self._source = name, source
        self._telling: list[str] = []
        self._has_bare_facts = False
        self._unread: dict[str, None] = {}
        self._has_rubrics: set[bool] = set()
        self._ids: set[str] = set()
        self._format: type[PublicRecord] | None = None
        self._is_mapped = False
        head = list(islice(records, _RECORDS_SEARCHED))
        self._records = chain(iter(head), records)
        if objects := [one for one in head if isinstance(one.value, dict) and not one.is_ours]:
            self._recognise([one.value for one in objects], objects[0].origin)

    def _recognise(self, values: list[dict[str, Any]], origin: str) -> None:
        fields = self._source.reading.fields
        missing = lacking(fields, values)
        self._is_mapped = bool(fields.needed()) and not missing
        if self._is_mapped:
            return
        if not (is_ours := any(map(_is_ours, values))):
            self._format = next(filter(None, map(_format_of, values)), None)
        cause = missing and f"it has no field {missing[0]!r}, which data.fields names"
        if not (is_ours or self._format):
            keys = flaws.listed([repr(key[:30]) for key in values[0]])
            cause = cause or f"opening is missing. {_HINT}"
            proposed = proposal(self._name, [list(values[0])])
            more = f"\n{proposed}" if proposed else ""
            raise InputError(f"{origin}: {cause}. Its fields are: {keys}{more}")
        if cause:
            notify(f"{self._name}: {cause}, so it is read without that mapping")

    def drafts(self) -> Iterator[Draft]:
        """A case waits if its options or its answer depend on later records."""
        indexes = Indexes(self._name, self._source.reading.index_from)
        waiting: dict[int, tuple[Numbering, bool]] = {}
        with closing(Spool()) as spool:
            for read in filter(None, starmap(self._read, enumerate(self._records))):
                draft, numbering, is_public = read
                indexes.add(draft)
                if waiting or is_numbered(draft) or draft.id.startswith(questions.SYMPTOMS_PREFIX):
                    waiting[spool.add(draft)] = numbering, is_public
                else:
                    yield draft
            for draft, about in zip(spool.read(waiting), waiting.values(), strict=True):
                numbering, is_public = about
                draft = indexes.settled(draft, numbering)
                if is_public and (flaw := flaws.flaw_of_answer(draft)):
                    self._set_aside(draft.read_from, draft.id, flaw)
                else:
                    yield draft

    def _read(self, place: int, record: Record) -> _Read | None:
        """None for a record that is set aside. One past a limit never is."""
        kind = None
        if not (self._is_mapped or record.is_ours or _is_ours(record.value)):
            kind = _format_of(record.value) or self._format
        try:
            if isinstance(record.value, ValueError):
                raise record.value
            if not isinstance(record.value, dict):
                raise ValueError("expected an object")
            read = self._public(kind, record, place) if kind else self._own(record, place)
        except ValueError as error:
            cause = explain(error)[:_MAX_CAUSE_CHARACTERS]
            if not (kind and self._format):
                raise InputError(f"{record.origin}: {cause}") from None
            self._set_aside(record.origin, flaws.label_of(record), cause)
            return None
        try:
            if read:
                read.draft.check_limits()
        except ValueError as error:
            raise InputError(f"{record.origin}: {error}") from None
        return read

    def _own(self, record: Record, place: int) -> _Read:
        value, key, reading = record.value, record.key, self._source.reading
        if record.is_ours:
            cells = list(starmap(Cell, value.pop(OWN_CELLS, ())))
        elif self._is_mapped:
            cells = own_cells(reading.fields, value)
            value, unread = mapped_record(reading.fields, value)
            self._unread |= dict.fromkeys(unread)
        else:
            cells, value = self._placing(value), without_private(reading.fields, value)
        if record.is_row or self._is_mapped:
            key = key or f"{self._source.name}-{place + 1}"
        if is_a_row := any(cell.field not in ("group", "split") for cell in cells):
            self.is_a_sheet = True
            draft = sheet_draft(value, cells, key, record.origin, atomize=reading.atomize)
        else:
            draft = own_draft(value, key)
        draft = _settled(placed(draft, cells), record.origin)
        if is_a_row and draft.is_given_away_by("\n".join(draft.facts), built_in_names()):
            self._telling.append(draft.id)
        if reading.fields.facts:
            self._has_bare_facts |= any(map(_BARE.fullmatch, draft.facts))
        return _Read(draft, Numbering(unlike_options=is_unlike_options(draft, value)), False)

    def _placing(self, value: dict[str, Any]) -> list[Cell]:
        """The columns of the patient and of the split serve any layout."""
        fields = self._source.reading.fields
        if not (fields.group or fields.split):
            return []
        return own_cells(FieldMap(group=fields.group, split=fields.split), value)

    def _public(self, kind: type[PublicRecord], record: Record, place: int) -> _Read | None:
        value = record.value
        if has_rubrics := "rubrics" in kind.model_fields:
            field = self._source.reading.rubric_field
            value = value | {"rubrics": spelt_as([field], value).get(field)}
        public = kind.model_validate(value)
        draft = _settled(public.draft(self._source, record.key or place), record.origin)
        draft = placed(draft, self._placing(value))
        self._unread |= dict.fromkeys(public.unread())
        if has_rubrics:
            self._has_rubrics.add(bool(draft.rubrics))
        if flaw := flaws.flaw_of(draft, public.stated_answer()):
            self._set_aside(record.origin, draft.id, flaw)
            return None
        if draft.id in self._ids:
            self._set_aside(record.origin, draft.id, "an earlier record has its id")
            return None
        if kind.may_repeat_ids:
            self._ids.add(draft.id)
        is_index, unlike = public.answers_by_index(), is_unlike_options(draft, value)
        numbering = Numbering(kind.index_field, is_index, kind.usual_index_from, unlike)
        return _Read(draft, numbering, True)

    def _set_aside(self, origin: str, label: str, reason: str) -> None:
        self.flawed.append({"origin": origin, "id": label, "reason": reason})

    def report(self, count: int) -> None:
        """A public set of which nothing can be used is refused."""
        if self._format and not count:
            origin, reason = self.flawed[0]["origin"], self.flawed[0]["reason"]
            raise InputError(
                f"{origin}: {reason}. No record can be read in {self._format.title}'s layout. "
                f"{_HINT}"
            )
        notices = list(flaws.notices(self.flawed))
        if unread := list(map(repr, self._unread)):
            notices.append(f"these fields are not read: {flaws.listed(unread)}")
        if self._has_rubrics == {False}:
            notices.append(f"no case has rubrics under {self._source.reading.rubric_field!r}")
        for notice in notices:
            notify(printable(f"{self._name}: {notice}"))
        if self._telling:
            cases = f"{len(self._telling):,} cases: {flaws.listed(self._telling)}"
            notify(printable(f"warning: {self._name}: a fact names the diagnosis in {cases}"))
        if self._has_bare_facts:
            notify(
                f"warning: {printable(self._name)}: a fact is only a number, a yes or a no. To "
                "tell it with its title, move its column from data.fields.facts to "
                "data.fields.findings"
            )


@lru_cache(maxsize=256)
def _squeezed(keys: tuple[str, ...]) -> frozenset[str]:
    return frozenset(squeeze(key) for key in keys if not key.startswith("_"))


@lru_cache(maxsize=256)
def _format_with(keys: frozenset[str]) -> type[PublicRecord] | None:
    """An opening makes a record ours, and so does a vignette, unless it is a mere extra."""
    kind = next((kind for kind in _FORMATS if kind.recognises(keys)), None)
    if kind is None or "opening" in keys:
        return None
    if "vignette" in keys and (issubclass(kind, Question) or not kind.has_all_it_needs(keys)):
        return None
    return kind


def _format_of(value: Any) -> type[PublicRecord] | None:
    return _format_with(_squeezed(tuple(value))) if isinstance(value, dict) else None


def _is_ours(value: Any) -> bool:
    if not isinstance(value, dict) or _format_of(value):
        return False
    return not _squeezed(tuple(value)).isdisjoint(("opening", "vignette"))


def _is_one_record(fields: FieldMap, document: dict[str, Any]) -> bool:
    is_mapped = bool(fields.needed()) and not lacking(fields, [document])
    return is_mapped or _is_ours(document) or bool(_format_of(document))


def _header_of(fields: FieldMap, row: Row) -> Header | None:
    if header := mapped_header(fields, row):
        return header
    if header := as_header(row):
        if not (missing := lacking(fields, [dict.fromkeys(row.cells.values(), "")])):
            return header
        # What keeps a patient's rows together, or a column unread, holds all the same.
        rest = FieldMap(group=fields.group, split=fields.split, ignore=fields.ignore)
        notice = f"it has no column {missing[0]!r}, so it is read without data.fields' mapping"
        return (mapped_header(rest, row) or header)._replace(notice=notice)
    keys = _squeezed(tuple(row.cells.values()))
    if (kind := _format_with(keys)) and kind.has_all_it_needs(keys):
        return foreign_header(row)
    return _implied_header(row) if row.number == 1 and row.cells else None


def _implied_header(first: Row) -> Header | None:
    """A blank cell is an empty column, or else a gap in this one record."""
    for kind, places in product(_FORMATS, (list(first.cells), range(max(first.cells) + 1))):
        if titles := kind.titles_for([first.cells.get(place, "") for place in places]):
            return foreign_header(Row(0, dict(zip(places, titles, strict=True)), first.width))
    return None


def _settled(draft: Draft, origin: str) -> Draft:
    """With its answer as a key, and its options in order, which a JSON object does not keep."""
    options, answer = draft.options, draft.answer
    if all(len(key) == 1 for key in options):
        options = dict(sorted(options.items()))
    if options and answer and answer not in options and not is_numbered(draft):
        answer = key_meant(answer, options)
    return draft.model_copy(update={"options": options, "answer": answer, "read_from": origin})
