"""The types of `params.yaml`. The values, and what each means, are in `conf/`.

A stage is given only its own part of the settings, and `dvc.yaml` lists exactly that part.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from diagtree.errors import InputError, explain
from diagtree.files import read_yaml

Count = Annotated[int, Field(gt=0)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(min_length=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class DataConfig(Settings):
    train: Text
    valid: Text
    test: Text
    seed: int
    valid_cases: Count
    clinic_train_cases: Count
    clinic_test_cases: Count


class ValidationConfig(Settings):
    allow_overlap: bool


class TinyModel(Settings):
    kind: Literal["tiny"]
    layers: Count
    heads: Count
    vocabulary: Annotated[int, Field(ge=600)]


class HubModel(Settings):
    kind: Literal["hub"]
    name: Text
    revision: Text


class LocalModel(Settings):
    kind: Literal["local"]
    path: Text


class EndpointConfig(Settings):
    url: Text
    model: Text
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]
    temperature: NonNegative
    max_tokens: Count
    timeout: Positive
    retries: Natural
    concurrency: Count

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("may hold no password or query; keys come from the environment")
        return url


class FactsPatientConfig(Settings):
    kind: Literal["facts"]


class LlmPatientConfig(EndpointConfig):
    kind: Literal["llm"]


class ScriptedTeacherConfig(Settings):
    kind: Literal["scripted"]


class FileTeacherConfig(Settings):
    kind: Literal["file"]
    path: Text


class LlmTeacherConfig(EndpointConfig):
    kind: Literal["llm"]


class ConsultConfig(Settings):
    instructions: Text
    reply_tokens: Count
    context_tokens: Count
    concurrency: Count
    max_failed_share: Share


class EngineConfig(Settings):
    kind: Literal["embedded", "vllm"]
    cache_gb: Positive


class TrainerConfig(Settings):
    zero_stage: Literal[0, 1, 2]
    batch_tokens: Count
    max_grad_norm: Positive


class SftConfig(Settings):
    dialogues: Count
    notes: Natural
    epochs: Count
    batch_size: Count
    learning_rate: Positive
    answer_weight: Positive


class AlgorithmConfig(Settings):
    kind: Literal["atpo"]
    candidates: Annotated[int, Field(ge=2)]
    alpha: Share
    tau: float
    bypass: Share
    gamma: Share
    variance_momentum: Annotated[float, Field(gt=0, le=1)]
    variance_sd_floor: Positive
    visits_at: Literal["state", "child"]
    critic_warmup: Natural
    value_tokens: Count


class LossConfig(Settings):
    clip_low: Share
    clip_high: NonNegative
    dual_clip: Annotated[float, Field(gt=1)]
    kl: NonNegative
    value_clip: Positive


class RewardConfig(Settings):
    correct: float
    wrong: float
    unanswered: float


class TrainConfig(Settings):
    rounds: Count
    cases_per_round: Count
    leaf_budget: Count
    temperature: Annotated[float, Field(ge=0.01)]
    paths_per_step: Count
    actor_learning_rate: Positive
    critic_learning_rate: Positive
    critic_start: float
    logprob_tolerance: Positive
    validate_every: Count
    saved_trees: Natural


class EvaluateConfig(Settings):
    temperature: NonNegative
    max_cases: Count | None
    references: bool


class Watched(Settings):
    model: Text
    dialogues: Text


ModelConfig = Annotated[TinyModel | HubModel | LocalModel, Field(discriminator="kind")]
PatientConfig = Annotated[FactsPatientConfig | LlmPatientConfig, Field(discriminator="kind")]
TeacherConfig = Annotated[
    ScriptedTeacherConfig | FileTeacherConfig | LlmTeacherConfig, Field(discriminator="kind")
]


class PrepareStage(Settings):
    data: DataConfig


class ValidateStage(Settings):
    validation: ValidationConfig


class ConsultingStage(Settings):
    """What every stage that holds consultations reads."""

    seed: int
    threads: Count | None
    max_turns: Count
    consult: ConsultConfig
    patient: PatientConfig


class SftStage(ConsultingStage):
    model: ModelConfig
    teacher: TeacherConfig
    trainer: TrainerConfig
    sft: SftConfig


class TrainStage(ConsultingStage):
    engine: EngineConfig
    trainer: TrainerConfig
    algorithm: AlgorithmConfig
    loss: LossConfig
    reward: RewardConfig
    train: TrainConfig


class EvaluateStage(ConsultingStage):
    engine: EngineConfig
    evaluate: EvaluateConfig


class Config(PrepareStage, ValidateStage, SftStage, TrainStage, EvaluateStage):
    """The whole of `params.yaml`."""

    version: Literal[1]
    profile: Text
    watch: Watched

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.train.rounds <= self.algorithm.critic_warmup:
            raise ValueError(
                f"train.rounds ({self.train.rounds}) must exceed algorithm.critic_warmup "
                f"({self.algorithm.critic_warmup}): the policy is not updated during the warm-up"
            )
        if self.train.leaf_budget < self.algorithm.candidates:
            raise ValueError(
                "train.leaf_budget must be at least algorithm.candidates, or no tree can branch"
            )
        if self.consult.reply_tokens >= self.consult.context_tokens:
            raise ValueError("consult.reply_tokens must be less than consult.context_tokens")
        if isinstance(self.model, LocalModel) and self.watch.model != self.model.path:
            raise ValueError("watch.model must equal model.path, for DVC to see it change")
        if (
            isinstance(self.teacher, FileTeacherConfig)
            and self.watch.dialogues != self.teacher.path
        ):
            raise ValueError("watch.dialogues must equal teacher.path, for DVC to see it change")
        return self


STAGES: dict[str, type[Settings]] = {
    "prepare": PrepareStage,
    "validate": ValidateStage,
    "sft": SftStage,
    "train": TrainStage,
    "evaluate": EvaluateStage,
}


def parse_config(values: Any, source: str) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error)}") from None


def load_config(path: Path) -> Config:
    return parse_config(read_yaml(path), str(path))
