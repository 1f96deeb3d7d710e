"""The settings of a consultation, and of those who take part in it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from diagtree.env import differential
from diagtree.env.actions import Actions, sets_within
from diagtree.inference.config import EndpointConfig
from diagtree.models.config import HubModel, LocalModel
from diagtree.utils.concurrency import Limits
from diagtree.utils.settings import Count, NonNegative, OrCustom, Positive, Settings, Share, Text


class FactsPatientConfig(Settings):
    kind: Literal["facts", "exact"]


class SemanticPatientConfig(Settings):
    kind: Literal["semantic"]
    threshold: Share
    encoder: Text | None


class LlmPatientConfig(EndpointConfig):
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


class SemanticJudgeConfig(Settings):
    kind: Literal["semantic"]
    synonyms: Text | None = None
    threshold: Share
    exam_threshold: Share
    strict: bool
    encoder: Text | None


class LlmJudgeConfig(EndpointConfig):
    kind: Literal["llm"]
    synonyms: Text | None = None
    json_schema: bool
    cache: Text | None


class ExamsConfig(Settings):
    budget: NonNegative | None
    default_price: NonNegative


class ConsultConfig(Limits):
    instructions: dict[Actions, Text]
    reply_tokens: Count
    context_tokens: Count
    thinking: bool = True
    answer: Literal["one", "differential"] = "one"

    def instructions_for(self, actions: Actions) -> str:
        ranking = f"\n{differential.INSTRUCTION}" if self.answer == "differential" else ""
        return self.instructions[actions] + ranking


class RewardConfig(Settings):
    correct: float
    wrong: float
    unanswered: float
    finished: float
    exam_f1: float
    price: NonNegative
    turn: NonNegative
    unsafe: NonNegative
    severe_miss: NonNegative = 0.0
    good_outcome: NonNegative = 1.0
    contraindicated: NonNegative = 2.0
    needless: NonNegative = 0.05
    prognosis: NonNegative = 0.05

    @property
    def caution(self) -> float:
        """What a severe miss costs, in units of the Brier score."""
        return 2 * self.severe_miss / max(self.correct - self.wrong, 1e-9)


JudgeConfig = Annotated[
    LexicalJudgeConfig | SemanticJudgeConfig | LlmJudgeConfig, Field(discriminator="kind")
]
LabConfig = Annotated[
    RecordLabConfig | TrainedLabConfig | HubLabConfig | LocalLabConfig | RemoteLabConfig,
    Field(discriminator="kind"),
]
PatientConfig = Annotated[
    FactsPatientConfig | SemanticPatientConfig | LlmPatientConfig, Field(discriminator="kind")
]


class EnvConfig(Settings):
    actions: Actions
    max_turns: Count
    consult: ConsultConfig
    patient: OrCustom[PatientConfig]
    exams: ExamsConfig
    judge: JudgeConfig

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.consult.reply_tokens >= self.consult.context_tokens:
            raise ValueError("consult.reply_tokens must be less than consult.context_tokens")
        if missing := {"ask", *sets_within(self.actions)} - self.consult.instructions.keys():
            raise ValueError(f"consult.instructions.{min(missing)}: missing")
        return self
