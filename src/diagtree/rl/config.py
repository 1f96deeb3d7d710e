"""The algorithms that the settings can name, and the settings of the losses."""

from typing import Annotated

from pydantic import Field

from diagtree.rl.algorithm import Algorithm
from diagtree.rl.atpo import AtpoConfig
from diagtree.rl.atpo_plus import AtpoPlusConfig
from diagtree.rl.belief_tree import BeliefTreeConfig
from diagtree.rl.grpo import GrpoConfig
from diagtree.rl.ppo import PpoConfig
from diagtree.rl.treepo import TreepoConfig
from diagtree.utils.settings import Count, Custom, NonNegative, Positive, Settings, Share, build

AlgorithmConfig = Annotated[
    AtpoConfig | AtpoPlusConfig | BeliefTreeConfig | GrpoConfig | PpoConfig | TreepoConfig,
    Field(discriminator="kind"),
]


class LossConfig(Settings):
    clip_low: Share
    clip_high: NonNegative
    dual_clip: Annotated[float, Field(gt=1)]
    kl: NonNegative
    value_clip: Positive
    policy: NonNegative = 1.0
    belief_gain: NonNegative = 0.0
    entropy: NonNegative = 0.0
    answer: NonNegative = 0.0
    hindsight: NonNegative = 0.0
    hindsight_facts: Count = 16
    repeat: NonNegative = 0.0
    stop: NonNegative = 0.0
    differential: NonNegative = 0.0
    treatment: NonNegative = 0.0
    harm: NonNegative = 0.0


def make_algorithm(config: AlgorithmConfig | Custom, leaf_budget: int) -> Algorithm:
    if not isinstance(config, Custom):
        return config.build(leaf_budget)
    custom: Algorithm = build("algorithm", config, Algorithm)
    return custom
