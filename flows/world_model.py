"""Trains the world model, and scores whichever simulator the lab has on held-out records."""

from prefect import flow

from diagtree.config import TrainedLabConfig, WorldModelStage
from diagtree.ops.layout import CASES, WORLD_MODEL
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.fitting import find_model
from diagtree.tasks.world_model import Records, save_results, score_lab, train_on_records
from diagtree.trainer.checkpoints import Checkpoints


@flow(name="world_model", validate_parameters=False)
def world_model(config: WorldModelStage, tracker: Tracker, checkpoints: Checkpoints) -> None:
    records = Records(CASES, config)
    training = None
    if isinstance(config.lab, TrainedLabConfig) and records.train:
        pretrained = find_model(config, tracker)
        training = train_on_records(pretrained, records, WORLD_MODEL, config, tracker, checkpoints)
    fidelity = score_lab(records, WORLD_MODEL, config)
    save_results(training, fidelity, WORLD_MODEL, tracker)
