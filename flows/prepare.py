"""Gathers the training, validation and test cases."""

from prefect import flow

from diagtree.config import PrepareStage
from diagtree.project.layout import CASES
from diagtree.tasks.prepare import download, write_splits
from diagtree.tracking.runs import Tracker


@flow(validate_parameters=False)
def prepare(config: PrepareStage, tracker: Tracker) -> None:
    for source in dict.fromkeys([config.data.train, config.data.valid, config.data.test]):
        download(source)
    tracker.log_metrics(write_splits(config.data, CASES))
    tracker.log_file(CASES / "set_aside.jsonl")
