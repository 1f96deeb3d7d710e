"""The settings of the cases and their checks."""

from typing import Literal, Self

from pydantic import model_validator

from diagtree.utils.settings import Count, Positive, Settings, Text


class FieldMap(Settings):
    """What a layout of the user's own calls each of our fields."""

    id: Text | None = None
    opening: Text | list[Text] | None = None
    question: Text | None = None
    options: Text | list[Text] | None = None
    answer: Text | None = None
    facts: Text | list[Text] | None = None
    exams: Text | list[Text] | None = None
    history: Text | list[Text] | None = None
    findings: Text | list[Text] | None = None
    group: Text | None = None
    split: Text | None = None
    ignore: Text | list[Text] | None = None

    def named(self) -> dict[str, list[str]]:
        return {
            field: [names] if isinstance(names, str) else names for field, names in self if names
        }

    def needed(self) -> list[str]:
        """The names that a file must have for the mapping to apply. A test file needs no split."""
        named = self.named()
        return [n for f in named if f not in ("group", "split", "ignore") for n in named[f]]

    def is_whole(self, field: str) -> bool:
        """Whether its columns hold that field as our own would, and so stand in for them."""
        if field in ("opening", "exams"):
            return isinstance(getattr(self, field), str)
        return field in ("id", "question", "options", "answer", "facts")

    @model_validator(mode="after")
    def _each_name_once(self) -> Self:
        names = [name for names in self.named().values() for name in names]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is named twice")
        return self


class Reading(Settings):
    """How a file's records become cases."""

    rubric_field: Text = "rubrics"
    index_from: Literal[0, 1] | None = None
    language: Literal["en", "fr"] | None = None
    atomize: bool = False
    fields: FieldMap = FieldMap()


class DataConfig(Reading):
    train: Text
    valid: Text
    test: Text
    seed: int
    valid_share: Positive = 0.2
    test_share: Positive = 0.2
    valid_cases: Count
    test_cases: Count
    clinic_train_cases: Count
    clinic_test_cases: Count
    answers: list[Text] | None = None

    @model_validator(mode="after")
    def _some_are_left(self) -> Self:
        if self.valid_share + self.test_share >= 1:
            raise ValueError("valid_share and test_share leave nothing to train on")
        return self


class ValidationConfig(Settings):
    allow_overlap: bool


def setting_or_flag(name: str, flag: str) -> str:
    """For advice on reading a file, which any command may give."""
    return f"data.{name} (or {flag}, in diagtree cases and validate)"
