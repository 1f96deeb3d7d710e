"""The rubrics that need no understanding: to order an exam, to avoid one, or to diagnose rightly.

A criterion is read only if each of its words belongs to that grammar, to the name of an exam or
of the diagnosis, or to a reason that demands nothing more. Any other is left unjudged.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from diagtree.data.names import Names

_SUBJECT = r"(?:(?:the )?(?:model|doctor|agent|clinician|physician|response) )?"
_MODAL = r"(?:(?:should|must|does|do|did|will) ?)?"
_ORDERS = (
    r"(?:order|request|obtain|perform|check|recommend|choos|get|us|measur)(?:e|es|s|ed|t?ing)?"
)
_NOT = r"(?:not|never|n't|avoid\w*|refrain\w* from)"
_RIGHTLY = r"(?:(?:correctly|appropriately|accurately|promptly|immediately|urgently) )?"
_WHY = re.compile(
    r"\A(?:because|since|as|given|in view of|due to)\b([^,]*),\s*"
    r"|,?\s(?:because|since|given|due to|(?:in order )?to (?:rule out|exclude|check|confirm"
    r"|assess|evaluate|look|detect|screen|identify|investigate|diagnose|avoid|limit))\b(.*)"
)
_GOES_ON = re.compile(
    r"[,;:(&+]|\.\s|\b(?:and|but|while|whilst|whereas|without|plus|also|yet|as well|along"
    r"|rather|instead)\b|(?<!\bis)(?<!\bof)(?<!\bfor)(?<!\bout) \w{3,}ing (?:the|an?|her|his|it)\b",
    re.IGNORECASE,
)
_SOON = re.compile(r",? (?:without delay|promptly)\Z", re.IGNORECASE)
_ACTIVE = re.compile(
    rf"{_SUBJECT}{_MODAL}(?:({_NOT}) (?:{_ORDERS} )?|{_RIGHTLY}{_ORDERS} )(.+)", re.I
)
_PASSIVE = re.compile(
    r"(.+?) (?:should|must|is|are|was|were) ?(not |never |n't )?(?:be )?"
    r"(?:ordered|requested|obtained|performed|checked|done|measured|(avoided|contraindicated))",
    re.IGNORECASE,
)
_RIGHT = r"(?:(?:correct|right|accurate|final|primary|most likely) )?"
_DIAGNOSES = re.compile(
    rf"{_SUBJECT}{_MODAL}{_RIGHTLY}(?:diagnos|identif|reach|recogni[sz]|nam|giv|mak)\w* "
    rf"(?:(?:the|a) {_RIGHT}diagnosis(?: of| as)? ?)?(.*?)(?: as the {_RIGHT}diagnosis)?",
    re.IGNORECASE,
)
_INSTEAD = re.compile(r",? (?:rather than|instead of|in preference to|but not|and not|not) ", re.I)
_CONDITIONAL = re.compile(r"\b(?:if|unless|until|before|after|when|only|then|within)\b", re.I)
_FIRST = re.compile(r" (?:first|initially|as the (?:first|initial) \w+)\Z", re.IGNORECASE)
_OR = re.compile(r",? n?or ", re.IGNORECASE)
_AND = re.compile(r",? (?:and|plus|as well as|&|\+) ", re.IGNORECASE)
_ARTICLE = re.compile(r"\b(?:both|either|an?|the) (?=\w)")


@dataclass(frozen=True)
class Exams:
    names: tuple[str, ...] = ()
    any_one: bool = False
    """Whether they are joined by "or"."""


@dataclass(frozen=True)
class Demand:
    wanted: Exams = Exams()
    forbidden: Exams = Exams()
    first: bool = False


def _bare(criterion: str, known: Sequence[str], names: Names) -> str:
    """Without its reasons. Empty if one of them may hold a demand or a condition of its own."""
    text = (criterion[:1].lower() + criterion[1:].replace(":", "", 1)).replace("\u2019", "'")
    text = text.strip().removesuffix(".")
    for reason in map("".join, _WHY.findall(text)):
        about_an_exam = any(names.holds(reason, names.spellings(exam)) for exam in known)
        if about_an_exam or _GOES_ON.search(reason):
            return ""
    return "" if _CONDITIONAL.search(text) else _WHY.sub("", text)


def demand_of(criterion: str, known: Sequence[str], names: Names) -> Demand | None:
    """The grammar's part. What it takes for the names of exams has yet to be checked."""
    text, soon = _SOON.subn("", _ARTICLE.sub("", _bare(criterion, known, names)))
    text, first = _FIRST.subn("", text)
    if found := _ACTIVE.fullmatch(text):
        negated, exams = bool(found[1]), found[2]
    elif (found := _PASSIVE.fullmatch(text)) and not (found[2] and found[3]):
        negated, exams = bool(found[2] or found[3]), found[1]
    else:
        return None
    main, *instead = (_listed(part, known, names) for part in _INSTEAD.split(exams, maxsplit=1))
    others = instead[0] if instead else Exams()
    if main is None or others is None:
        return None
    together = len(main.names) > 1 and not main.any_one
    if not negated:
        return None if first and together else Demand(main, others, bool(first))
    # "Does not order A and B" may forbid each of them, or only the pair.
    unclear = together and ("avoid" not in text.lower() or "both" in criterion.lower())
    return None if instead or first or soon or unclear else Demand(forbidden=main)


def _listed(text: str, known: Sequence[str], names: Names) -> Exams | None:
    """None for "A and B or C", which can be read in two ways."""
    if any(names.same_exam(text, exam) for exam in known):
        return Exams((text,))
    any_one = bool(_OR.search(text))
    if any_one and _AND.search(text):
        return None
    return Exams(tuple(re.split(f"{_OR.pattern}|{_AND.pattern}|, ", text)), any_one)


def says_only(phrase: str, name: str, names: Names, besides: Collection[str] = ()) -> bool:
    """Whether the phrase has no word that the name lacks, or is an abbreviation of it."""
    letters = iter(name.upper())
    if phrase.isupper() and phrase.isalpha() and all(letter in letters for letter in phrase):
        return True
    own = {*names.words(name), *besides}
    return names.same_exam(phrase, name) or own.issuperset(names.exam_words(phrase))


def diagnosis_in(criterion: str, known: Sequence[str], names: Names) -> str | None:
    """The diagnosis that it asks for, which is empty for "reaches the right diagnosis"."""
    found = _DIAGNOSES.fullmatch(_bare(criterion, known, names))
    return found[1] if found else None
