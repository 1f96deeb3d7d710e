"""The settings of an evaluation."""

from typing import Self

from diagtree.env.config import EnvConfig, LabConfig, RecordLabConfig
from diagtree.inference.config import Connection
from diagtree.inference.engines import EngineConfig
from diagtree.models.config import Compute
from diagtree.utils.concurrency import Limits
from diagtree.utils.settings import Count, NonNegative, Settings, Text


class FidelityConfig(Limits):
    cases: Count
    embedder: Text | None


class EvaluateConfig(Settings):
    temperature: NonNegative
    max_turns: Count | None
    max_cases: Count | None
    references: bool
    single_turn: bool
    use_lab: bool
    endpoint: Connection
    samples: Count = 1
    tools: bool = False
    naive_bayes: bool = False
    running_differential: bool | None = None


class EvaluationConfig(EnvConfig, Compute):
    lab: LabConfig
    engine: EngineConfig
    evaluate: EvaluateConfig

    def for_testing(self) -> Self:
        """With the turns and the lab that `evaluate` chooses, in place of training's."""
        lab = self.lab if self.evaluate.use_lab else RecordLabConfig(kind="record")
        return self.changed(lab=lab, max_turns=self.evaluate.max_turns or self.max_turns)
