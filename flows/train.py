"""Trains the SFT model by RL. The loop itself is `diagtree.loop.train`."""

from diagtree import loop
from diagtree.config import TrainStage
from diagtree.data.splits import load_cases
from diagtree.ops.flow_runs import stage_flow
from diagtree.ops.layout import CASES, SFT, TRAIN, WORLD_MODEL
from diagtree.ops.tracking.runs import Tracker
from diagtree.rollout.worker import Inputs
from diagtree.tasks.train import describe_model, in_tasks
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.utils.concurrency import Runtime


@stage_flow
def train(config: TrainStage, tracker: Tracker, checkpoints: Checkpoints) -> None:
    cases, valid = load_cases(CASES / "train.jsonl"), load_cases(CASES / "valid.jsonl")
    inputs = Inputs(SFT / "model", WORLD_MODEL / "model", [*cases, *valid])
    run = loop.Run(config, cases, valid, TRAIN, checkpoints, tracker.log_history)
    with Runtime() as runtime:
        rollout, trainer = loop.start_sides(runtime, inputs, config, config.cluster)
        summary = loop.train(run, in_tasks(rollout, run), in_tasks(trainer, run))
    describe_model(config.changed(train=run.config.train), summary, tracker)
