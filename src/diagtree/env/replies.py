"""What a doctor's reply asks for, in ATPO's format or DiagAgent's, as models really write them."""

import re
from dataclasses import dataclass
from functools import lru_cache

from diagtree.utils.text import without_markup, without_thinking

QUESTION_MARKER = "Question:"
ANSWER_MARKER = "Final Answer:"
WORKING_MARKER = "Current diagnosis:"
DIAGNOSIS_MARKER = "The available information is sufficient to make a diagnosis.\n\nDiagnosis:"
RESULT_MARKER = "Here is the test result:"
_FIRST_LEAD_IN = (
    "Based on the patient's initial presentation, the following investigation(s) should be "
    "performed:"
)
_LATER_LEAD_IN = "Based on the results so far, the following further investigation(s) are needed:"

_COLON = r"[ \t]*[:\uff1a]"
_LINES = re.IGNORECASE | re.MULTILINE
_ANSWER = re.compile(
    rf"\bfinal[ _]answer(?:[ \t]+is)?{_COLON}|^[# \t]*final[ _]answer[ \t]*$"
    rf"|^[#> \t-]*final diagnosis{_COLON}",
    _LINES,
)
_ANSWER_IN_PROSE = re.compile(r"\bfinal answer is\b", re.IGNORECASE)
_STOP = re.compile(r"\binformation is sufficient to make a (?:final )?diagnosis\b", re.IGNORECASE)
_DIAGNOSIS = re.compile(
    rf"(?:^[#>\d. \t-]*|(?<=a diagnosis\.)[ \t]*)(?:final )?diagnosis(?:{_COLON}|[ \t]*$)", _LINES
)
_INVENTED_RESULT = re.compile(rf"^[ \t]*{RESULT_MARKER}", _LINES)
_WORKING = re.compile(rf"\bcurrent diagnosis{_COLON}[ \t]*(.*)", re.IGNORECASE)
_ASKS = rf"(?P<asks>\bquestion(?:[ \t]*\d+)?){_COLON}"
_ORDERS = rf"\b(?:performed|needed){_COLON}"
_REQUEST_IN_FORM = re.compile(
    rf"^[#> \t-]*{_ASKS}|\b(?:following|investigation)[^:]{{0,80}}{_ORDERS}", re.IGNORECASE
)
_REQUEST_IN_PROSE = re.compile(f"{_ASKS}|{_ORDERS}", re.IGNORECASE)
_REASON = re.compile(rf"\breason{_COLON}", re.IGNORECASE)
_BULLET = re.compile(r"\A(?:[-\u2022]|\d+[.)])\s+")


@dataclass(frozen=True)
class Question:
    text: str


@dataclass(frozen=True)
class Order:
    exam: str
    """Whole, with any commas and full stops."""


@dataclass(frozen=True)
class Answer:
    text: str
    """All that follows the marker, which may go on to explain or to hedge."""


@lru_cache(maxsize=4096)
def parse_reply(reply: str) -> Question | Order | Answer | None:
    """None for a reply that does none of them. An answer outranks the rest, and the last stands.

    A marker in the form that was asked for outranks one in prose or in a reason. A bare
    `Diagnosis:` beside a question or an order is a working diagnosis. A reply ends where it begins
    to make up the lab's response.
    """
    text = _INVENTED_RESULT.split(without_markup(without_thinking(reply)))[0]
    lines = [_REASON.split(line)[0] or "Reason:" for line in text.splitlines() if line.strip()]
    diagnosis = _after_last(_DIAGNOSIS, text)
    if _ANSWER.search("\n".join(lines)):
        return _after_last(_ANSWER, text)
    return (
        (diagnosis if _STOP.search(text) else None)
        or _request(_REQUEST_IN_FORM, lines)
        or _after_last(_ANSWER, text)
        or diagnosis
        or _request(_REQUEST_IN_PROSE, lines)
        or _after_last(_ANSWER_IN_PROSE, text)
    )


def _after_last(marker: re.Pattern[str], text: str) -> Answer | None:
    found = list(marker.finditer(text))
    return Answer(_REASON.split(text[found[-1].end() :])[0].strip()) if found else None


def _request(pattern: re.Pattern[str], lines: list[str]) -> Question | Order | None:
    """The first question or order, which may stand on the line after its marker."""
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if marker := pattern.search(line):
            named = line[marker.end() :].strip() or following.strip().removeprefix("Reason:")
            if named:
                return Question(named) if marker["asks"] else Order(_BULLET.sub("", named))
    return None


def working_diagnosis(reply: str) -> str:
    found = _WORKING.search(without_markup(reply))
    return found[1].strip() if found else ""


def stated_reason(reply: str) -> str:
    return "".join(_REASON.split(without_markup(reply), maxsplit=1)[1:]).strip()


def write_order(exam: str, diagnosis: str, reason: str, *, first: bool) -> str:
    return (
        f"{WORKING_MARKER} {diagnosis or 'Not yet known'}\n"
        f"{_FIRST_LEAD_IN if first else _LATER_LEAD_IN} {exam}\n"
        f"Reason: {reason or 'Its result may tell the likely conditions apart.'}"
    )


def write_diagnosis(diagnosis: str, reason: str) -> str:
    return f"{DIAGNOSIS_MARKER} {diagnosis}\nReason: {reason or 'It fits the findings best.'}"
