"""Stops the pipeline unless the cases pass the data suite."""

from prefect import flow

from diagtree.config import ValidateStage
from diagtree.ops.layout import CASES, VALIDATE
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.validate import open_gate, run_suite


@flow(validate_parameters=False)
def validate(config: ValidateStage, tracker: Tracker) -> None:
    run_suite(CASES, VALIDATE, config.validation, tracker)
    open_gate(VALIDATE)
