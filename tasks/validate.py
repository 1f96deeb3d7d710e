"""Tasks of the `validate` stage."""

from dataclasses import asdict
from pathlib import Path

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.data import validation
from diagtree.data.checks import tabulate
from diagtree.data.config import ValidationConfig
from diagtree.data.splits import stream_splits
from diagtree.ops.tracking.runs import Tracker
from diagtree.utils.files import write_json, write_jsonl


@task(cache_policy=NO_CACHE)
def run_suite(cases: Path, folder: Path, config: ValidationConfig, tracker: Tracker) -> None:
    """Writes the counts and the Data Docs, whether the cases pass or not."""
    sets = tabulate(stream_splits(cases))
    findings = validation.run_suite(
        sets, allow_overlap=config.allow_overlap, docs=folder / "data_docs"
    )
    counts = {"problems": len(findings.problems), "overlap_allowed": len(findings.tolerated)}
    counts["give_diagnosis_away"] = len(findings.leaks)
    write_jsonl(folder / "leaks.jsonl", map(asdict, findings.leaks))
    write_json(folder / "metrics.json", counts)
    tracker.log_metrics(counts)
    tracker.log_file(folder / "data_docs")
    findings.report()


@task(cache_policy=NO_CACHE)
def open_gate(folder: Path) -> None:
    """Later stages depend on this file. It never differs, so a new test set retrains nothing."""
    write_json(folder / "passed.json", {"passed": True})
