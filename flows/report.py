"""Writes the report, and gives MLflow that page and some dialogues as traces."""

from prefect import flow

from diagtree.config import ReportStage
from diagtree.ops.layout import EVALUATE, REPORT, TRAIN
from diagtree.ops.tracking.runs import Tracker
from diagtree.tasks.report import log_traces, write_page


@flow(validate_parameters=False)
def report(config: ReportStage, tracker: Tracker) -> None:
    write_page(EVALUATE, TRAIN, REPORT, config.report, tracker)
    log_traces(EVALUATE / "transcripts.jsonl", config.report.traces, tracker)
