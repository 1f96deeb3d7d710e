"""What a rollout worker is made from."""

from diagtree.env.config import EnvConfig, LabConfig, RewardConfig
from diagtree.inference.engines import EngineConfig
from diagtree.trainer.config import PolicyConfig
from diagtree.utils.settings import OrCustom


class RolloutConfig(EnvConfig, PolicyConfig):
    lab: LabConfig
    engine: EngineConfig
    reward: OrCustom[RewardConfig]
