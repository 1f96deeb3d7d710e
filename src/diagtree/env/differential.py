"""A ranked answer with probabilities: how it is written, and how it is read."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import dropwhile
from statistics import fmean
from typing import NamedTuple

from diagtree.env.actions import REASON, Action, Answer, Unparsed
from diagtree.env.parsing import parse_reply, question_in
from diagtree.utils.text import LIST_ITEM, fold, without_markup, without_thinking

TOP = 3
INSTRUCTION = (
    "Give your diagnosis as a differential: the likeliest conditions, each with its probability, "
    'as in "Name (70%); Name (20%); Name (5%)". Honest probabilities score best.'
)
PERCENTS = (1, 2, *range(5, 100, 5), 98)
"""Those that we write. A small model has a token for each."""

_PERCENT = re.compile(r" \(\d+%\);")
_REASON = re.compile(rf"{REASON.pattern}.*", re.IGNORECASE)
_HEADING = re.compile(
    r"^[#> \t-]*(?:\w+ )?differential(?: diagnos[ei]s)?[ \t]*(?::|$)", re.I | re.M
)
_CHANCE = (
    r"(?<![\w.])(?:(?:(?P<low>\d{1,2})%?(?:[-\u2013]| to ))?(?P<percent>\d{1,3}(?:[.,]\d+)?)"
    r" ?[%\uff05]|(?P<share>[01]?\.\d+)(?!\w))"
)
_NUMBERED = r"""[\s"'{\[|\u2022*-]*+(?:\d{1,2}(?:[.)]| \|)\s+)?+"""
_NAME_FIRST = re.compile(
    rf"""{_NUMBERED}(?P<name>[^;]{{1,200}}?)"""
    r"""(?P<gap>[\s"':=,(\[|\uff08\uff1a\u2013\u2014-]{1,12}+)"""
    r"(?:(?:p|probability|confidence|likelihood|about|around|approximately)[ :=]{1,3})?"
    rf"[~<>\u2248]?{_CHANCE}(?:[^;,)\]\d]{{0,20}}[)\]\uff09])?",
    re.IGNORECASE,
)
_CHANCE_FIRST = re.compile(
    rf"{_NUMBERED}\(?{_CHANCE}(?P<gap>[\s):\u2013\u2014-]++)(?P<name>.+?)(?=[;,] \(?[\d.]|;|$)"
)
_NEXT = re.compile(
    r"\s*(?:[.,\uff0c]\s*(?:and |or )?|[^;\uff1b]*+[;\uff1b]\s*|and |or |(?=\d{1,2}[.)]\s))"
)
_ON_ITS_OWN_LINE = re.compile(
    r"\.?\n[ \t*-]*+(?:probability|confidence|likelihood)[ \t]*[:=]\s*", re.IGNORECASE
)
_PROSE = re.compile(r"\b(?:is|are|was|were|has|have|had|of|about|at|in)\Z", re.IGNORECASE)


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
    """Each item may have a reason. An answer's own words come before any list under a heading.
    Without a marker or a question, such a list is an answer, and so is one with probabilities."""
    if not isinstance(action, Answer | Unparsed):
        return action
    plain = without_markup(re.sub(r"(?m)^[ \t]*\* ", "- ", without_thinking(reply)))
    text = _ON_ITS_OWN_LINE.sub(": ", _REASON.sub("", plain))
    if isinstance(marked := parse_reply(text), Answer):
        return marked if any(_with_chances(marked.text)) else action
    if isinstance(action, Answer) or question_in(reply):
        return action
    headed = _HEADING.split(text)[1:]
    if headed or len([*_with_chances(text)]) > 1:
        return Answer(headed[-1] if headed else text)
    return action


def read(text: str, name_of: Callable[[str], str | None]) -> tuple[Candidate, ...]:
    """The likeliest first, and the rest as written: ranked by their probabilities, a severe
    condition could be kept in the top three only by overstating it. An item that `name_of` finds no
    one name in is left out.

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
    scaled = [Candidate(name, round(chance / total, 9)) for name, chance in merged.values()]
    top = max(scaled, key=lambda one: one.probability, default=None)
    return tuple(sorted(scaled, key=lambda one: one is not top))


def _with_chances(text: str) -> Iterator[tuple[str, float]]:
    """The list starts the text, below any heading, and takes the lines that look like its first.
    Lines that are indented, or that stand between numbered ones, explain an item."""
    lines = [line for line in text.splitlines() if line.strip()]
    lines = list(dropwhile(lambda line: _is_a_heading(line.strip()), lines))
    if not lines or not any(_on_one_line(lines[0])):
        return
    form = _form_of(lines[0])
    for line in lines:
        indent, mark = _form_of(line)
        if mark == form[1] and (indent <= form[0] + 1 or mark == "1"):
            if not (items := [*_on_one_line(line)]) and not mark:
                return
            yield from items


def _is_a_heading(line: str) -> bool:
    return not re.search(r"\d", line) and (line.endswith(":") or line.startswith("|"))


def _form_of(line: str) -> tuple[int, str]:
    """Its indent, and its bullet: `1` for any number."""
    mark = LIST_ITEM.match(line.strip())
    bullet = "" if not mark else "1" if mark[0][0].isdigit() else "-"
    return len(line) - len(line.lstrip()), bullet


def _on_one_line(line: str) -> Iterator[tuple[str, float]]:
    """Further items must be written as the first is, or a figure in a remark would be one."""
    form = _CHANCE_FIRST if _CHANCE_FIRST.match(line) else _NAME_FIRST
    found = form.match(line)
    gap = found and found["gap"].strip()
    while found and found["gap"].strip() == gap and not _PROSE.search(found["name"]):
        percents = [float(one.replace(",", ".")) for one in found.group("low", "percent") if one]
        yield found["name"], fmean(percents) / 100 if percents else float(found["share"])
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
