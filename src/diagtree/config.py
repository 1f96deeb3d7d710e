"""The whole of `params.yaml`, and the sections of it that each stage is given.

A section's type lives with the part that reads it. The values and their meanings are in `conf/`.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from diagtree.cluster.config import ClusterConfig
from diagtree.data.config import DataConfig, ValidationConfig
from diagtree.env.config import JudgeConfig, LabConfig
from diagtree.eval.config import EvaluationConfig, FidelityConfig
from diagtree.models.config import ModelConfig, NewModel
from diagtree.report.config import ReportConfig
from diagtree.rollout.config import RolloutConfig
from diagtree.sft.config import TeachingConfig, WorldModelConfig
from diagtree.trainer.config import CheckpointsConfig, TrainerSetup
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_yaml
from diagtree.utils.fingerprint import USERS_PATHS
from diagtree.utils.settings import Custom, Positive, Settings, Text, flatten


class ScheduleConfig(Settings):
    branch: Annotated[str, Field(pattern=r"^\w[\w./-]*$")]
    git_remote: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None
    model_name: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    significance: Annotated[float, Field(gt=0, lt=1)]


class Watched(Settings):
    model: Text
    dialogues: Text
    lab: Text
    synonyms: Text


class PrepareStage(Settings):
    data: DataConfig


class ValidateStage(Settings):
    validation: ValidationConfig
    watch: Watched


class WorldModelStage(TrainerSetup):
    judge: JudgeConfig
    model: ModelConfig
    lab: LabConfig
    cluster: ClusterConfig
    world_model: WorldModelConfig
    fidelity: FidelityConfig


class SftStage(TeachingConfig, TrainerSetup):
    model: ModelConfig
    cluster: ClusterConfig


class TrainStage(RolloutConfig):
    cluster: ClusterConfig


class ReportStage(Settings):
    report: ReportConfig


class Config(
    PrepareStage,
    ValidateStage,
    WorldModelStage,
    SftStage,
    TrainStage,
    EvaluationConfig,
    ReportStage,
):
    """The whole of `params.yaml`."""

    version: Literal[1]
    profile: Text
    checkpoints: CheckpointsConfig
    schedule: ScheduleConfig
    memory_gb: Positive | None = None

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        train = self.train
        if self.value and train.rounds <= self.value.critic_warmup:
            raise ValueError(
                f"train.rounds ({train.rounds}) must exceed algorithm.critic_warmup "
                f"({self.value.critic_warmup}): the policy is not updated during the warm-up"
            )
        built_in = not isinstance(self.algorithm, Custom)
        if built_in and train.leaf_budget < getattr(self.algorithm, "candidates", 1):
            raise ValueError(
                "train.leaf_budget must be at least algorithm.candidates, or no tree can branch"
            )
        if self.sft.is_skipped and isinstance(self.model, NewModel):
            raise ValueError(
                "without SFT, RL needs a model to start from: add model=hub model.name=NAME, or "
                "model=local model.path=FOLDER"
            )
        paths = self.users_paths()
        for key, (watched, path) in zip(USERS_PATHS, self.watch, strict=True):
            if paths.get(key, path) != path:
                raise ValueError(f"watch.{watched} must equal {key}, for DVC to see it change")
        return self

    def users_paths(self) -> dict[str, str]:
        """The paths that are in use, under their settings."""
        values = flatten(self.model_dump())
        return {key: values[key] for key in USERS_PATHS if values.get(key)}


STAGES: dict[str, type[Settings]] = {
    "prepare": PrepareStage,
    "validate": ValidateStage,
    "world_model": WorldModelStage,
    "sft": SftStage,
    "train": TrainStage,
    "evaluate": EvaluationConfig,
    "report": ReportStage,
}


TRAINING_STAGES = {"world_model": "step", "sft": "step", "train": "round"}
"""Those that save checkpoints, and what each counts."""


def parse_config(values: Any, source: str) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error)}") from None


def load_config(path: Path) -> Config:
    return parse_config(read_yaml(path), str(path))
