"""Records of a public set that cannot be used. Its user cannot mend them, so they are set aside."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from diagtree.data.case import Draft
from diagtree.data.files import Record
from diagtree.data.indexes import is_numbered
from diagtree.utils.text import fold, squeeze

_SHOWN = 20
_ID_KEYS = ("id", "caseid", "noteid", "pid")


def flaw_of(draft: Draft, stated_answer: str | None) -> str | None:
    """An answer that is a number is checked only when it has been settled."""
    if not draft.opening:
        return "it has no opening"
    if not draft.options_differ():
        return "an option is repeated"
    option = draft.options.get(draft.answer)
    if option and stated_answer and fold(option) != fold(stated_answer):
        return "the answer's text and letter disagree"
    return None if is_numbered(draft) else flaw_of_answer(draft)


def flaw_of_answer(draft: Draft) -> str | None:
    if not draft.answer:
        return "it has no answer"
    if draft.options and draft.answer not in draft.options:
        return "its answer is not one of its options"
    return None


def label_of(record: Record) -> str:
    """For a record that gave no case, and so has no id of ours."""
    fields = record.value if isinstance(record.value, dict) else {}
    ids = (value for key, value in fields.items() if value and squeeze(key) in _ID_KEYS)
    own = record.key or next(ids, None)
    return f"{own!s:.100}" if own else record.origin


def notices(flawed: Sequence[dict[str, str]]) -> Iterator[str]:
    labels = defaultdict(list)
    for item in flawed:
        labels[item["reason"]].append(item["id"])
    for reason, some in islice(labels.items(), _SHOWN):
        yield f"set aside {len(some)} because {reason}: {listed(some)}"
    if len(labels) > _SHOWN:
        yield f"set aside {len(flawed):,} in all"


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (", ..." if len(names) > _SHOWN else "")
