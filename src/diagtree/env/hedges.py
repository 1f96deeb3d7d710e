"""What the words after an answer do to it: explain it, take it back, or keep a rival open.

These are classes of words, and they are read a clause at a time, because the same word may dismiss
a rival in one clause and withdraw the answer in another.
"""

import re

from diagtree.env.keywords import content_words


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(patterns)})(?![a-z])", re.IGNORECASE)


_LIKELY = r"(?:likely|probable|possible|plausible)"
_NOT = r"(?:not|cannot|\w+n't|never)"
_EXCLUDE = r"(?:exclud\w+|rul\w+ (?:\S+ ){0,2}out|dismiss\w*|discount\w*|eliminat\w+)"

DOUBT = _any_of(
    rf"(?:just as|equally|no less) {_LIKELY}",
    r"it (?:could|might|may) (?:also|equally|instead) be(?! \w+ed\b)",
    r"toss[ -]?up|coin[ -]?(?:flip|toss)|50[-/: ]50|fifty[ -]fifty",
    r"\u65e0\u6cd5(?:\u786e\u5b9a|\u533a\u5206)",
    r"(?:\b(?:I|we)\b[^.]{0,20}|(?:^|(?<=[.,(\n-]))\s*)\b(?:torn between|unsure|undecided"
    r"|not (?:sure|certain)|(?:cannot|can't|unable to|hard to) (?:choose|decide|pick|tell"
    r"|distinguish|be sure))",
)
"""Voids an answer wherever it stands."""

DENIAL = _any_of(
    rf"no(?! doubt)|{_NOT}|neither|unlikely|improbable|(?<!no )doubt\w*|wrong|incorrect|{_EXCLUDE}"
)
DISMISSAL = _any_of(
    DENIAL.pattern,
    r"nor|none|less|least|than|unlike|instead of|against|as opposed to|only if|unless",
    r"lack\w*|absen\w+|inconsistent|atypical|rare\w*|contraindicated|ineffective|too \w+",
    r"(?:distinguish|differentiat|separat)\w* (?:\S+ ){0,3}from",
)
STILL_OPEN = _any_of(
    rf"(?:{_NOT}|unable|hard|difficult|yet|must|should|needs?|until) (?:\w+ ){{0,3}}{_EXCLUDE}",
    rf"{_NOT} (?:be )?(?:unlikely|impossible|wrong|incorrect|far|(?:a )?bad)",
    rf"if {_NOT}|as likely as",
    r"if (?:that|this|it|I)(?:'s|'m| is| am) (?:not|wrong|incorrect)|failing that",
)
"""A dismissal that is itself denied, or is yet to be made."""

RIVALRY = _any_of(
    r"differentials?(?! count)|ddx|alternatively|alternat\w+(?=\s*:|\s*$| (?:diagnos|answer|is))",
    r"runner[ -]up|contenders?|possibilit\w+|correction|scratch that|I meant?|on reflection",
    r"(?:second|2nd|next|other|another|backup|fallback)[ -](?:best|choice|guess|pick|thoughts?"
    rf"|diagnos[ie]s|(?:most )?{_LIKELY})|close second|(?:an)?other options?(?=:|\W*$)",
    r"a tie|also (?:suspect|wonder)",
    rf"(?:also|as|more|still) {_LIKELY}|(?:is|are|remains?|seems?) (?:\w+ )?(?:possible|plausible)",
    r"(?:fits?|explains? \w+) (?:equally|too|better|as well|just as)|(?:also|equally) fits?",
    r"(?:^\W*|it |this |that )(?:could|might|may) (?:(?:also|well|still|\w+ly) )*be"
    r"(?! (?:\w+ed|due|worth)\b)",
)
"""Puts another answer forward, whatever it is."""

WEIGHING = _any_of(
    rf"{_LIKELY}|possibly|probably|maybe|perhaps|consider\w*|suspect\w*|fits?|instead|either",
    r"(?:could|might|may) (?:\w+ )?be|versus|vs|too\W*$|as well\W*$|equal\w*|tied?",
)
"""Puts forward the answer that its clause names."""

OTHERWISE = re.compile(r"\W*(?:(?:or|alternatively|versus|vs)\b|\u6216)", re.IGNORECASE)
_SECOND_THOUGHT = _any_of(r"maybe|perhaps|possibly|actually|wait|unsure|might|could|either")
_EMPTY = _any_of(r"really|very|highly|here|now|all|sorry|think|so|though|but|m|diagnosis|answer")
_CLAUSE_END = re.compile(
    r"[,;()\[\]\uff0c\uff1b]|\s(?=(?:and|but|(?:al)?though|while|whereas|which|because|since|so)\s)",
    re.IGNORECASE,
)
_CONTRAST = _any_of(r"but|(?:al)?though|however|yet")

_CONDITION = _any_of(
    r"\w{2,}(?:itis|(?<!gn)osis|iasis|omas?|a?emia|pathy|algia|plasia|plegia|thorax|pnea)",
    r"diseases?|syndrome|disorder|deficiency|failure|infection|infarction|injury|fracture|cancer",
    r"embolism|\w+thyroidism",
    r"tumou?r|pneumonia|abscess|ulcer|hernia|torsion|obstruction|dissection|pregnancy|stroke",
)
_INSTRUCTION = _any_of(
    r"start|begin|give|treat|prescribe|admit|refer|stop|continue|advise|recommend|check|order",
    r"monitor|follow|avoid|arrange|administer|initiate|reassure|consult|confirm|obtain|needs?",
    r"consider|offer|use|try|send|repeat|discharge|observe|manage|perform|thanks?|hope",
)
_ABOUT_THE_CASE = _any_of(
    r"presentation|picture|history|story|case|findings?|features?|signs?|symptoms?|pattern|onset",
    r"evidence|results?|treatment|therapy|management|surgery|referral|prognosis|confidence",
    r"^(?:elevated|raised|high|low|normal|negative|clear|obvious|straightforward)",
    r"\w{3,}ed\W*$|\w{3,}ly\W*$|(?:seen|present|positive|classic|typical|textbook|done)\W*$",
)
_VERB = _any_of(r"is|are|was|were|has|have|had|would|can|may|might|could|should|must|will|does")
_INFLECTED = re.compile(r"[a-z]+(?:ed|[^siu]s)|include|suggest|show")
_LONGEST_BARE_NAME = 3


def clauses(sentence: str) -> list[str]:
    return [part.strip() for part in _CLAUSE_END.split(sentence) if re.search(r"[^\s.!]", part)]


def takes_back(clause: str) -> bool:
    """Whether it doubts or denies and names nothing, so that it can only be about the answer."""
    rest, found = DENIAL.subn("", clause)
    rest, doubts = _SECOND_THOUGHT.subn("", rest)
    only_a_filler = clause.strip(" .!-").casefold() == "actually"
    return bool(found or doubts) and not only_a_filler and not content_words(_EMPTY.sub("", rest))


def is_answered(later: list[str]) -> bool:
    """Whether the clauses after a concession withdraw it: `..., but not at night`."""
    rest = " ".join(later)
    return bool((but := _CONTRAST.search(rest)) and DISMISSAL.search(rest, but.end()))


def conditions_in(text: str) -> set[str]:
    """The words that have the form of a disease's name. Many diseases have no such word."""
    return {word.casefold() for word in _CONDITION.findall(text)}


def is_a_name(text: str) -> bool:
    """Whether a fragment could be an item of a list. A short one is, unless it is a remark."""
    words = re.findall(r"[^\W\d][\w'-]*", text)
    if not words or ":" in text or _VERB.search(text) or DISMISSAL.search(text):
        return False
    if _INSTRUCTION.match(words[0]) or not content_words(words[0]):
        return False
    name = re.split(r"\s(?:of|in|with)\s|\s?[(,]", text)[0].split()
    if name and conditions_in(name[-1]) and all(map(content_words, name)):
        return not any(map(_INFLECTED.fullmatch, name[1:-1]))
    short = len(words) <= _LONGEST_BARE_NAME and all(map(content_words, words))
    return short and not _ABOUT_THE_CASE.search(text) and not re.search(r"\s\d", text)


def has_second_thoughts(sentence: str) -> bool:
    """`Or ...` and `Perhaps lupus`, but not `Perhaps start oxygen`."""
    text = sentence.lstrip(" .,;:(-\u2013\u2014")
    found = _SECOND_THOUGHT.match(text)
    named = found and re.sub(r"(?i)\A\W*(?:it(?:'s| is) )?(?:an? )?", "", text[found.end() :])
    return bool(OTHERWISE.match(text) or (named and is_a_name(named)))
