"""A part of a set: the cases with some of its answers."""

from collections.abc import Iterable, Iterator, Sequence

from diagtree.data.case import Draft, lettered
from diagtree.utils.errors import InputError
from diagtree.utils.text import fold


def with_answers(
    drafts: Iterable[Draft], answers: Sequence[str], name: str, *, knows_all: bool
) -> Iterator[Draft]:
    """Their other options go too, and so does a case that is left with no choice. In a set that
    `knows_all` the answers, one that never occurs is taken to be misspelt."""
    wanted, known, count = set(map(fold, answers)), set[str](), 0
    for draft in drafts:
        known.update(map(fold, [draft.truth, *draft.options.values()]))
        options = lettered(text for text in draft.options.values() if fold(text) in wanted)
        if fold(draft.truth) in wanted and len(options) != 1:
            answer = next((key for key in options if options[key] == draft.truth), draft.answer)
            count += 1
            lists = {
                field: tuple(name for name in getattr(draft, field) if fold(name) in wanted)
                for field in ("true_differential", "severe_conditions")
            }
            yield draft.model_copy(update={"options": options, "answer": answer, **lists})
    if knows_all and (unknown := [answer for answer in answers if fold(answer) not in known]):
        raise InputError(f"{name}: no case has the answer or option {unknown[0]!r} of data.answers")
    if not count:
        raise InputError(f"{name}: data.answers leaves no case with a choice of answers")
