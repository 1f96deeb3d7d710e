"""Trains the world model, and scores whichever simulator the lab has on held-out records."""

from diagtree.config import WorldModelStage
from diagtree.ops.flow_runs import stage_flow
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.world_model import score_lab, train_on_records
from diagtree.trainer.checkpoints import Checkpoints


@stage_flow
def world_model(config: WorldModelStage, tracker: Tracker, checkpoints: Checkpoints) -> None:
    score_lab(config, train_on_records(config, tracker, checkpoints), tracker)
