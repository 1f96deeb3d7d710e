"""The types of `params.yaml`. The values, and what each means, are in `conf/`.

A stage is given only its own part of the settings, and `dvc.yaml` lists exactly that part.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from diagtree.data.config import DataConfig, ValidationConfig
from diagtree.report.config import ReportConfig
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_yaml
from diagtree.utils.settings import (
    Count,
    Natural,
    NonNegative,
    OrCustom,
    Positive,
    Settings,
    Share,
    Text,
)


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


class Connection(Settings):
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]
    timeout: Positive
    retries: Natural
    concurrency: Count


class EndpointConfig(Connection):
    url: Text
    model: Text
    temperature: NonNegative
    max_tokens: Count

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
    kind: Literal["facts", "exact"]


class LlmPatientConfig(EndpointConfig):
    kind: Literal["llm"]


class ScriptedTeacherConfig(Settings):
    kind: Literal["scripted"]


class NaiveBayesTeacherConfig(Settings):
    kind: Literal["naive_bayes"]
    sharpness: NonNegative


class FileTeacherConfig(Settings):
    kind: Literal["file"]
    path: Text


class LlmTeacherConfig(EndpointConfig):
    kind: Literal["llm"]


class RecordLabConfig(Settings):
    kind: Literal["record"]


class SimulatedLab(Settings):
    use_record: bool
    temperature: NonNegative
    max_tokens: Count
    context_tokens: Count

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.max_tokens >= self.context_tokens:
            raise ValueError("max_tokens must be less than context_tokens")
        return self


class InProcessLab(SimulatedLab):
    cache_gb: Positive


class TrainedLabConfig(InProcessLab):
    kind: Literal["world_model"]


class HubLabConfig(InProcessLab, HubModel):
    pass


class LocalLabConfig(InProcessLab, LocalModel):
    pass


class RemoteLabConfig(SimulatedLab, EndpointConfig):
    kind: Literal["completions", "llm"]


class LexicalJudgeConfig(Settings):
    kind: Literal["lexical"]
    synonyms: Text | None = None


class LlmJudgeConfig(EndpointConfig):
    kind: Literal["llm"]
    synonyms: Text | None = None
    json_schema: bool
    cache: Text | None


class ExamsConfig(Settings):
    budget: NonNegative | None
    default_price: NonNegative


class Instructions(Settings):
    ask: Text
    order: Text
    both: Text


class Limits(Settings):
    concurrency: Count
    max_failed_share: Share


class ConsultConfig(Limits):
    instructions: Instructions
    reply_tokens: Count
    context_tokens: Count


class EngineConfig(Settings):
    kind: Literal["embedded", "vllm"]
    cache_gb: Positive


class TrainerConfig(Settings):
    zero_stage: Literal[0, 1, 2, 3]
    batch_tokens: Count
    max_grad_norm: Positive
    gradient_checkpointing: bool
    lora_rank: Annotated[int, Field(gt=0, le=512)] | None

    @model_validator(mode="after")
    def _base_stays_whole(self) -> Self:
        if self.lora_rank and self.zero_stage == 3:
            raise ValueError("with lora_rank, zero_stage is at most 2: the models share one base")
        return self


class LocalCluster(Settings):
    kind: Literal["local"]


class RayCluster(Settings):
    kind: Literal["ray"]
    address: Annotated[str, Field(pattern=r"^(auto|[\w.:\[\]-]+:\d+)$")]
    rollout_workers: Count
    gpus_per_worker: Share
    trees_per_worker: Count
    trainer_ranks: Count
    gpus_per_rank: Share
    wait_seconds: Positive

    @model_validator(mode="after")
    def _ranks_stay_apart(self) -> Self:
        if self.trainer_ranks > 1 and 0 < self.gpus_per_rank <= 0.5:
            raise ValueError("gpus_per_rank must be 0 or over 0.5: two ranks cannot share a GPU")
        return self


class CheckpointsConfig(Settings):
    rounds: Count
    steps: Count
    keep: Annotated[int, Field(ge=2)]
    upload: bool
    across_code_changes: bool


class ScheduleConfig(Settings):
    branch: Annotated[str, Field(pattern=r"^\w[\w./-]*$")]
    git_remote: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None
    model_name: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    significance: Annotated[float, Field(gt=0, lt=1)]


class FitConfig(Settings):
    epochs: Count
    batch_size: Count
    learning_rate: Positive
    warmup: Share
    decay: Literal["linear", "cosine"]


class WorldModelConfig(FitConfig):
    records: Count | None


class FidelityConfig(Limits):
    cases: Count
    embedder: Text | None


class SftConfig(FitConfig):
    dialogues: Count
    notes: Natural
    answer_weight: Positive


class GrpoConfig(Settings):
    kind: Literal["grpo"]
    group: Annotated[int, Field(ge=2)]


class TreepoConfig(Settings):
    kind: Literal["treepo"]
    candidates: Annotated[int, Field(ge=2)]
    gamma: Share


class ValueConfig(Settings):
    """What the algorithms that put a value on each state share."""

    gamma: Share
    value: Literal["critic", "belief", "both"]
    critic_warmup: Natural
    value_tokens: Count

    @property
    def has_critic(self) -> bool:
        return self.value != "belief"


class PpoConfig(ValueConfig):
    kind: Literal["ppo"]
    per_token: bool
    trace_decay: Share
    whiten: bool

    @model_validator(mode="after")
    def _belief_is_by_turn(self) -> Self:
        if self.per_token and self.value != "critic":
            raise ValueError("per_token needs value=critic: there is no belief in mid-reply")
        return self


class SearchConfig(ValueConfig):
    candidates: Annotated[int, Field(ge=2)]
    alpha: Share
    tau: float
    bypass: Share
    variance_momentum: Annotated[float, Field(gt=0, le=1)]
    variance_sd_floor: Positive


class AtpoConfig(SearchConfig):
    kind: Literal["atpo"]
    visits_at: Literal["state", "child", "nowhere"]
    critic_by_visits: bool


class AtpoPlusConfig(SearchConfig):
    kind: Literal["atpo_plus"]
    learn_from_pruned: bool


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
    finished: float
    exam_f1: float
    price: NonNegative
    turn: NonNegative
    unsafe: NonNegative


class TrainConfig(Settings):
    rounds: Count
    cases_per_round: Count
    leaf_budget: Count
    temperature: Annotated[float, Field(ge=0.01)]
    paths_per_step: Count
    actor_learning_rate: Positive
    warmup_rounds: Natural
    critic_learning_rate: Positive
    critic_start: float
    logprob_tolerance: Positive
    bf16_logprob_tolerance: Positive
    validate_every: Count
    saved_trees: Natural


class EvaluateConfig(Settings):
    temperature: NonNegative
    max_turns: Count | None
    max_cases: Count | None
    references: bool
    single_turn: bool
    use_lab: bool
    endpoint: Connection


class Watched(Settings):
    model: Text
    dialogues: Text
    lab: Text
    synonyms: Text


Actions = Literal["ask", "order", "both"]
Precision = Literal["auto", "fp32", "bf16"]
AlgorithmConfig = Annotated[
    AtpoConfig | AtpoPlusConfig | GrpoConfig | PpoConfig | TreepoConfig, Field(discriminator="kind")
]
ClusterConfig = Annotated[LocalCluster | RayCluster, Field(discriminator="kind")]
JudgeConfig = Annotated[LexicalJudgeConfig | LlmJudgeConfig, Field(discriminator="kind")]
LabConfig = Annotated[
    RecordLabConfig | TrainedLabConfig | HubLabConfig | LocalLabConfig | RemoteLabConfig,
    Field(discriminator="kind"),
]
ModelConfig = Annotated[TinyModel | HubModel | LocalModel, Field(discriminator="kind")]
PatientConfig = Annotated[FactsPatientConfig | LlmPatientConfig, Field(discriminator="kind")]
TeacherConfig = Annotated[
    ScriptedTeacherConfig | NaiveBayesTeacherConfig | FileTeacherConfig | LlmTeacherConfig,
    Field(discriminator="kind"),
]


class PrepareStage(Settings):
    data: DataConfig


class ValidateStage(Settings):
    validation: ValidationConfig


class ModelStage(Settings):
    seed: int
    threads: Count | None
    precision: Precision
    judge: JudgeConfig


class WorldModelStage(ModelStage):
    model: ModelConfig
    lab: LabConfig
    trainer: TrainerConfig
    cluster: ClusterConfig
    world_model: WorldModelConfig
    fidelity: FidelityConfig


class ConsultingStage(ModelStage):
    """What every stage that holds consultations reads."""

    actions: Actions
    max_turns: Count
    consult: ConsultConfig
    patient: OrCustom[PatientConfig]
    exams: ExamsConfig


class SftStage(ConsultingStage):
    model: ModelConfig
    teacher: TeacherConfig
    trainer: TrainerConfig
    cluster: ClusterConfig
    sft: SftConfig


class TrainStage(ConsultingStage):
    lab: LabConfig
    engine: EngineConfig
    trainer: TrainerConfig
    cluster: ClusterConfig
    algorithm: OrCustom[AlgorithmConfig]
    loss: LossConfig
    reward: OrCustom[RewardConfig]
    train: TrainConfig

    @property
    def has_critic(self) -> bool:
        return isinstance(self.algorithm, ValueConfig) and self.algorithm.has_critic

    @property
    def has_belief(self) -> bool:
        return isinstance(self.algorithm, ValueConfig) and self.algorithm.value != "critic"

    @property
    def values_each_token(self) -> bool:
        return isinstance(self.algorithm, PpoConfig) and self.algorithm.per_token


class EvaluateStage(ConsultingStage):
    lab: LabConfig
    engine: EngineConfig
    evaluate: EvaluateConfig


class ReportStage(Settings):
    report: ReportConfig


_Stage = TypeVar("_Stage", bound=Settings)


class Config(
    PrepareStage, ValidateStage, WorldModelStage, SftStage, TrainStage, EvaluateStage, ReportStage
):
    """The whole of `params.yaml`."""

    version: Literal[1]
    profile: Text
    checkpoints: CheckpointsConfig
    schedule: ScheduleConfig
    watch: Watched

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        algorithm, train = self.algorithm, self.train
        if isinstance(algorithm, ValueConfig) and train.rounds <= algorithm.critic_warmup:
            raise ValueError(
                f"train.rounds ({train.rounds}) must exceed algorithm.critic_warmup "
                f"({algorithm.critic_warmup}): the policy is not updated during the warm-up"
            )
        branches = SearchConfig | TreepoConfig
        if isinstance(algorithm, branches) and train.leaf_budget < algorithm.candidates:
            raise ValueError(
                "train.leaf_budget must be at least algorithm.candidates, or no tree can branch"
            )
        if self.consult.reply_tokens >= self.consult.context_tokens:
            raise ValueError("consult.reply_tokens must be less than consult.context_tokens")
        for watched, (key, path) in self.users_paths().items():
            if getattr(self.watch, watched) != path:
                raise ValueError(f"watch.{watched} must equal {key}, for DVC to see it change")
        return self

    def part(self, stage: type[_Stage]) -> _Stage:
        return stage(**{key: getattr(self, key) for key in stage.model_fields})

    def users_paths(self) -> dict[str, tuple[str, str]]:
        """Under each key of `watch` that is in use: the setting, and the path that it names."""
        named = {
            "model": ("model.path", getattr(self.model, "path", None)),
            "dialogues": ("teacher.path", getattr(self.teacher, "path", None)),
            "lab": ("lab.path", getattr(self.lab, "path", None)),
            "synonyms": ("judge.synonyms", self.judge.synonyms),
        }
        return {watched: (key, path) for watched, (key, path) in named.items() if path}


STAGES: dict[str, type[Settings]] = {
    "prepare": PrepareStage,
    "validate": ValidateStage,
    "world_model": WorldModelStage,
    "sft": SftStage,
    "train": TrainStage,
    "evaluate": EvaluateStage,
    "report": ReportStage,
}


def parse_config(values: Any, source: str) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {explain(error)}") from None


def load_config(path: Path) -> Config:
    return parse_config(read_yaml(path), str(path))
