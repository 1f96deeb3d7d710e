"""What a doctor's reply does. It is parsed once, and all that follows looks at its action.

Each kind of action holds its own wording, its own markers, and who responds to it. The wordings
of questions and orders are ATPO's and DiagAgent's.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import ClassVar, Literal, Self

from diagtree.data.case import Case, Effect
from diagtree.utils.text import LIST_ITEM

_COLON = r"[ \t]*[:\uff1a]"
_LINES = re.IGNORECASE | re.MULTILINE
REASON = re.compile(rf"\breason{_COLON}", re.IGNORECASE)
_NUMBER = re.compile(r"\s*(\d+)[.)]\s")
_BARE_ITEM = re.compile(r"\s*(?:[^\s:]+ ){0,5}[^\s:]*[^\s:.?!]\s*")
_PROGNOSIS = re.compile(rf"\bprognosis{_COLON}", re.IGNORECASE)
_PERCENT = r"(?<![\d.])(\d{1,3}(?:\.\d+)?)(?: ?%?(?: to |[-\u2013])(\d{1,3}))? ?(?:%|percent)"
_CHANCE = re.compile(rf"\s*(?:[^\n]{{0,80}}?{_PERCENT}|(\d{{1,3}}(?:\.\d+)?)\.?[ \t]*$)", re.M)

RESULT_MARKER = "Here is the test result:"
OUTCOME_MARKER = "Here is the outcome:"
NOTHING_GIVEN = "That reply names no treatment to give."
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
class TreatmentResult:
    treatment: str
    """As the case names it, if it does."""
    effect: Effect
    outcome: str
    source: str
    price: float = 0.0
    contraindicated: bool = False

    @property
    def is_harmful(self) -> bool:
        return self.contraindicated or self.effect == "harms"


@dataclass(frozen=True, slots=True)
class Responders:
    """Who can respond on one turn."""

    patient: Callable[[str], Awaitable[str]]
    lab: Callable[[str], Awaitable[list[ExamResult]]]
    """A result for each exam in the order, or none if the budget does not allow them all."""
    ward: Callable[[str], Awaitable[list[TreatmentResult]]]
    """An outcome for each treatment that is named, and is not withheld."""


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
    treatments: tuple[TreatmentResult, ...] = ()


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
        return cls(REASON.split(text[found[-1].end() :])[0].strip()) if found else None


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
        return cls(_one_to_a_line(text, later))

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


@dataclass(frozen=True)
class Treat(Inquiry):
    """`text` has a line for each item of a list."""

    name, doing = "treat", "treating"
    marker = "Treatment:"
    hint = f'"{marker}" and one treatment'
    in_prose = re.compile(rf"\btreat(?:ment)?(?:[ \t]*\d+| plan| with)?{_COLON}", re.IGNORECASE)
    in_form = re.compile(rf"^[#> \t-]*{in_prose.pattern}", re.IGNORECASE)

    prognosis: float | None = None
    """The chance that the doctor gives it of helping."""

    @classmethod
    def naming(cls, text: str, later: Sequence[str]) -> Self:
        return cls(_one_to_a_line(text, later))

    def with_prognosis_in(self, reply: str) -> Self:
        """A range is its middle. A bare number is a percentage, unless it is a decimal up to 1."""
        text, chance = _PROGNOSIS.split(self.text)[0].strip(" .,;(\n") or self.text, None
        if found := _CHANCE.match("".join(_PROGNOSIS.split(reply)[1:2])):
            chance = fmean(map(float, filter(None, found.groups())))
            chance /= 1 if "." in (found[3] or "") and chance <= 1 else 100
        return replace(self, text=text, prognosis=None if (chance or 0) > 1 else chance)

    @staticmethod
    def suits(case: Case) -> bool:
        return bool(case.treatment_effects)

    @staticmethod
    def could_reveal(case: Case) -> Iterable[str]:
        return ()

    async def take(self, reply: str, responders: Responders) -> Turn:
        if not (given := await responders.ward(self.text)):
            return Turn(reply, self, NOTHING_GIVEN)
        named = "\n".join(f"{one.treatment}: {one.outcome}" for one in given)
        outcomes = named if len(given) > 1 else given[0].outcome
        return Turn(reply, self, f"{OUTCOME_MARKER} {outcomes}", treatments=tuple(given))

    def written(self) -> str:
        """With the prognosis to the nearest tenth."""
        chance = "" if self.prognosis is None else f"\nPrognosis: {round(self.prognosis, 1):.0%}"
        return f"{self.marker} {self.text}{chance}"


Actions = Literal["ask", "order", "both", "all"]
ACTION_SETS: dict[Actions, tuple[type[Inquiry], ...]] = {
    "ask": (Ask,),
    "order": (Order,),
    "both": (Ask, Order),
    "all": (Ask, Order, Treat),
}
"""What each value of the setting `actions` allows, besides answering."""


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


def responder_of(observation: str) -> Literal["lab", "ward", "rules", "patient"]:
    """For saved dialogues, which hold only text."""
    if observation.startswith(RESULT_MARKER):
        return "lab"
    if observation.startswith(OUTCOME_MARKER):
        return "ward"
    return (
        "rules" if observation in (OVER_BUDGET, NOTHING_GIVEN, *REMINDERS.values()) else "patient"
    )


def _one_to_a_line(first: str, later: Sequence[str]) -> str:
    items = [first, *_rest_of_list(first, later)]
    return "\n".join(LIST_ITEM.sub("", item.strip()) for item in items)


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
