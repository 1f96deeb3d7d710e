"""The case: what the doctor is told, what the patient knows, and the truth."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from hashlib import blake2b
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from diagtree.data.names import Names, Words, built_in_names
from diagtree.utils.errors import InputError, explain
from diagtree.utils.text import fold, fold_once, squeeze

Text = Annotated[str, Field(min_length=1)]
Identifier = Annotated[
    str, BeforeValidator(lambda id: int(id) if isinstance(id, float) and id.is_integer() else id)
]
"""An export's 7.0 is 7."""
NUMBER_MARKER = "Numeric Value:"
"""What stands before a measurement in a result, as in DiagGym's records."""
Money = Annotated[int | float, Field(ge=0, allow_inf_nan=False)]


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
    absent = model.model_fields.keys() - names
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
        return whole if self.options else whole | names.core(self.truth)

    def is_given_away_by(self, text: str, names: Names) -> bool:
        return names.holds(text, self.telling_phrases(names))

    def where(self) -> str:
        return f"{self.read_from} (case {self.id})" if self.id else self.read_from

    def answer_is_an_option(self) -> bool:
        """A lone letter is no diagnosis: without options, they were given under another name."""
        if self.options:
            return self.answer in self.options
        return len(self.answer) != 1 or self.answer.lower() == self.answer.upper()

    def option_keys(self) -> str:
        return ", ".join(self.options) or "(there are none)"

    def options_differ(self) -> bool:
        return len(set(map(fold, self.options.values()))) == len(self.options)

    def fingerprint(self) -> str:
        """Equal for the same patient and question, whatever the id, options or order of facts."""
        details = [*self.facts, *(f"{exam.name}: {exam.result}" for exam in self.exams)]
        parts = [
            fold_once(self.opening),
            fold_once(self.question),
            *sorted(map(fold_once, details)),
        ]
        return blake2b("\n".join(parts).encode(), digest_size=16).hexdigest()


class Case(Draft):
    """A complete case. With `options`, `answer` is one of their keys; without, the diagnosis."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name in ("id", "opening", "answer"):
            if not getattr(self, name):
                raise ValueError(f"{name} is missing")
        if not self.answer_is_an_option():
            raise ValueError(
                f"the answer {self.answer!r} is not one of the options {self.option_keys()}"
            )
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
        recorded = filter(
            None,
            (
                next((exam for exam in self.exams if same(name, exam.name)), None)
                for name in self.key_exam_names()
            ),
        )
        return tuple(Step(exam=exam.name, result=exam.result) for exam in recorded)

    def patient_profile(self) -> str:
        return self.profile or "\n".join([self.opening, *self.facts])
