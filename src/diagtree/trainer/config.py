"""The settings of training, on given text and by RL."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from diagtree.models.config import Compute
from diagtree.rl.algorithm import Algorithm, ValueConfig
from diagtree.rl.config import AlgorithmConfig, LossConfig, make_algorithm
from diagtree.rl.ppo import PpoConfig
from diagtree.utils.settings import Count, Natural, NonNegative, OrCustom, Positive, Settings, Share


class TrainerConfig(Settings):
    zero_stage: Literal[0, 1, 2, 3]
    batch_tokens: Count
    max_grad_norm: Positive
    gradient_checkpointing: bool
    lora_rank: Annotated[int, Field(gt=0, le=512)] | None
    embedding_rate: Positive = 1.0
    weight_decay: NonNegative = 0.0

    @model_validator(mode="after")
    def _base_stays_whole(self) -> Self:
        if self.lora_rank and self.zero_stage == 3:
            raise ValueError("with lora_rank, zero_stage is at most 2: the models share one base")
        return self


class CheckpointsConfig(Settings):
    rounds: Count
    steps: Count
    keep: Annotated[int, Field(ge=2)]
    upload: bool
    across_code_changes: bool


class FitConfig(Settings):
    epochs: Count
    batch_size: Count
    learning_rate: Positive
    warmup: Share
    decay: Literal["linear", "cosine"]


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
    decay_rounds: Count | None = None
    redraw: Share = 0.0
    passes: Count | None = None
    max_staleness: Natural = 0

    def cut_to(self, cases: int, warm_up: int) -> Self:
        """With no more rounds than `passes` allows after a critic's `warm_up`. The rate's fall is
        shortened in proportion."""
        each_pass = max(cases // self.cases_per_round, 1)
        rounds = min(self.rounds, warm_up + (self.passes or self.rounds) * each_pass)
        decay = self.decay_rounds and max(self.decay_rounds * rounds // self.rounds, 1)
        return self.changed(rounds=rounds, decay_rounds=decay)


class TrainerSetup(Compute):
    trainer: TrainerConfig


class PolicyConfig(TrainerSetup):
    """What the actor and the critic are, and how they are updated."""

    algorithm: OrCustom[AlgorithmConfig]
    loss: LossConfig
    train: TrainConfig

    @property
    def value(self) -> ValueConfig | None:
        """None if the algorithm puts no value on a state."""
        return self.algorithm if isinstance(self.algorithm, ValueConfig) else None

    @property
    def has_critic(self) -> bool:
        return bool(self.value and self.value.has_critic)

    @property
    def has_belief(self) -> bool:
        return bool(self.value and self.value.value != "critic")

    @property
    def needs_belief(self) -> bool:
        """For the algorithm's value, or for a term of the loss."""
        return self.has_belief or bool(
            self.loss.belief_gain or self.loss.stop or self.loss.differential
        )

    @property
    def values_each_token(self) -> bool:
        return isinstance(self.algorithm, PpoConfig) and self.algorithm.per_token

    def new_algorithm(self) -> Algorithm:
        return make_algorithm(self.algorithm, self.train.leaf_budget)
