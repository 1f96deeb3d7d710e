"""Trains the world model, and scores whichever simulator the lab has on held-out records."""

from prefect import flow

from diagtree.config import WorldModelStage
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.world_model import score_lab, train_on_records
from diagtree.trainer.checkpoints import Checkpoints


@flow(name="world_model", validate_parameters=False)
def world_model(config: WorldModelStage, tracker: Tracker, checkpoints: Checkpoints) -> None:
    score_lab(config, train_on_records(config, tracker, checkpoints), tracker)
