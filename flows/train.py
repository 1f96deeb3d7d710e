"""The training loop: grow trees, update, publish the weights, and now and then validate."""

from prefect import flow

from diagtree.config import TrainStage
from diagtree.engines.runtime import Runtime
from diagtree.progress import progress_bar
from diagtree.project.layout import CASES, SFT, TRAIN, WORLD_MODEL
from diagtree.project.tracking import Tracker
from diagtree.tasks.train import finish, publish, roll_out, start, update, validate


@flow(validate_parameters=False)
def train(config: TrainStage, tracker: Tracker) -> None:
    with Runtime(config) as runtime:
        run = start(runtime, SFT / "model", WORLD_MODEL / "model", CASES, TRAIN, config)
        with progress_bar("train", config.train.rounds, "round") as bar:
            for number in range(1, config.train.rounds + 1):
                current = roll_out(run, number)
                update(run, current)
                publish(run, current)
                if run.validation_is_due(current):
                    validate(run, current)
                tracker.log_metrics({**current.metrics, "seconds": current.seconds}, number)
                bar.set_postfix(current.headline(), refresh=False)
                bar.update()
        finish(run, tracker)
