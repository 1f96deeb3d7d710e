"""A saved model as the doctor, with what `train` saved beside it."""

from collections.abc import Sequence
from pathlib import Path

from diagtree.config import TrainStage, ValueConfig
from diagtree.data.case import Case
from diagtree.inference.runtime import Runtime
from diagtree.ops.layout import WORLD_MODEL
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.factory import make_algorithm
from diagtree.rollout.worker import Explorer, Inputs
from diagtree.trainer.networks import Networks
from diagtree.utils.files import read_json


def critic_beside(model: Path, config: TrainStage) -> Path | None:
    """Only one that learnt what these settings would use it for: the value, or a part of it."""
    about, algorithm = model.parent / "critic/config.json", config.algorithm
    if not (about.is_file() and isinstance(algorithm, ValueConfig)):
        return None
    critic, own = read_json(about), read_json(model / "config.json")
    suits = critic.get("learnt_as") == algorithm.value and critic["vocab_size"] == own["vocab_size"]
    return about.parent if suits else None


def open_explorer(
    runtime: Runtime, model: Path, cases: Sequence[Case], config: TrainStage
) -> Explorer:
    """Without a critic of its own, the model gets a new one, as in the first round of RL."""
    merged = config.trainer.model_copy(update={"lora_rank": None})
    config = config.model_copy(update={"trainer": merged})
    networks = Networks(model, config, to_train=False, critic=critic_beside(model, config))
    return Explorer.open(runtime, Inputs(model, WORLD_MODEL / "model", cases, []), networks, config)


def algorithm_beside(model: Path, config: TrainStage) -> Algorithm:
    """With what it had learnt by the saved round, if it is the kind that was trained."""
    algorithm, saved = make_algorithm(config), model.parent / "checkpoint.json"
    state = read_json(saved).get("algorithm") if saved.is_file() else None
    if state and state.keys() == algorithm.state().keys():
        algorithm.restore(state)
    return algorithm
