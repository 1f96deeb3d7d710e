"""`diagtree report`: the page for whatever there is so far, in the middle of a run too."""

from collections.abc import Sequence
from pathlib import Path

from diagtree.ops.compose import settings_here
from diagtree.ops.layout import EVALUATE, REPORT, TRAIN
from diagtree.ops.pipeline import require_project
from diagtree.ops.stage import quieten
from diagtree.report.page import write_report
from diagtree.utils.errors import InputError


def report_on(results: Path | None, out: Path | None, overrides: Sequence[str]) -> Path:
    """On a folder that `diagtree evaluate` wrote, or else on this project. Gives the page."""
    config = settings_here(overrides).report
    if out and out.is_dir():
        raise InputError(f"--out: {out} is a folder; name the file to write")
    if results:
        if not results.is_dir():
            raise InputError(f"--from: there is no folder {results}")
        write_report(results, None, page := out or results / REPORT.name, config)
        return page
    require_project()
    # While training runs again, the evaluation that is there is of the model before.
    evaluation = EVALUATE if (TRAIN / "metrics.json").is_file() else None
    write_report(evaluation, TRAIN, page := out or REPORT, config)
    quieten()
    from diagtree.ops.tracking.runs import tracked_run

    with tracked_run("report", config) as tracker:
        tracker.log_file(page)
    return page
