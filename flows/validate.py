"""Stops the pipeline unless the cases pass the data suite."""

from prefect import flow

from diagtree.config import ValidateStage
from diagtree.data.validation import validate_prepared
from diagtree.ops.layout import CASES, VALIDATE
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks import task


@flow(validate_parameters=False)
def validate(config: ValidateStage, tracker: Tracker) -> None:
    findings = task(validate_prepared)(
        CASES, VALIDATE, allow_overlap=config.validation.allow_overlap
    )
    tracker.log_metrics(findings.counts())
    tracker.log_file(VALIDATE / "data_docs")
    findings.report()
