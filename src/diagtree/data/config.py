"""The settings of the cases and their checks."""

from typing import Self

from pydantic import model_validator

from diagtree.utils.settings import Count, Positive, Settings, Text


class DataConfig(Settings):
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
    rubric_field: Text

    @model_validator(mode="after")
    def _some_are_left(self) -> Self:
        if self.valid_share + self.test_share >= 1:
            raise ValueError("valid_share and test_share leave nothing to train on")
        return self


class ValidationConfig(Settings):
    allow_overlap: bool
