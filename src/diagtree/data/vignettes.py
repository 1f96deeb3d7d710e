"""Making a plain vignette into an opening and facts, at the ends of its sentences in any script."""

import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from diagtree.data.case import Draft
from diagtree.data.names import built_in_names
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify
from diagtree.utils.text import fold, without_bullets

AnyCase = TypeVar("AnyCase", bound=Draft)

_QUESTION_MARKS = ("?", "\uff1f", "\u061f", ":", "\uff1a")  # `The diagnosis is:` asks too
_CLOSERS = re.escape("\"')]\u00bb\u2019\u201d\u300d\u300f\uff09")
# Chinese and Japanese, Devanagari, Arabic and Urdu, Ethiopic, Armenian, Burmese and Khmer.
_OTHER_STOPS = "\u3002\uff01\uff1f\u0964\u0965\u061f\u06d4\u1362\u0589\u104b\u17d4"
_END = re.compile(rf"(?<![.!?])[.!?]++[{_CLOSERS}]*+(?=\s)|[{_OTHER_STOPS}]+[{_CLOSERS}]*")
_ASKS = re.compile(r"[?\uff1f\u061f](?!\w)")
_QUOTED = re.compile(r'"[^"]*"|\u201c[^\u201c\u201d]*\u201d|\u00ab[^\u00ab\u00bb]*\u00bb')
_ASKS_IN_WORDS = re.compile(
    r"^(?:which|what|select|choose|identify|calculate|arrange)\b"
    r"|\b(?:which|all|each)(?: one)? of the following\b",
    re.IGNORECASE,
)
# The options complete it: `The likeliest cause is`.
_UNFINISHED = re.compile(r"(?:[^\W\d]|[-=\u2026]|\.\.\.|\b(?:is|are|be|except)\.)$")
# In their usual letter case: `MS` and `400 ms` may end a sentence.
_TITLES = frozenset(["Dr", "dr", "Mr", "mr", "Mrs", "mrs", "Ms", "Prof", "St", "Sr", "Sra", "Mme"])
_NEVER_LAST = frozenset(
    ["e.g", "i.e", "vs", "cf", "approx", "vit", "y.o", "u.s", "z.b", "bzw", "ggf", "incl"]
)
_BEFORE_A_NUMBER = frozenset(
    ["no", "nr", "ca", "fig", "temp", "wt", "ht", "max", "resp", "tab", "p.o", "i.v", "i.m"]
)
_BEFORE_AN_ORDINAL = frozenset(["am", "dem", "der", "die", "das", "im", "vom", "zum", "zur"])
_WRAPPED_CHARACTERS = 50
_NEAR_CHARACTERS = 40


def story_of(case: Draft) -> tuple[list[str], str]:
    """The vignette's sentences, and the case's question: its own, or else the vignette's."""
    sentences = split_sentences(case.vignette or case.opening)
    start = _question_start(sentences, has_options=bool(case.options))
    asked = " ".join(sentences[start:])
    if start and fold(case.question) in ("", fold(asked)):
        return sentences[:start], case.question or asked
    return sentences, case.question


def _question_start(sentences: list[str], *, has_options: bool) -> int | None:
    """Options imply a question. It may lack its mark, or be followed by a note or a table."""
    if len(sentences) < 2:
        return None
    last = len(sentences) - 1
    if sentences[last].endswith(_QUESTION_MARKS) or _asks(sentences[last]):
        return last
    if not has_options:
        return None
    for place in range(last, 0, -1):
        if _asks(sentences[place]) or _ASKS_IN_WORDS.search(sentences[place]):
            return place
    return last if _UNFINISHED.search(sentences[last]) else None


def _asks(sentence: str) -> bool:
    """What the patient asks stands in quotes. A lone quote is a leftover of some export."""
    return bool(_ASKS.search(_QUOTED.sub("", sentence)))


def atomized(case: AnyCase, opening: str, facts: Sequence[str], atomized_by: str = "") -> AnyCase:
    """A case that has an opening besides its vignette keeps it."""
    opening = case.opening if case.vignette else opening
    told = {fold(sentence) for sentence in (opening, *split_sentences(opening))}
    changed = case.model_copy(
        update={
            "opening": opening,
            "question": story_of(case)[1],
            "facts": tuple(fact for fact in facts if fold(fact) not in told),
            "vignette": "",
            "atomized_by": atomized_by,
        }
    )
    try:
        changed.check_limits()
    except ValueError as error:
        raise InputError(f"{case.where()}: {error}") from None
    if any(changed.is_given_away_by(fact, built_in_names()) for fact in changed.facts):
        notify(f"warning: {case.where()}: a fact names its diagnosis")
    return changed


def by_sentence(case: AnyCase) -> AnyCase:
    """The first sentence is the opening. A case that has facts stays as it is."""
    sentences = [] if case.facts else story_of(case)[0]
    if not sentences:
        return case
    return atomized(case, sentences[0], sentences if case.vignette else sentences[1:])


def untold_warning(name: str, count: int) -> str:
    return (
        f"warning: {name}: {count:,} cases have a vignette besides their opening, and nobody is "
        "told it. To make it into facts, set data.fields.history=vignette"
    )


def split_sentences(text: str) -> list[str]:
    """Where in doubt it does not split: two facts in one do less harm than half of one."""
    cased = text != text.lower()
    sentences = []
    for line in _unwrapped(text):
        start = 0
        for end in _END.finditer(line):
            before = line[max(start, end.start() - _NEAR_CHARACTERS) : end.start()]
            after = line[end.end() : end.end() + _NEAR_CHARACTERS]
            if end[0][0] in _OTHER_STOPS or _is_an_end(before, after, cased=cased):
                sentences.append(line[start : end.end()].strip())
                start = end.end()
        sentences.append(line[start:].strip())
    return list(filter(None, sentences))


def _unwrapped(text: str) -> Iterator[str]:
    """The lines, less their bullets. One that stops short of its end runs on."""
    joined: list[str] = []
    lines = [line.strip() for line in text.splitlines()]
    for line, bare in zip(lines, without_bullets(lines), strict=True):
        if not (joined and bare == line and _runs_on(joined[-1], line)):
            yield " ".join(joined)
            joined = []
        joined.append(bare)
    yield " ".join(joined)


def _runs_on(line: str, following: str) -> bool:
    if not (line and following):
        return False
    if len(line) <= _WRAPPED_CHARACTERS:  # as an item of a list is, unless a sentence then ends
        goes_on = following.split()[0].islower() and bool(_END.search(f"{following} "))
        return goes_on and line[-1].isalpha() and line.count(" ") > 1
    return (
        following[0].islower() or line[-1] == "," or (following[0].isdigit() and line[-1].isalpha())
    )


def _is_an_end(before: str, after: str, *, cased: bool) -> bool:
    *earlier, last = [word.lstrip("([\"'") for word in before.split()[-2:]] or [""]
    following = "".join(after.split()[:1])
    if last in _TITLES or last.lower() in _NEVER_LAST:
        return False
    if following[:1].isdigit() and last.lower() in _BEFORE_A_NUMBER:
        return False
    if last.isdecimal() and "".join(earlier).lower() in _BEFORE_AN_ORDINAL:
        return False
    if len(last) == 1 and last.isupper() and (not earlier or earlier[0].rstrip(".") in _TITLES):
        return False  # an initial, unlike the letter in `vitamin D.`
    if following[:1].islower() and following == following.lower():  # unlike `pH` and `eGFR`
        return not cased and len(last) > 1 and "." not in last
    return True
