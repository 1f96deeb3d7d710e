"""Writes the report, and gives MLflow that page and some dialogues as traces."""

from diagtree.config import ReportStage
from diagtree.ops.flow_runs import stage_flow
from diagtree.ops.layout import EVALUATE, REPORT, TRAIN
from diagtree.ops.reporting import warnings_before_training
from diagtree.ops.tracking.results import show_results
from diagtree.ops.tracking.runs import Tracker
from diagtree.ops.tracking.traces import traces_of
from diagtree.report.page import write_report
from diagtree.tasks import task


@stage_flow
def report(config: ReportStage, tracker: Tracker) -> None:
    task(write_report)(EVALUATE, TRAIN, REPORT, config.report, warnings_before_training())
    for run in (tracker, tracker.parent):
        run.log_file(REPORT)
    show_results(tracker.parent, config.report.traces)
    tracker.parent.log_traces(traces_of(EVALUATE / "transcripts.jsonl", config.report.traces))
