"""A ranked answer with probabilities: how it is written, and how it is read."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from heapq import nlargest
from typing import NamedTuple

from diagtree.env.actions import Action, Answer, Unparsed
from diagtree.env.parsing import parse_reply
from diagtree.utils.text import LIST_ITEM, fold, without_markup, without_thinking

TOP = 3
INSTRUCTION = (
    "Give your diagnosis as a differential: the likeliest conditions, each with its probability, "
    'as in "Name (70%); Name (20%); Name (5%)". Honest probabilities score best.'
)
PERCENTS = (1, 2, *range(5, 100, 5), 98)
"""Those that we write. A small model has a token for each."""

_PERCENT = re.compile(r" \(\d+%\);")
_REASON = re.compile(r"\breason[ \t]*[:\uff1a].*", re.IGNORECASE)
_HEADING = re.compile(
    r"^[#> \t-]*(?:\w+ )?differential(?: diagnos[ei]s)?[ \t]*(?::|$)", re.I | re.M
)
_CHANCE = r"(?<![\w.])(?:(?P<percent>\d{1,3}(?:[.,]\d+)?) ?[%\uff05]|(?P<share>[01]?\.\d+)(?!\w))"
_NUMBERED = r"""[\s"'{\[|\u2022*-]*(?:\d{1,2}[.)]\s+)?"""
_NAME_FIRST = re.compile(
    rf"""{_NUMBERED}(?P<name>[^;]{{1,200}}?)"""
    r"""(?P<gap>[\s"':=,(\[|\uff08\uff1a\u2013\u2014-]{1,12})"""
    rf"(?:(?:p|probability|confidence|about)[ :=]{{1,3}})?[~<]?{_CHANCE}"
    r"(?:[^;,)\]\d]{0,20}[)\]\uff09])?",
    re.IGNORECASE,
)
_CHANCE_FIRST = re.compile(
    rf"{_NUMBERED}\(?{_CHANCE}(?P<gap>[\s):\u2013\u2014-]+)(?P<name>.+?)(?=[;,] \(?[\d.]|;|$)"
)
_NEXT = re.compile(r"\s*(?:[;,\uff1b\uff0c]\s*(?:and |or )?|and |or |(?=\d{1,2}[.)]\s))")


class Candidate(NamedTuple):
    name: str
    """An option's key or, without options, a diagnosis in the doctor's words."""
    probability: float


def written(candidates: Sequence[Candidate]) -> str:
    """In this order. Each probability is rounded, and the largest then leaves room for the rest."""
    percents = [min(PERCENTS, key=lambda one: abs(one - 100 * p)) for _, p in candidates]
    largest = percents.index(max(percents))
    room = 100 - sum(percents) + percents[largest]
    percents[largest] = max(one for one in PERCENTS if one <= min(percents[largest], room))
    named = zip(candidates, percents, strict=True)
    return "; ".join(f"{name} ({percent}%)" for (name, _), percent in named)


def best_list(
    belief: Mapping[str, float],
    first: str | None = None,
    severe: Collection[str] = (),
    caution: float = 0.0,
) -> list[Candidate]:
    """`first`, or else the likeliest, and those of the others whose listing is worth the most.

    Listing a condition lowers the expected Brier score by the square of its probability. `caution`
    is what a severe miss costs, in the same units.
    """

    def worth(name: str) -> float:
        return belief[name] * (belief[name] + caution * (name in severe))

    first = first or max(belief, key=belief.__getitem__)
    others = nlargest(TOP - 1, (name for name in belief if name != first), key=worth)
    others.sort(key=lambda name: -belief[name])
    return [Candidate(name, belief[name]) for name in (first, *others)]


def up_to_first_name(reply: str) -> str:
    """Of a reply that `written` ends. Any other reply is given whole."""
    return _PERCENT.split(reply)[0]


def ranked_action(reply: str, action: Action) -> Action:
    """Each item may have a reason. A list under a heading, or with probabilities, is an answer."""
    if not isinstance(action, Answer | Unparsed):
        return action
    text = _REASON.sub("", without_markup(re.sub(r"(?m)^[ \t]*\* ", "- ", without_thinking(reply))))
    marked, *headed = parse_reply(text), *_HEADING.split(text)[1:]
    for listed in [marked.text] * isinstance(marked, Answer) + headed[-1:]:
        if any(_with_chances(listed)):
            return Answer(listed)
    if isinstance(action, Answer):
        return action
    return Answer(headed[-1] if headed else text) if headed or any(_with_chances(text)) else action


def read(text: str, name_of: Callable[[str], str | None]) -> tuple[Candidate, ...]:
    """The likeliest first. An item that `name_of` finds no one name in is left out.

    Without probabilities the items share certainty equally, and probabilities that sum past 1 are
    scaled down to it.
    """
    items = [*_with_chances(text)] or _in_equal_shares(text, name_of)
    merged: dict[str, Candidate] = {}
    for said, chance in items:
        if name := name_of(said):
            first, so_far = merged.get(fold(name), (name, 0.0))
            merged[fold(name)] = Candidate(first, so_far + chance)
    total = max(sum(one.probability for one in merged.values()), 1)
    scaled = (Candidate(name, round(chance / total, 9)) for name, chance in merged.values())
    return tuple(sorted(scaled, key=lambda one: -one.probability))


def _with_chances(text: str) -> Iterator[tuple[str, float]]:
    """The list ends at a line that is none of its items. An indented line explains an item."""
    margin = None
    for line in filter(str.strip, text.strip().splitlines()):
        indent, is_listed = len(line) - len(line.lstrip()), LIST_ITEM.match(line.strip())
        if margin is not None and indent > margin + 1 and not line.strip()[0].isdigit():
            continue
        items = [*_on_one_line(line)]
        if margin is not None and not (items or is_listed):
            return
        if items and margin is None:
            margin = indent
        yield from items


def _on_one_line(line: str) -> Iterator[tuple[str, float]]:
    """Further items must be written as the first is, or a figure in a remark would be one."""
    form = _CHANCE_FIRST if _CHANCE_FIRST.match(line) else _NAME_FIRST
    found = form.match(line)
    gap = found and found["gap"].strip()
    while found and found["gap"].strip() == gap:
        percent = found["percent"]
        yield (
            found["name"],
            float(percent.replace(",", ".")) / 100 if percent else float(found["share"]),
        )
        between = _NEXT.match(line, found.end())
        found = between and form.match(line, between.end())


def _in_equal_shares(text: str, name_of: Callable[[str], str | None]) -> list[tuple[str, float]]:
    first, *later = [line.strip() for line in text.strip().splitlines() if line.strip()] or [""]
    if LIST_ITEM.match(first) and later:
        items = [LIST_ITEM.sub("", line) for line in [first, *later] if LIST_ITEM.match(line)]
    elif ";" in first or not name_of(text):
        items = re.split(r";|\s(?=\d{1,2}[.)]\s)" + ("" if ";" in first else "|,"), first)
    else:
        items = [text]
    items = [LIST_ITEM.sub("", item.strip()) for item in items if item.strip()]
    return [(item, 1 / len(items)) for item in items]
