"""What the data suite needs to know of each case: a short row, so that no case need be kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from diagtree.data.case import Draft
from diagtree.data.names import built_in_names

_OPENING_SHOWN = 40


class Source(NamedTuple):
    name: str
    source: str
    drafts: Iterable[Draft]
    """They are gone through once."""


class CaseRow(NamedTuple):
    """Data Docs put the values that fail a check into their page as they are, so those that may
    are escaped: `id`, `also_in` and `named_in`."""

    where: str
    id: str | None
    opening: str | None
    answer: str | None
    options: str
    answer_is_an_option: bool
    options_differ: bool
    also_in: str | None
    other: str | None
    named_in: str | None
    leak: str | None


@dataclass(frozen=True)
class SetRows:
    name: str
    source: str
    rows: list[CaseRow]


def leak(draft: Draft) -> str | None:
    """The parts of a case that name its diagnosis."""
    names = built_in_names()
    texts = [draft.opening, *(exam.result for exam in draft.exams)]
    if not names.may_hold(" ".join(texts), draft.telling_phrases(names)):
        return None
    parts = ["the opening", *(f"the result of {exam.name}" for exam in draft.exams)]
    named = zip(parts, texts, strict=True)
    return ", ".join(part for part, text in named if draft.is_given_away_by(text, names)) or None


def _row(draft: Draft, also_in: str | None) -> CaseRow:
    named_in = leak(draft)
    return CaseRow(
        where=draft.where(),
        id=escape(draft.id) or None,
        opening=draft.opening[:_OPENING_SHOWN] or None,
        answer=draft.answer or None,
        options=draft.option_keys(),
        answer_is_an_option=not draft.answer or draft.answer_is_an_option(),
        options_differ=draft.options_differ(),
        also_in=also_in and escape(also_in),
        other=also_in,
        named_in=named_in and escape(named_in),
        leak=named_in,
    )


def tabulate(splits: Sequence[Sequence[Source]]) -> list[SetRows]:
    """A case may not be in two splits. It may be in two sets of one split, as in public sets."""
    tables = []
    earlier: dict[str, str] = {}
    for split in splits:
        seen = {}
        for case_set in split:
            rows = []
            for draft in case_set.drafts:
                fingerprint = draft.fingerprint() if len(splits) > 1 else ""
                rows.append(_row(draft, earlier.get(fingerprint)))
                seen[fingerprint] = rows[-1].where
            tables.append(SetRows(case_set.name, case_set.source, rows))
        earlier = seen | earlier
    return tables
