"""A saved model as the doctor, with what `train` saved beside it."""

from pathlib import Path

from diagtree.data.case import Case
from diagtree.ops.layout import WORLD_MODEL
from diagtree.rl.algorithm import Algorithm
from diagtree.rollout.config import RolloutConfig
from diagtree.rollout.worker import Inputs, RolloutWorker
from diagtree.trainer.networks import Networks
from diagtree.utils.concurrency import Runtime
from diagtree.utils.files import read_json


def critic_beside(model: Path, config: RolloutConfig) -> Path | None:
    """Only one that learnt what these settings would use it for: the value, or a part of it."""
    if not ((about := model.parent / "critic/config.json").is_file() and config.value):
        return None
    critic, size = read_json(about), read_json(model / "config.json")["vocab_size"]
    suits = (critic.get("learnt_as"), critic["vocab_size"]) == (config.value.value, size)
    return about.parent if suits else None


def start_worker(runtime: Runtime, model: Path, case: Case, config: RolloutConfig) -> RolloutWorker:
    """Without a critic of its own, the model gets a new one, as in the first round of RL."""
    config = config.changed(trainer=config.trainer.changed(lora_rank=None))
    networks = Networks(model, config, to_train=False, critic=critic_beside(model, config))
    inputs = Inputs(model, WORLD_MODEL / "model", [case])
    return RolloutWorker.start(runtime, inputs, networks, config)


def algorithm_beside(model: Path, config: RolloutConfig) -> Algorithm:
    """With what it had learnt by the saved round, if it is the kind that was trained."""
    algorithm, saved = config.new_algorithm(), model.parent / "checkpoint.json"
    state = read_json(saved).get("algorithm") if saved.is_file() else None
    if state and state.keys() == algorithm.state().keys():
        algorithm.restore(state)
    return algorithm
