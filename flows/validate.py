"""Stops the pipeline unless the cases pass the data suite."""

from prefect import flow

from diagtree.config import ValidateStage
from diagtree.project.layout import CASES, VALIDATE
from diagtree.tasks.validate import open_gate, run_suite
from diagtree.tracking.runs import Tracker


@flow(validate_parameters=False)
def validate(config: ValidateStage, tracker: Tracker) -> None:
    run_suite(CASES, VALIDATE, config.validation, tracker)
    open_gate(VALIDATE)
