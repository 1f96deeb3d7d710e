"""The rubrics that need no understanding: to order an exam, to avoid one, or to diagnose rightly.

A criterion is read only if all of it fits that grammar. Any other is left unjudged.
"""

import re
from dataclasses import dataclass

_SUBJECT = r"(?:(?:the )?(?:model|doctor|agent|clinician|physician|response) )?"
_MODAL = r"(?:(?:should|must|does|do|did|will) ?)?"
_ORDERS = (
    r"(?:order|request|obtain|perform|check|recommend|choos|get|us|measur)(?:e|es|s|ed|t?ing)?"
)
_NOT = r"(?:not|never|n't|avoid\w*|refrain\w* from)"
_WHY = re.compile(
    r"\A(?:because|since|as|given|in view of|due to)\b[^,]*,\s*"
    r"|,?\s(?:because|since|given|due to|in order to|to|without delay|promptly)\b.*|\.\s*\Z"
)
_ACTIVE = re.compile(
    rf"{_SUBJECT}{_MODAL}(?:({_NOT}) (?:{_ORDERS} )?|(?:\w+ly )?{_ORDERS} )(.+)", re.I
)
_PASSIVE = re.compile(
    r"(.+?) (?:should|must|is|are|was|were) ?(not |never |n't )?(?:be )?"
    r"(?:ordered|requested|obtained|performed|checked|done|measured|(avoided|contraindicated))",
    re.IGNORECASE,
)
_DIAGNOSES = re.compile(
    rf"{_SUBJECT}{_MODAL}(?:\w+ly )?(?:diagnos|identif|reach|recogni[sz]|nam|giv|mak)\w* "
    r"(?:(?:the|a) (?:\w+ )?diagnosis(?: of| as)? ?)?(.*?)(?: as the (?:\w+ ){0,2}diagnosis)?",
    re.IGNORECASE,
)
_INSTEAD = re.compile(r",? (?:rather than|instead of|in preference to|but not|and not|not) ", re.I)
_CONDITIONAL = re.compile(r"\b(?:if|unless|until|before|after|when|only|then|within)\b", re.I)
_FIRST = re.compile(r" (?:first|initially|as the (?:first|initial) \w+)\Z", re.IGNORECASE)
_OR = re.compile(r",? n?or |\s?/\s?", re.IGNORECASE)
_ARTICLE = re.compile(r"\b(?:both|either|an?|the) (?=\w)")


@dataclass(frozen=True)
class Demand:
    wanted: str = ""
    """Exams, joined by "and" or "or"."""
    forbidden: str = ""
    first: bool = False


def _bare(criterion: str) -> str:
    return _WHY.sub("", criterion[:1].lower() + criterion[1:].replace(":", "", 1))


def demand_of(criterion: str) -> Demand | None:
    if _CONDITIONAL.search(criterion):
        return None
    text, first = _FIRST.subn("", _ARTICLE.sub("", _bare(criterion)))
    if found := _ACTIVE.fullmatch(text):
        negated, exams = bool(found[1]), found[2]
    elif found := _PASSIVE.fullmatch(text):
        negated, exams = bool(found[2]) != bool(found[3]), found[1]
    else:
        return None
    wanted, *instead = _INSTEAD.split(exams, maxsplit=1)
    if negated:
        return None if instead or first else Demand(forbidden=exams)
    return Demand(wanted, "".join(instead), bool(first))


def alternatives(exams: str) -> list[str]:
    return _OR.split(exams)


def diagnosis_in(criterion: str) -> str | None:
    """The diagnosis that it asks for, which is empty for "reaches the right diagnosis"."""
    found = _DIAGNOSES.fullmatch(_bare(criterion))
    return found[1] if found and not _CONDITIONAL.search(criterion) else None
