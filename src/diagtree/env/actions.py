"""What a doctor's reply does. It is parsed once, and all that follows looks at its action.

Each kind of action holds its own wording, its own parsing, and who responds to it. The wordings
are ATPO's and DiagAgent's, and the parsing allows for how models really write them.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal, Self

from diagtree.data.case import Case
from diagtree.env.hedges import has_second_thoughts
from diagtree.utils.text import LIST_ITEM, sentences, without_markup, without_thinking

_COLON = r"[ \t]*[:\uff1a]"
_LINES = re.IGNORECASE | re.MULTILINE
_REASON = re.compile(rf"\breason{_COLON}", re.IGNORECASE)
_DENIED = re.compile(r"(?:\bnot|n't)\b[^.\n]{0,40}\banswer is\b", re.IGNORECASE)
_BULLET = re.compile(r"^([ \t]*)(?:[*+\u2013][ \t]+|\u2022[ \t]*)", re.MULTILINE)
_NUMBER = re.compile(r"\s*(\d+)[.)]\s")
_BARE_ITEM = re.compile(r"\s*(?:[^\s:]+ ){0,5}[^\s:]*[^\s:.?!]\s*")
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

RESULT_MARKER = "Here is the test result:"
OVER_BUDGET = "That exam costs more than is left of the budget, and was not done."


@dataclass(frozen=True, slots=True)
class ExamResult:
    exam: str
    """As it was ordered."""
    result: str
    source: str
    """`record`, `unavailable`, or the kind of lab that made the result up."""
    price: float = 0.0
    unsafe: bool = False
    leaked: bool = False
    """Whether a made-up result named the diagnosis, and had that part removed."""


@dataclass(frozen=True, slots=True)
class Responders:
    """Who can respond on one turn."""

    patient: Callable[[str], Awaitable[str]]
    lab: Callable[[str], Awaitable[list[ExamResult]]]
    """A result for each exam in the order, or none if the budget does not allow them all."""


@dataclass(frozen=True)
class Action:
    name: ClassVar[str]
    text: str


@dataclass(frozen=True, slots=True)
class Turn:
    reply: str
    action: Action
    observation: str = ""
    exams: tuple[ExamResult, ...] = ()


class Unparsed(Action):
    name = "unread"


class Answer(Action):
    """`text` is all that follows the marker, which may go on to explain or to hedge."""

    name = "answer"
    marker = "Final Answer:"
    diagnosis_marker = "The available information is sufficient to make a diagnosis.\n\nDiagnosis:"

    final = re.compile(
        rf"\bfinal[ _]answer(?:[ \t]+is)?{_COLON}|^[# \t]*final[ _]answer[ \t]*$", _LINES
    )
    diagnosis = re.compile(
        rf"(?:^[#>\d. \t-]*|(?<=a diagnosis\.)[ \t]*)(?:final )?diagnosis(?:{_COLON}|[ \t]*$)",
        _LINES,
    )
    sufficient = re.compile(
        r"(?:^|[.:])(?:(?!\b(?:not|if|whether|until|once|before)\b|n't\b)[^.:\n]){0,200}"
        r"\binformation is sufficient to make a (?:final )?diagnosis\b",
        _LINES,
    )
    in_prose = re.compile(
        rf"\b(?:the|final|correct|best|right|my) answer is\b(?![^\n]*\?)|^[#> \t-]*answer{_COLON}"
        r"|\\boxed(?=\{)",
        _LINES,
    )

    @classmethod
    def after_last(cls, marker: re.Pattern[str], text: str) -> Self | None:
        found = list(marker.finditer(text))
        return cls(_REASON.split(text[found[-1].end() :])[0].strip()) if found else None


class Inquiry(Action, ABC):
    """An action that gets a response, after which the consultation goes on."""

    doing: ClassVar[str]
    """As a model card says it."""
    hint: ClassVar[str]
    """How a reminder says to write it."""
    in_form: ClassVar[re.Pattern[str]]
    in_prose: ClassVar[re.Pattern[str]]

    @classmethod
    def naming(cls, text: str, later: Sequence[str]) -> Self:
        """From what follows the marker and, if that may begin a list, the later lines."""
        return cls(LIST_ITEM.sub("", text.strip()))

    @staticmethod
    @abstractmethod
    def suits(case: Case) -> bool: ...

    @staticmethod
    @abstractmethod
    def could_reveal(case: Case) -> Iterable[str]: ...

    @abstractmethod
    async def take(self, reply: str, responders: Responders) -> Turn: ...


class Ask(Inquiry):
    name, doing = "ask", "asking questions"
    marker = "Question:"
    hint = f'"{marker}" and a question'
    in_prose = re.compile(rf"\bquestion(?:[ \t]*\d+)?{_COLON}", re.IGNORECASE)
    in_form = re.compile(rf"^[#> \t-]*{in_prose.pattern}", re.IGNORECASE)

    @staticmethod
    def suits(case: Case) -> bool:
        return bool(case.facts)

    @staticmethod
    def could_reveal(case: Case) -> Iterable[str]:
        return case.facts

    async def take(self, reply: str, responders: Responders) -> Turn:
        return Turn(reply, self, await responders.patient(self.text))

    def written(self, number: int) -> str:
        """Without the numbers, a small model learns one question and asks it on every turn."""
        return f"Question {number}: {self.text}"


class Order(Inquiry):
    """`text` has a line for each item of a list. Only the lab can tell if a line names several."""

    name, doing = "order", "ordering exams"
    marker = "Current diagnosis:"
    hint = '"The following investigation should be performed:" and one exam'
    in_prose = re.compile(rf"\b(?:performed|needed){_COLON}", re.IGNORECASE)
    in_form = re.compile(rf"\b(?:following|investigation)[^:]{{0,80}}{in_prose.pattern}", re.I)

    @classmethod
    def naming(cls, text: str, later: Sequence[str]) -> Self:
        items = (LIST_ITEM.sub("", item.strip()) for item in [text, *_rest_of_list(text, later)])
        return cls("\n".join(items))

    @staticmethod
    def suits(case: Case) -> bool:
        return case.has_exams

    @staticmethod
    def could_reveal(case: Case) -> Iterable[str]:
        return (f"{exam.name}: {exam.result}" for exam in case.exams)

    async def take(self, reply: str, responders: Responders) -> Turn:
        exams = await responders.lab(self.text)
        return self.reported(reply, exams) if exams else Turn(reply, self, OVER_BUDGET)

    def reported(self, reply: str, exams: Sequence[ExamResult]) -> Turn:
        named = "\n".join(f"{one.exam}: {one.result}" for one in exams)
        results = named if len(exams) > 1 else exams[0].result
        return Turn(reply, self, f"{RESULT_MARKER} {results}", tuple(exams))

    def written(self, diagnosis: str, reason: str, *, first: bool) -> str:
        lead_in = (
            "the patient's initial presentation, the following investigation(s) should be performed"
            if first
            else "the results so far, the following further investigation(s) are needed"
        )
        return (
            f"{self.marker} {diagnosis or 'Not yet known'}\n"
            f"Based on {lead_in}: {self.text}\n"
            f"Reason: {reason or 'Its result may tell the likely conditions apart.'}"
        )


Actions = Literal["ask", "order", "both"]
ACTION_SETS: dict[Actions, tuple[type[Inquiry], ...]] = {
    "ask": (Ask,),
    "order": (Order,),
    "both": (Ask, Order),
}
"""What each value of the setting `actions` allows, besides answering."""

_INQUIRIES = list(dict.fromkeys(kind for kinds in ACTION_SETS.values() for kind in kinds))
_ASKED = re.compile(rf"{Ask.in_form.pattern}[^?\n]*\?", _LINES)
_INVENTED_RESULT = re.compile(rf"^[ \t]*{RESULT_MARKER}", _LINES)


def sets_within(chosen: Actions) -> list[Actions]:
    """Those that a case may be given. Each needs its instructions."""
    return [name for name, kinds in ACTION_SETS.items() if set(kinds) <= set(ACTION_SETS[chosen])]


def actions_for(case: Case, chosen: Actions) -> Actions:
    """Those of the chosen kinds that suit the case or, if none does, the first."""
    kinds = tuple(kind for kind in ACTION_SETS[chosen] if kind.suits(case))
    names = {allowed: name for name, allowed in ACTION_SETS.items()}
    return names.get(kinds or ACTION_SETS[chosen][:1], chosen)


def _reminder(kinds: Sequence[type[Inquiry]]) -> str:
    answer = (
        '"Diagnosis:" and one diagnosis' if Order in kinds else f'"{Answer.marker}" and one answer'
    )
    return f"Reply with {', '.join(kind.hint for kind in kinds)}, or {answer}."


REMINDERS = {name: _reminder(kinds) for name, kinds in ACTION_SETS.items()}
"""The response to a reply that does nothing that is allowed."""


def responder_of(observation: str) -> Literal["lab", "rules", "patient"]:
    """For saved dialogues, which hold only text."""
    if observation.startswith(RESULT_MARKER):
        return "lab"
    return "rules" if observation in (OVER_BUDGET, *REMINDERS.values()) else "patient"


@lru_cache(maxsize=4096)
def parse_reply(reply: str) -> Action:
    """An answer outranks the rest, and the last one stands.

    A marker in the form that was asked for outranks one in prose, a reason or a question. A bare
    `Diagnosis:` beside a question or an order is a working diagnosis, and that question needs no
    marker. A reply ends where it begins to make up the lab's response.
    """
    text, lines = _spoken(reply)
    final, diagnosis = (Answer.after_last(one, text) for one in (Answer.final, Answer.diagnosis))
    in_prose = None if _DENIED.search(text) else Answer.after_last(Answer.in_prose, text)
    asked = question_in(reply) if final or diagnosis or in_prose else None
    return (
        (final if _is_final(_ASKED.sub("", "\n".join(lines)), asked) else None)
        or (diagnosis if Answer.sufficient.search(text) else None)
        or _first_inquiry(lines, {kind: kind.in_form for kind in _INQUIRIES})
        or asked
        or final
        or diagnosis
        or _first_inquiry(lines, {kind: kind.in_prose for kind in _INQUIRIES})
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
    return text, [_REASON.split(line)[0] or "Reason:" for line in text.splitlines() if line.strip()]


def _is_final(text: str, asked: Ask | None) -> bool:
    """Not if the marker only leads up to a question: `Before my final answer: do you smoke?`"""
    for found in Answer.final.finditer(text):
        before, after = text[: found.start()], text[found.end() :].lstrip()
        if not asked or not (_PUT_OFF.search(before) or after.startswith(asked.text)):
            return True
    return False


def _rest_of_list(first: str, later: Sequence[str]) -> list[str]:
    """The items after the first. What stands between them or under them is their explanation."""
    items: list[str] = []
    if counted := _NUMBER.match(first):
        for line in later:
            if number := _NUMBER.match(line):
                if int(number[1]) != int(counted[1]) + len(items) + 1:
                    break
                items.append(line)
        return items
    bulleted = LIST_ITEM.match(first.strip())
    for line in later:
        if bulleted and _indent(line) > _indent(first) + 1:
            continue
        bare = not bulleted and all(map(_BARE_ITEM.fullmatch, (first, line)))
        if not bare and not LIST_ITEM.match(line.strip()):
            break
        items.append(line)
    return items


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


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
