"""The training loop: grow trees, update, publish the weights, and now and then validate."""

from prefect import flow

from diagtree.config import TrainStage
from diagtree.inference.runtime import Runtime
from diagtree.ops.layout import CASES, SFT, TRAIN, WORLD_MODEL
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.train import (
    checkpoint,
    finish,
    publish,
    resume,
    roll_out,
    start,
    update,
    validate,
    write_card,
)
from diagtree.trainer.checkpoints import Checkpoints
from diagtree.utils import stopping
from diagtree.utils.terminal import progress_bar


@flow(validate_parameters=False)
def train(config: TrainStage, tracker: Tracker, checkpoints: Checkpoints) -> None:
    rounds = config.train.rounds
    with Runtime(config) as runtime:
        run = start(runtime, SFT / "model", WORLD_MODEL / "model", CASES, TRAIN, config)
        resume(run, checkpoints)
        with progress_bar("train", rounds, "round", done=run.done) as bar, stopping.held_off():
            for number in range(run.done + 1, rounds + 1):
                try:
                    current = roll_out(run, number)  # the only phase that a signal cuts short
                except KeyboardInterrupt:
                    checkpoint(run, checkpoints, tracker)
                    raise
                update(run, current)
                publish(run, current)
                if run.validation_is_due(current):
                    validate(run, current)
                if checkpoints.is_due(number, rounds):
                    checkpoint(run, checkpoints, tracker)
                bar.set_postfix(current.headline(), refresh=False)
                bar.update()
        finish(run, tracker)
    write_card(TRAIN, SFT / "model", CASES, config, tracker)
