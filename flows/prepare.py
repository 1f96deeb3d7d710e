"""Gathers the training, validation and test cases."""

from diagtree.config import PrepareStage
from diagtree.data import splits
from diagtree.data.recipes import download_sets
from diagtree.ops.flow_runs import stage_flow
from diagtree.ops.layout import CASES
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks import retried_in_outage, task


@stage_flow
def prepare(config: PrepareStage, tracker: Tracker) -> None:
    retried_in_outage(download_sets)(config.data)
    tracker.log_metrics(task(splits.prepare)(config.data, CASES))
    tracker.log_file(CASES / "set_aside.jsonl")
