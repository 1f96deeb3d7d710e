"""The one diagnosis that an answer commits to, found by its grammar alone.

Similarity cannot see a hedge or a denial, and a policy would learn to exploit that. So a judge
is shown only what the answer's first sentence asserts.
"""

import re
from dataclasses import dataclass

from diagtree.env import hedges
from diagtree.utils.text import LIST_ITEM, sentences, without_markup

_LEAD_IN = re.compile(
    r"\A(?:(?:(?:based on|given|considering|in (?:view|light) of|overall)\b.{0,300}?,\s*)?"
    r"(?:(?:(?:the|my|a|most|final) (?:[\w-]+ ){0,3})?(?:diagnosis|answer|cause)\b[^,;:]{0,30}?"
    r"(?:\b(?:is|would be|could be|may be|(?:appears|seems) to be)\b|:)"
    r"|(?:this|it) (?:is|(?:appears|seems) to be)\b|I (?:think|believe|suspect)\b"
    r"|(?:(?:the|this) patient|he|she|you) (?:\w+ly )*(?:has|have)\b)\s*){0,2}"
    r"(?:[\s:,]|\b(?:most|likely|probabl[ey]|possible|suspected|to be|an?|it's)\s)*",
    re.IGNORECASE,
)
_EXPLANATION = re.compile(
    r"\s[-\u2013\u2014]\s|\u2014|,?\s(?:because|since|given|based on|which|considering|rather than"
    r"|as (?!well)|also known as|(?:characteri[sz]|support|evidenc|confirm|suggest)ed by)"
    r"|,\s(?:and )?not\s",
    re.IGNORECASE,
)
_SUBORDINATE = re.compile(
    r",?\s(?:(?:most )?(?:likely|possibly|probably|potentially) )?(?:with(?:out)?|causing"
    r"|(?:due|secondary|related|leading) to|associated with|\w+ed by|following|after|from"
    r"|in the (?:setting|context) of|in (?:a|the|this) patient)\s",
    re.IGNORECASE,
)
_CAUSE = re.compile(r",?\s(?:\w+ ){0,2}?(?:due to|secondary to|caused by)\s(.+)", re.IGNORECASE)
_BRACKETS = re.compile(r"\s*[(\[\uff08]([^()\[\]]*)[)\]\uff09]")
_CHOICE = re.compile(r"[?\uff1f]|\b(?:or|either|versus|vs|maybe|perhaps)\b|\u6216", re.I)
_EXCEPTION = re.compile(
    r"\A\W*(?:(?:any|some|every)(?:thing)?|all but|absence of(?! the)|free of|without)\s"
    r"|\A[^,]*\b(?:negative for|evidence against|in(?:consistent|compatible)|"
    r"low (?:suspicion|probability|likelihood))\b"
    r"|\b(?:except|other than|(?:apart|aside) from|besides|mimic)\b"
    r"|(?:\bis|\bwas|:) (?:negative|absent)\b",
    re.IGNORECASE,
)
# No name has a symbol between two of its words, a second number of a count, or several labels.
_RANKING = re.compile(
    r"(?:\||\s[^\w\s,;:/&+()\[\]'\"\u2013\u2014-]+\s|>)\s*[^\W\d]|\s[(#]?2[.):]\s+[^\W\d]|: .+: "
)
_ODDS = re.compile(r"\d%\)?,? [^\W\d][^%]*\d%")
_REFINING = re.compile(r"\A(?:most )?(?:likely|probabl[ey])\b|.*\b(?:due|secondary) to\b.*", re.I)
_DASH = re.compile(r"\s[-\u2013\u2014]\s|\u2014")
_ADDED = re.compile(r"\A\W*(?:(?:and|also|plus|then|again|otherwise|else)\b\W*)*", re.IGNORECASE)
_COORDINATE = re.compile(r"[,;\uff0c\uff1b\u3001]|\s?[/&+]\s|/|\s(?:and|as well as|plus)\s", re.I)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    statement: str
    """With its causes and complications: `Anaemia (IDA) due to heavy periods`."""
    core: str
    """Without them: `Anaemia (IDA)`."""

    @classmethod
    def of(cls, statement: str) -> "Diagnosis":
        statement = statement.strip(" .\u3002\n-")
        return cls(statement, _before(_SUBORDINATE, statement))

    @property
    def head(self) -> str:
        """Without anything in brackets, either: `Anaemia`."""
        return _BRACKETS.sub("", self.core).strip()

    @property
    def second_name(self) -> str | None:
        """What stands in brackets in the core or, failing that, its cause."""
        found = _BRACKETS.search(self.core) or _CAUSE.match(self.statement, len(self.core))
        return found[1] if found else None

    @property
    def items(self) -> list[str]:
        """Several if the head is a list, or has a qualifier after a comma."""
        return [item.strip() for item in _COORDINATE.split(self.head) if item.strip()]


def split_answer(answer: str) -> tuple[str, list[str]]:
    """What it asserts, and the sentences after that."""
    first, *later = sentences(LIST_ITEM.sub("", without_markup(answer).strip())) or [""]
    first = _LEAD_IN.sub("", first) or (later.pop(0) if later else "")
    asserted = _before(_EXPLANATION, first)
    return asserted, [text for text in (first[len(asserted) :], *later) if text]


def committed(answer: str) -> Diagnosis | None:
    """None if it names nothing, offers a choice, or denies what it names."""
    diagnosis = _the_only(answer)
    if not diagnosis or hedges.DENIAL.search(diagnosis.head) or _EXCEPTION.search(diagnosis.head):
        return None
    return diagnosis


def named_diagnosis(answer: str) -> str | None:
    """The answer up to the line that names its one diagnosis, which may be `No disease`."""
    if not _the_only(answer):
        return None
    first, *later = filter(None, map(str.strip, answer.splitlines()))
    return LIST_ITEM.sub("", first if _the_only(first) or not later else f"{first} {later[0]}")


def _the_only(answer: str) -> Diagnosis | None:
    asserted, rest = split_answer(answer)
    diagnosis = Diagnosis.of(asserted)
    lines = [line.strip() for line in answer.splitlines() if line.strip()]
    numbered = len(lines) > 1 and all(map(LIST_ITEM.match, lines[:2]))
    if numbered or not re.search(r"\w", diagnosis.head) or _is_a_list(diagnosis, rest):
        return None
    if _CHOICE.search(diagnosis.head) or hedges.DOUBT.search(answer):
        return None
    asides = [*_BRACKETS.findall(diagnosis.core), *rest]
    if any(map(hedges.has_second_thoughts, asides)) or _is_taken_back(diagnosis, asides):
        return None
    _, *trailing = hedges.clauses(diagnosis.statement) or [""]
    if _keeps_a_rival(trailing, None):
        return None
    rivalled = any(_keeps_a_rival(hedges.clauses(aside), diagnosis) for aside in asides)
    return None if rivalled else diagnosis


def _is_a_list(diagnosis: Diagnosis, rest: list[str]) -> bool:
    """One with commas is left to the judge, since only meaning tells it from a qualifier."""
    if _RANKING.search(diagnosis.head) or _ODDS.search(diagnosis.core):
        return True
    for aside in _BRACKETS.findall(diagnosis.core):
        items = [item for item in _COORDINATE.split(aside) if hedges.is_a_name(item)]
        if len(items) > 1 and hedges.conditions_in(" ".join(items)) - _own(diagnosis):
            return True
    if not rest or rest[0][0] == "," or (rest[0][0] == " " and not _DASH.match(rest[0])):
        return False
    items = _DASH.split(_ADDED.sub("", LIST_ITEM.sub("", rest[0])))
    if _DASH.match(rest[0]) and len(items) == 1 and not hedges.conditions_in(items[0]):
        return False  # a qualifier: `Gout - first attack`
    return hedges.is_a_name(items[0])


def _own(diagnosis: Diagnosis) -> set[str]:
    return hedges.conditions_in(_BRACKETS.sub("", diagnosis.statement))


def _is_taken_back(diagnosis: Diagnosis, asides: list[str]) -> bool:
    """`Gout (ruled out)`, or `Gout. No, it is not gout.`"""
    own = re.compile(rf"\b{re.escape(diagnosis.head)}\b", re.IGNORECASE)
    if re.search(rf"(?i)(?:likely|probable|rather) than {own.pattern}", " ".join(asides)):
        return True
    firsts = [clause for aside in asides for clause in hedges.clauses(aside)[:1]]
    return any(hedges.takes_back(own.sub("", clause)) for clause in firsts)


def _keeps_a_rival(clauses: list[str], diagnosis: Diagnosis | None) -> bool:
    """Given the diagnosis, a clause also counts if it weighs another disease by name."""
    for at, clause in enumerate(clauses):
        if hedges.STILL_OPEN.search(clause):
            return True
        if hedges.DISMISSAL.search(clause) or hedges.is_answered(clauses[at + 1 :]):
            continue
        if diagnosis and clause.casefold().startswith(f"{diagnosis.head.casefold()} "):
            continue
        if hedges.RIVALRY.search(clause):
            return True
        others = diagnosis and hedges.conditions_in(clause) - _own(diagnosis)
        if others and hedges.WEIGHING.search(_REFINING.sub("", clause)):
            return True
    return False


def _before(boundary: re.Pattern[str], text: str) -> str:
    """A boundary inside brackets does not count."""
    masked = _BRACKETS.sub(lambda found: "_" * len(found[0]), text)
    return text[: len(boundary.split(masked)[0])]
