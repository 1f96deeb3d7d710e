"""Tasks of the `report` stage."""

from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.ops.tracking.runs import Tracker
from diagtree.ops.tracking.traces import dialogues_to_trace
from diagtree.report.config import ReportConfig
from diagtree.report.page import write_report


@task(cache_policy=NO_CACHE)
def write_page(
    evaluation: Path, training: Path, page: Path, config: ReportConfig, tracker: Tracker
) -> None:
    write_report(evaluation, training, page, config)
    for run in (tracker, tracker.parent):
        run.log_file(page)


@task(cache_policy=NO_CACHE)
def log_traces(transcripts: Path, cases: int, tracker: Tracker) -> None:
    tracker.parent.log_traces(dialogues_to_trace(transcripts, cases))
