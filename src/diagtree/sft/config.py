"""The settings of the teachers, of SFT and of the world model's training."""

from typing import Annotated, Literal

from pydantic import Field

from diagtree.env.config import EnvConfig
from diagtree.inference.config import EndpointConfig
from diagtree.trainer.config import FitConfig
from diagtree.utils.settings import Count, Natural, NonNegative, Positive, Settings, Text


class ScriptedTeacherConfig(Settings):
    kind: Literal["scripted", "uninformed"]


class NaiveBayesTeacherConfig(Settings):
    kind: Literal["naive_bayes"]
    sharpness: NonNegative
    disguise: bool = False


class FileTeacherConfig(Settings):
    kind: Literal["file"]
    path: Text


class LlmTeacherConfig(EndpointConfig):
    kind: Literal["llm"]


TeacherConfig = Annotated[
    ScriptedTeacherConfig | NaiveBayesTeacherConfig | FileTeacherConfig | LlmTeacherConfig,
    Field(discriminator="kind"),
]


class WorldModelConfig(FitConfig):
    records: Count | None


class SftConfig(FitConfig):
    epochs: Natural
    dialogues: Natural
    notes: Natural
    answer_weight: Positive
    caution: NonNegative = 0.0

    @property
    def is_skipped(self) -> bool:
        return not (self.epochs and self.dialogues)


class TeachingConfig(EnvConfig):
    seed: int
    teacher: TeacherConfig
    sft: SftConfig
