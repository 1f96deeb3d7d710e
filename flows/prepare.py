"""Gathers the training, validation and test cases."""

from prefect import flow

from diagtree.config import PrepareStage
from diagtree.ops.layout import CASES
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.prepare import download, write_splits


@flow(validate_parameters=False)
def prepare(config: PrepareStage, tracker: Tracker) -> None:
    for source in dict.fromkeys([config.data.train, config.data.valid, config.data.test]):
        download(source)
    tracker.log_metrics(write_splits(config.data, CASES))
    tracker.log_file(CASES / "set_aside.jsonl")
