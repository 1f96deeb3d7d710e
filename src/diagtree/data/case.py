"""The case: what the doctor is told, what the patient knows, and the truth."""

import re
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from hashlib import blake2b
from itertools import count, product
from string import ascii_uppercase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from diagtree.data.names import Names, Words, built_in_names
from diagtree.utils.errors import InputError, explain
from diagtree.utils.settings import Text
from diagtree.utils.text import fold, fold_once, squeeze

# Each limit is far above real use.
MAX_RECORD_CHARACTERS = 1_000_000
MAX_NAME_CHARACTERS = 5_000
MAX_NESTING = 32
MAX_ITEMS = 1_000
_LISTS = ("options", "facts", "exams", "key_exams", "unsafe_exams", "reference", "rubrics")
LATER_FIELDS = ("treatment_effects", "true_differential", "severe_conditions", "asks_for")
"""Version 1 kept any field that resembles these as the user's own, so none is called misspelt."""
_KEYED = re.compile(r"(?:option |choice )?\(?(\w+)(?:\)|[.:]| [-\u2013\u2014]|$) ?(.*)")

Identifier = Annotated[
    str, BeforeValidator(lambda id: int(id) if isinstance(id, float) and id.is_integer() else id)
]
"""An export's 7.0 is 7."""
NUMBER_MARKER = "Numeric Value:"
"""What stands before a measurement in a result, as in DiagGym's records."""
Money = Annotated[int | float, Field(ge=0, allow_inf_nan=False)]


def option_keys() -> Iterator[str]:
    """A to Z, then AA and so on."""
    return ("".join(key) for size in count(1) for key in product(ascii_uppercase, repeat=size))


def lettered(options: Iterable[Any]) -> dict[str, Any]:
    return dict(zip(option_keys(), options, strict=False))


def key_meant(answer: str, options: Mapping[str, str]) -> str:
    """The key of the option that `b`, `(B)`, `Reflux` or `B. Reflux` names, or else the answer.

    Raises a ValueError if it could name several.
    """
    typed = fold(answer)
    keyed = _KEYED.fullmatch(typed)
    meant = [
        key
        for key, text in options.items()
        if typed in (fold(key), fold(text))
        or (keyed and keyed[1] == fold(key) and keyed[2] in ("", fold(text)))
    ]
    if len(meant) > 1:
        raise ValueError(
            f"the answer {answer!r} could mean option {' or '.join(meant)}; give the key and "
            f"the text, as in '{meant[0]}. {options[meant[0]]}'"
        )
    return meant[0] if meant else answer


@lru_cache(maxsize=256)
def _folded(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(fold, names))


def misspelt(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one nearly is."""
    return next(iter(get_close_matches(fold(name), known, 1, 0.85)), None)


@lru_cache(maxsize=256)
def _respelt(model: type[BaseModel], keys: tuple[str, ...]) -> tuple[str, ...]:
    ours = {squeeze(name): name for name in model.model_fields}
    names = tuple(key if key.startswith("_") else ours.get(squeeze(key), key) for key in keys)
    for name in ours.values():
        if names.count(name) > 1:
            raise ValueError(f"the key {name!r} is given twice")
    return names


@lru_cache(maxsize=256)
def _refuse_misspellings(model: type[BaseModel], names: tuple[str, ...]) -> None:
    absent = model.model_fields.keys() - names - set(LATER_FIELDS)
    for name in names:
        if name not in model.model_fields and (meant := misspelt(name, absent)):
            raise ValueError(f"unknown field {name!r}; is it {meant!r}?")


class Fields(BaseModel):
    """Fields that we do not know are kept, unless one looks like a misspelling of ours."""

    model_config = ConfigDict(
        frozen=True, extra="allow", str_strip_whitespace=True, coerce_numbers_to_str=True
    )

    @classmethod
    def respelt(cls, record: dict[str, Any]) -> dict[str, Any]:
        """With our fields under our names, whatever their letter case and spacing."""
        return dict(zip(_respelt(cls, tuple(record)), record.values(), strict=True))

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, record: Any) -> Any:
        if not isinstance(record, dict):
            return record
        names = _respelt(cls, tuple(record))
        _refuse_misspellings(cls, names)
        fields = zip(names, record.values(), strict=True)
        return {name: value for name, value in fields if value is not None}


class Exam(Fields):
    name: Text
    result: str
    cost: Money | None = None
    time: int | None = None
    """Exams with the same number were done together. Without, they were done as listed."""

    @model_validator(mode="after")
    def _price_is_cost(self) -> Self:
        if self.cost is None and "price" in (self.model_extra or {}):
            raise ValueError("unknown field 'price'; is it 'cost'?")
        return self


Effect = Literal["helps", "none", "harms"]
_EFFECTS = {
    **dict.fromkeys(["help", "helped", "works", "effective"], "helps"),
    **dict.fromkeys(["no effect", "fails", "failed", "ineffective"], "none"),
    **dict.fromkeys(["harm", "harmed", "harmful"], "harms"),
}
_USUAL_OUTCOMES = {
    "helps": "The patient recovers.",
    "none": "The patient is no better.",
    "harms": "The patient gets worse.",
}


def _unless_none(text: str) -> str:
    return "" if squeeze(text) in ("", "no", "none", "nil", "na", "false", "0") else text


class Treatment(Fields):
    """What would come of giving it to this patient."""

    name: Text
    effect: Annotated[Effect, BeforeValidator(lambda e: _EFFECTS.get(fold(str(e)), fold(str(e))))]
    outcome: str = ""
    cost: Money | None = None
    contraindication: Annotated[str, AfterValidator(_unless_none)] = ""
    """Why it must not be given: a fact, words of the opening, or the name of an exam."""
    exams: tuple[Exam, ...] = ()
    """The results that differ after it."""

    @model_validator(mode="after")
    def _nothing_is_misnamed(self) -> Self:
        """A contraindication under another name would count as none."""
        if self.model_extra:
            known = ", ".join(type(self).model_fields)
            raise ValueError(f"unknown field {min(self.model_extra)!r}; a treatment has {known}")
        return self

    @property
    def told(self) -> str:
        return self.outcome or _USUAL_OUTCOMES[self.effect]


class Step(Fields):
    """An order of a reference trajectory."""

    exam: Text
    result: str
    diagnosis: str = ""
    """The working diagnosis before the result."""
    reason: str = ""


class Rubric(Fields):
    criterion: Text
    points: Annotated[int, Field(ge=0)]


class Draft(Fields):
    """A record with the types of a case, which may still lack a field or contradict itself."""

    id: Identifier = ""
    opening: str = ""
    question: str = ""
    options: dict[Text, Text] = Field(default_factory=dict)
    answer: str = ""
    facts: tuple[str, ...] = ()
    exams: tuple[Exam, ...] = ()
    key_exams: tuple[str, ...] | None = None
    unsafe_exams: tuple[str, ...] = ()
    budget: Money | None = None
    reference: tuple[Step, ...] = ()
    rationale: str = ""
    """The reference's reason for the diagnosis."""
    rubrics: tuple[Rubric, ...] = ()
    treatment_effects: tuple[Treatment, ...] = ()
    true_differential: tuple[Text, ...] = ()
    severe_conditions: tuple[Text, ...] = ()
    """Those that must not be missed, whether or not this patient has one."""
    asks_for: Annotated[Literal["diagnosis", "plan"], BeforeValidator(lambda s: fold(str(s)))] = (
        "diagnosis"
    )
    """With `plan`, the answer is the plan of treatment that was recorded."""
    labelled_by: str = ""
    """Where the key exams, the reference and the rubrics come from."""
    profile: str = ""
    """What a world model is told of the patient, if not the opening and the facts."""
    vignette: str = ""
    """The story behind the opening, which is of use only to be made into facts."""
    atomized_by: str = ""
    """Where the opening and the facts come from, if a model wrote them."""
    version: Literal[1] = 1
    read_from: str = Field(default="", exclude=True)
    """The file and line that the record came from, for messages."""
    kept_with: str | None = Field(default=None, exclude=True)
    """Its patient, if its file has the column `data.fields.group`. It is never stored."""
    kept_in: str | None = Field(default=None, exclude=True)
    """Its split or a blank, if its file has the column `data.fields.split`."""

    def record(self) -> dict[str, Any]:
        """The case as it is stored."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def truth(self) -> str:
        """The right answer in words."""
        return self.options.get(self.answer, self.answer)

    def telling_phrases(self, names: Names) -> frozenset[Words]:
        """An option need not be a diagnosis, so only the whole of it counts."""
        whole = names.spellings(self.truth)
        is_whole = self.options or self.asks_for == "plan"
        return whole if is_whole else whole | names.core(self.truth)

    def is_severe(self, condition: str) -> bool:
        return fold(condition) in _folded(self.severe_conditions)

    def is_given_away_by(self, text: str, names: Names) -> bool:
        return names.holds(text, self.telling_phrases(names))

    def where(self) -> str:
        return f"{self.read_from} (case {self.id})" if self.id else self.read_from

    def answer_is_an_option(self) -> bool:
        """A lone letter is no diagnosis: without options, they were given under another name."""
        if self.options:
            return self.answer in self.options
        return len(self.answer) != 1 or self.answer.lower() == self.answer.upper()

    def listed_keys(self) -> str:
        return ", ".join(self.options) or "(there are none)"

    def options_differ(self) -> bool:
        return len(set(map(fold, self.options.values()))) == len(self.options)

    def contradiction(self) -> str:
        """In its treatments, its differential or what it asks for. Empty if there is none."""
        given = [fold(one.name) for one in self.treatment_effects]
        if len(set(given)) < len(given):
            return f"the treatment {max(given, key=given.count)!r} is listed twice"
        if self.asks_for == "plan" and self.options:
            return "it asks for a plan, which is free text, but has options"
        for field in ("true_differential", "severe_conditions") if self.options else ():
            if names := getattr(self, field):
                options = set(map(fold, self.options.values()))
                if unknown := [name for name in names if fold(name) not in options]:
                    return f"{field} names {unknown[0]!r}, which is not the text of an option"
        return ""

    def fingerprint(self) -> str:
        """Equal for the same patient and question, whatever the id, options or order of facts."""
        details = [*self.facts, *(f"{exam.name}: {exam.result}" for exam in self.exams)]
        parts = [*map(fold_once, (self.opening, self.question)), *sorted(map(fold_once, details))]
        return blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()

    def check_limits(self) -> None:
        """Raises a ValueError for a list or a name that is too long."""
        for name in (*_LISTS, *LATER_FIELDS):
            if len(getattr(self, name) or ()) > MAX_ITEMS:
                raise ValueError(f"{name} has more than the limit of {MAX_ITEMS:,} items")
        names = [self.id, self.answer, *self.options.values(), *(exam.name for exam in self.exams)]
        names += [*(self.key_exams or ()), *self.unsafe_exams, *(s.exam for s in self.reference)]
        names += [*self.true_differential, *self.severe_conditions]
        names += [one.name for one in self.treatment_effects]
        if len(longest := max(names, key=len)) > MAX_NAME_CHARACTERS:
            raise ValueError(
                f"{longest[:30]!r}... is longer than the limit of {MAX_NAME_CHARACTERS:,} "
                "characters for an id, an answer, an option or the name of an exam"
            )


class Case(Draft):
    """A complete case. With `options`, `answer` is one of their keys; without, the diagnosis."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name in ("id", "opening", "answer"):
            if not getattr(self, name):
                raise ValueError(f"{name} is missing")
        if not self.answer_is_an_option():
            raise ValueError(
                f"the answer {self.answer!r} is not one of the options {self.listed_keys()}"
            )
        if contradiction := self.contradiction():
            raise ValueError(contradiction)
        return self

    @classmethod
    def from_draft(cls, draft: Draft) -> Self:
        try:
            return cls.model_validate(dict(iter(draft)))
        except ValidationError as error:
            raise InputError(f"{draft.where()}: {explain(error)}") from None

    @property
    def has_exams(self) -> bool:
        return bool(self.exams or self.key_exams or self.reference)

    def key_exam_names(self) -> tuple[str, ...]:
        """Each once. Unless the case lists them, they are every recorded exam."""
        names = (exam.name for exam in self.exams) if self.key_exams is None else self.key_exams
        return tuple({fold(name): name for name in names}.values())

    def trajectory(self) -> tuple[Step, ...]:
        """The reference's orders or, without any, the recorded key exams."""
        if self.reference:
            return self.reference
        same = built_in_names().same_exam
        recorded = ([e for e in self.exams if same(name, e.name)] for name in self.key_exam_names())
        return tuple(Step(exam=some[0].name, result=some[0].result) for some in recorded if some)

    def patient_profile(self) -> str:
        return self.profile or "\n".join([self.opening, *self.facts])
