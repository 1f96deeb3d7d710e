"""The settings of the cases and their checks."""

from diagtree.utils.settings import Count, Settings, Text


class DataConfig(Settings):
    train: Text
    valid: Text
    test: Text
    seed: int
    valid_cases: Count
    test_cases: Count
    clinic_train_cases: Count
    clinic_test_cases: Count
    rubric_field: Text


class ValidationConfig(Settings):
    allow_overlap: bool
