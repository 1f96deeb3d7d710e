"""The one diagnosis that an answer commits to, found by its grammar alone.

Similarity cannot see a hedge or a denial, and a policy would learn to exploit that. So a judge
is shown only what the answer's first sentence asserts.
"""

import re
from dataclasses import dataclass

from diagtree.env.keywords import content_words
from diagtree.utils.text import LIST_ITEM, sentences, without_markup

DOUBT = re.compile(
    r"\b(?:just as|equally) (?:likely|possible|plausible)\b"
    r"|\u65e0\u6cd5(?:\u786e\u5b9a|\u533a\u5206)"
    r"|(?:\b(?:I|we)\b[^.]{0,20}|(?:^|[.,(-])\s*)\b(?:torn between|unsure|not sure"
    r"|(?:cannot|can't|unable to) (?:choose|decide|pick|tell|distinguish))\b",
    re.IGNORECASE,
)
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
_BRACKETS = re.compile(r"\s*[(\uff08]([^()]*)[)\uff09]")
_CHOICE = re.compile(r"[?\uff1f]|\b(?:or|either|versus|vs|maybe|perhaps)\b|\u6216", re.I)
OTHERWISE = re.compile(r"\W*(?:(?:or|alternatively|maybe|perhaps|actually|wait)\b|\u6216)", re.I)
_DENIAL = re.compile(r"\b(?:no|not|unlikely|excluded|ruled? out)\b|n't\b", re.IGNORECASE)
_COORDINATE = re.compile(r"[,;\uff0c\uff1b\u3001]|\s?[/&+]\s|/|\s(?:and|as well as|plus)\s", re.I)
_LONGEST_BARE_NAME = 3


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
    return diagnosis if diagnosis and not _DENIAL.search(diagnosis.head) else None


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
    otherwise = any(map(OTHERWISE.match, [*_BRACKETS.findall(diagnosis.core), *rest]))
    hedged = otherwise or _CHOICE.search(diagnosis.head) or DOUBT.search(answer)
    listed = numbered or (rest and _is_a_bare_name(rest[0]))
    return None if hedged or listed or not re.search(r"\w", diagnosis.head) else diagnosis


def _before(boundary: re.Pattern[str], text: str) -> str:
    """A boundary inside brackets does not count."""
    masked = _BRACKETS.sub(lambda found: "_" * len(found[0]), text)
    return text[: len(boundary.split(masked)[0])]


def _is_a_bare_name(sentence: str) -> bool:
    words = sentence.split()
    plain = sentence[0].isupper() and ":" not in sentence and len(words) <= _LONGEST_BARE_NAME
    return plain and all(map(content_words, words))
