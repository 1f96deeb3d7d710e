"""The columns of a clinician's sheet, whose titles are part of what they say."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from diagtree.data.case import Draft, Exam
from diagtree.data.formats.ours import own_draft
from diagtree.data.vignettes import by_sentence, split_sentences
from diagtree.utils.text import fold, squeeze, without_bullets

_BRACKETED = re.compile(r"(\S.*?) ?[(\[\uff08]([^()\[\]]+)[)\]\uff09]")
_UNIT = re.compile(
    r"(?:.+?)?/ ?(?:[dmcu\u03bc]?l|mm3|min|hr?|24 ?h|[hl]pf|k?g|m2|m?mol|1\.73 ?m2)|%|\u00b0 ?[cf]"
    r"|[kmnpu\u03bc]?g|[fm]l|[cm]m|mm ?hg|kpa|bpm|lbs?|m?s|years?|yrs?|months?|weeks?|days?|hours?"
)
# A number, a range or a blood pressure, before any flag or remark.
_MEASURED = re.compile(
    r"[^\d(]{0,8}\d[\d.,/\uff0e-]*(?:[eE][-+]?\d+)?(?=$| ?[(*\u2191\u2193]| [HL]$)"
)
_BLANKS = ("", "NaN", "nan", "NULL")  # as programs export a gap
_DASHES = ("-", "--", "\u2013", "\u2014")
_NOT_DONE = ("notdone", "notperformed", "notordered", "notmeasured", "nottested")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(["valid", "validation", "val", "dev"], "valid")


class Cell(NamedTuple):
    field: str
    """The key of `data.fields` that names its column."""
    title: str
    text: str


def name_and_unit(title: str) -> tuple[str, str]:
    """`CRP (mg/L)` has a unit, and `X-ray (chest)` has none."""
    title = " ".join(title.split()).rstrip(": ")
    found = _BRACKETED.fullmatch(title)
    return (found[1], found[2]) if found and _UNIT.fullmatch(fold(found[2])) else (title, "")


def sheet_draft(
    record: dict[str, Any], cells: Sequence[Cell], key: str | None, origin: str, *, atomize: bool
) -> Draft:
    """`record` has what the other columns hold."""
    if opening := "\n".join(_stated(cells, "opening")):
        record = record | {"opening": opening}
    draft = own_draft(record, key)
    if atomize and (draft.vignette or not opening):
        draft = by_sentence(draft.model_copy(update={"read_from": origin}))
    told = (one for c in cells if c.field == "history" for one in split_sentences(c.text))
    facts = [
        *(one for one in told if squeeze(one) and one not in _BLANKS),
        *_stated(cells, "findings"),
    ]
    exams = [Exam(name=name, result=result) for name, result in _values(cells, "exams")]
    return draft.model_copy(
        update={"facts": (*draft.facts, *dict.fromkeys(facts)), "exams": (*draft.exams, *exams)}
    )


def placed(draft: Draft, cells: Sequence[Cell]) -> Draft:
    """With its patient and its split, if it has their columns. May raise a ValueError."""
    update = {}
    for field, title, text in cells:
        if field == "group":  # a spreadsheet may make 7 or 7.0 of 007
            update["kept_with"] = re.sub(r"\A0*(\d+)(?:\.0)?\Z", r"\1", fold(text))
        elif field == "split":
            if squeeze(text) and squeeze(text) not in _SPLITS:
                raise ValueError(
                    f"column {title!r}: {text[:40]!r} is not train, valid, test or a blank"
                )
            update["kept_in"] = _SPLITS.get(squeeze(text), "")
    if update.get("kept_with") in (*_DASHES, *map(fold, _BLANKS)):
        update["kept_with"] = ""
    return draft.model_copy(update=update) if update else draft


def _stated(cells: Sequence[Cell], field: str) -> Iterator[str]:
    for name, value in _values(cells, field):
        line = "; ".join(filter(None, without_bullets(value.splitlines())))
        yield f"{name} {line}" if name.endswith("?") else f"{name}: {line}"


def _values(cells: Sequence[Cell], field: str) -> Iterator[tuple[str, str]]:
    """Those that are filled in, by name. A unit moves from the title to the number."""
    cells = [cell for cell in cells if cell.field == field]
    titles = [name_and_unit(cell.title) for cell in cells]
    counts = Counter(fold(name) for name, _ in titles)
    for (name, unit), (*_, text) in zip(titles, cells, strict=True):
        # Where no number is expected, a dash may mean negative.
        is_a_gap = text in _DASHES and (unit or field == "opening")
        if text in _BLANKS or is_a_gap or (field == "exams" and squeeze(text) in _NOT_DONE):
            continue
        if unit and (number := _MEASURED.match(text)):
            text = f"{number[0]}{'' if unit == '%' else ' '}{unit}{text[number.end() :]}"
        yield f"{name} ({unit})" if unit and counts[fold(name)] > 1 else name, text
