"""Which model to start from, and how to compute."""

from typing import Annotated, Literal

from pydantic import Field

from diagtree.utils.settings import Count, Settings, Text

Precision = Literal["auto", "fp32", "bf16"]


class Compute(Settings):
    seed: int
    threads: Count | None
    precision: Precision


class TinyModel(Settings):
    kind: Literal["tiny"]
    layers: Count
    heads: Count
    vocabulary: Annotated[int, Field(ge=600)]
    whole_questions: bool


class HubModel(Settings):
    kind: Literal["hub"]
    name: Text
    revision: Text


class LocalModel(Settings):
    kind: Literal["local"]
    path: Text


ModelConfig = Annotated[TinyModel | HubModel | LocalModel, Field(discriminator="kind")]
