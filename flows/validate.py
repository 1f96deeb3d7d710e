"""Stops the pipeline unless the cases pass the data suite."""

from pathlib import Path

from diagtree.config import ValidateStage
from diagtree.data.validation import validate_prepared
from diagtree.ops.flow_runs import stage_flow
from diagtree.ops.layout import CASES, VALIDATE
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks import task


@stage_flow
def validate(config: ValidateStage, tracker: Tracker) -> None:
    allowed, parent = config.validation.allow_overlap, Path(config.watch.model)
    findings = task(validate_prepared)(CASES, VALIDATE, allow_overlap=allowed, parent=parent)
    tracker.log_metrics(findings.counts())
    tracker.log_file(VALIDATE / "data_docs")
    findings.report()
