"""A part of a set: the cases with some of its answers."""

from collections.abc import Iterable, Iterator, Sequence

from diagtree.data.case import Draft, lettered
from diagtree.utils.errors import InputError
from diagtree.utils.text import fold


def with_answers(drafts: Iterable[Draft], answers: Sequence[str], name: str) -> Iterator[Draft]:
    """Their other options go too. A misspelt answer is refused, as it would only shrink the set."""
    wanted, known, count = set(map(fold, answers)), set[str](), 0
    for draft in drafts:
        known.update(map(fold, [draft.truth, *draft.options.values()]))
        if fold(draft.truth) in wanted:
            options = lettered(text for text in draft.options.values() if fold(text) in wanted)
            answer = next((key for key in options if options[key] == draft.truth), draft.answer)
            count += 1
            yield draft.model_copy(update={"options": options, "answer": answer})
    if unknown := [answer for answer in answers if fold(answer) not in known]:
        raise InputError(f"{name}: no case has the answer or option {unknown[0]!r} of data.answers")
    if not count:
        raise InputError(f"{name}: no case has one of data.answers as its answer")
