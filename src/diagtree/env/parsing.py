"""Which action a reply takes, allowing for how models really write."""

import re
from collections.abc import Mapping
from functools import lru_cache

from diagtree.env.actions import (
    ACTION_SETS,
    OUTCOME_MARKER,
    REASON,
    RESULT_MARKER,
    Action,
    Answer,
    Ask,
    Inquiry,
    Treat,
    Unparsed,
)
from diagtree.env.hedges import has_second_thoughts
from diagtree.utils.text import LIST_ITEM, sentences, without_markup, without_thinking

_DENIED = re.compile(r"(?:\bnot|n't)\b[^.\n]{0,40}\banswer is\b", re.IGNORECASE)
_BULLET = re.compile(r"^([ \t]*)(?:[*+\u2013][ \t]+|\u2022[ \t]*)", re.MULTILINE)
_YOU = re.compile(r"\byour?\b", re.IGNORECASE)
_INTERROGATIVE = re.compile(
    r"\W*(?:do|does|did|is|are|was|were|has|have|had|can|could|any|how|wh\w+)\b", re.IGNORECASE
)
_COURTESY = re.compile(
    r"\b(?:would you like|(?:want|need) me to|shall I|any (?:\w+ )?questions|make sense"
    r"|I (?:can )?(?:help|explain|clarify)|(?:that|this) (?:help|clear))\b|\Awhy\b",
    re.IGNORECASE,
)
_PUT_OFF = re.compile(r"\b(?:before|until|prior to|ahead of)\b[^.:,\n]*\Z", re.IGNORECASE)
_INQUIRIES = list(dict.fromkeys(kind for kinds in ACTION_SETS.values() for kind in kinds))
_ASKED = re.compile(rf"{Ask.in_form.pattern}[^?\n]*\?", re.IGNORECASE | re.MULTILINE)
_INVENTED_RESULT = re.compile(
    rf"^[ \t]*(?:{RESULT_MARKER}|{OUTCOME_MARKER})", re.IGNORECASE | re.MULTILINE
)


@lru_cache(maxsize=4096)
def parse_reply(reply: str, *, treating: bool = False) -> Action:
    """An answer outranks the rest, and the last one stands.

    A marker in the form that was asked for outranks one in prose, a reason or a question. A bare
    `Diagnosis:` beside a question or an order is a working diagnosis, and that question needs no
    marker. A reply ends where it begins to make up the lab's response. Unless the doctor is
    `treating`, a line about treatment is only advice.
    """
    action = _action(reply, [kind for kind in _INQUIRIES if treating or kind is not Treat])
    return action.with_prognosis_in(_spoken(reply)[0]) if isinstance(action, Treat) else action


def _action(reply: str, kinds: list[type[Inquiry]]) -> Action:
    text, lines = _spoken(reply)
    final, diagnosis = (Answer.after_last(one, text) for one in (Answer.final, Answer.diagnosis))
    in_prose = None if _DENIED.search(text) else Answer.after_last(Answer.in_prose, text)
    asked = question_in(reply) if final or diagnosis or in_prose else None
    return (
        (final if _is_final(_ASKED.sub("", "\n".join(lines)), asked) else None)
        or (diagnosis if Answer.sufficient.search(text) else None)
        or _first_inquiry(lines, {kind: kind.in_form for kind in kinds})
        or asked
        or final
        or diagnosis
        or _first_inquiry(lines, {kind: kind.in_prose for kind in kinds})
        or in_prose
        or Unparsed(without_thinking(reply) or reply)
    )


def question_in(reply: str) -> Ask | None:
    """A question for the patient that has no marker, and that no answer follows."""
    markers = (Answer.final, Answer.diagnosis, Answer.in_prose)
    text = "\n".join(_spoken(reply)[1])
    start = max((found.end() for one in markers for found in one.finditer(text)), default=0)
    said = sentences(text[start:])
    for at, sentence in enumerate(said):
        # One that the doctor goes on from may be rhetorical, and `Or lupus?` is a hedge.
        is_a_clause = _INTERROGATIVE.match(sentence) or (at and not has_second_thoughts(sentence))
        for_the_patient = _YOU.search(sentence) or (at == len(said) - 1 and is_a_clause)
        asks = sentence.endswith(("?", "\uff1f")) and not _COURTESY.search(sentence)
        if asks and for_the_patient:
            return Ask(Ask.in_prose.split(LIST_ITEM.sub("", sentence))[-1].strip())
    return None


def _spoken(reply: str) -> tuple[str, list[str]]:
    """Its plain text, and its lines without their reasons."""
    text = without_markup(_BULLET.sub(r"\1- ", without_thinking(reply)))
    text = _INVENTED_RESULT.split(text)[0]
    return text, [REASON.split(line)[0] or "Reason:" for line in text.splitlines() if line.strip()]


def _is_final(text: str, asked: Ask | None) -> bool:
    """Not if the marker only leads up to a question: `Before my final answer: do you smoke?`"""
    for found in Answer.final.finditer(text):
        before, after = text[: found.start()], text[found.end() :].lstrip()
        if not asked or not (_PUT_OFF.search(before) or after.startswith(asked.text)):
            return True
    return False


def _first_inquiry(
    lines: list[str], markers: Mapping[type[Inquiry], re.Pattern[str]]
) -> Inquiry | None:
    """What it names may stand on the line after its marker."""
    for number, line in enumerate(lines):
        if found := {kind: at for kind, marker in markers.items() if (at := marker.search(line))}:
            kind = min(found, key=lambda kind: found[kind].start())
            named, later = line[found[kind].end() :].strip(), lines[number + 1 :]
            if not named and later:
                named, *later = later
            elif not LIST_ITEM.match(named):
                later = []
            if named.strip().removeprefix("Reason:"):
                return kind.naming(named, later)
    return None
