"""How large a case or a dialogue may be. Each limit is far above real use."""

from diagtree.data.case import Draft

MAX_RECORD_CHARACTERS = 1_000_000
MAX_NAME_CHARACTERS = 5_000
MAX_NESTING = 32
MAX_ITEMS = 1_000
MAX_COLUMNS = 5_000
MAX_DOCUMENT_BYTES = 500_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000
MAX_INFLATION = 100
_LISTS = ("options", "facts", "exams", "key_exams", "unsafe_exams", "reference", "rubrics")


def check_limits(draft: Draft) -> None:
    """Raises a ValueError for a list or a name that is too long."""
    for name in _LISTS:
        if len(getattr(draft, name) or ()) > MAX_ITEMS:
            raise ValueError(f"{name} has more than the limit of {MAX_ITEMS:,} items")
    names = [draft.id, draft.answer, *draft.options.values(), *(exam.name for exam in draft.exams)]
    names += [*(draft.key_exams or ()), *draft.unsafe_exams, *(s.exam for s in draft.reference)]
    if len(longest := max(names, key=len)) > MAX_NAME_CHARACTERS:
        raise ValueError(
            f"{longest[:30]!r}... is longer than the limit of {MAX_NAME_CHARACTERS:,} characters "
            "for an id, an answer, an option or the name of an exam"
        )
