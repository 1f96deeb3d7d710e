"""`diagtree report`: the page for whatever there is so far, or for several runs."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from diagtree.config import STAGES
from diagtree.eval.health import of_world_model
from diagtree.ops.compose import compose_settings, settings_here
from diagtree.ops.dvc_commands import as_locked, locked_params, stale_stages
from diagtree.ops.experiments import commit_of, keep_applied_experiment
from diagtree.ops.layout import (
    CONF,
    EVALUATE,
    OUTPUTS,
    REPORT,
    TRAIN,
    VALIDATE,
    WORLD_MODEL,
    is_project,
)
from diagtree.ops.ownership import is_running
from diagtree.ops.pipeline import require_project
from diagtree.ops.project import refresh_fingerprints
from diagtree.ops.repeating import lacking
from diagtree.ops.stage import quieten
from diagtree.report.config import ReportConfig
from diagtree.report.page import write_comparison, write_report
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_json
from diagtree.utils.settings import flatten
from diagtree.utils.terminal import warn

COMPARISON = "comparison.html"


def report_on(sources: Sequence[str], out: Path | None, overrides: Sequence[str]) -> Path:
    """On evaluation folders, projects or experiments, or else on this project. Gives the page."""
    config = settings_here(overrides).report
    if out and out.is_dir():
        raise InputError(f"--out: {out} is a folder; name the file to write")
    if not sources:
        return _report_on_project(out or REPORT, config)
    if twice := [one for one in sources if sources.count(one) > 1]:
        raise InputError(f"--from: {twice[0]} is given twice")
    with ExitStack() as copies:
        folders = {source: _evaluation_of(source, copies) for source in sources}
        page = (OUTPUTS if is_project() else Path()) / COMPARISON
        if len(folders) > 1:
            write_comparison(folders, out or page, config)
        else:
            [(source, folder)] = folders.items()
            page = folder / REPORT.name if folder == Path(source) else page
            write_report(folder, None, out or page, config)
    return out or page


def _evaluation_of(source: str, copies: ExitStack) -> Path:
    if (folder := Path(source)).is_dir():
        return folder / EVALUATE if (folder / EVALUATE).is_dir() else folder
    if not is_project():
        raise InputError(f"--from: there is no folder {source}")
    if not (commit := commit_of(source)):
        raise InputError(f"--from: there is no folder {source}, nor such an experiment or commit")
    return copies.enter_context(as_locked(EVALUATE, commit))


def _report_on_project(page: Path, config: ReportConfig) -> Path:
    require_project()
    # While training runs again, the evaluation that is there is of the model before.
    evaluation = EVALUATE if (TRAIN / "metrics.json").is_file() else None
    warn(stale := _staleness() if evaluation else [])
    write_report(evaluation, TRAIN, page, config, [*stale, *warnings_before_training()])
    quieten()
    from diagtree.ops.tracking.runs import tracked_run

    with tracked_run("report", config, stale=bool(stale)) as tracker:
        tracker.log_file(page)
    return page


def _staleness() -> list[str]:
    if is_running():  # and DVC is busy
        return ["these results may be stale, as a run is in progress"]
    refresh_fingerprints()
    if stages := stale_stages("evaluate"):
        cause = f"the cases, the settings or the code of {', '.join(stages)} have changed since"
    elif keys := _edited_settings():
        cause = f"{CONF} now gives another {', '.join(keys):.300}"
    else:
        return []
    return [f"these results are stale: {cause}. `diagtree run` brings them up to date"]


def _edited_settings() -> list[str]:
    """DVC sees an edit in `conf/` only once a run has copied it to `params.yaml`."""
    keep_applied_experiment()
    used = flatten(locked_params(*STAGES.keys() - {"report"}))
    return list(lacking(used, compose_settings(CONF, [])))


def _figures(stage: Path) -> dict[str, Any]:
    return dict(read_json(file)) if (file := stage / "metrics.json").is_file() else {}


def warnings_before_training() -> list[str]:
    """About this project's cases and its world model."""
    cases, lab = _figures(VALIDATE), _figures(WORLD_MODEL)
    about_cases = (text.removeprefix("warning: ") for text in cases.get("warnings", []))
    return [*about_cases, *of_world_model(lab)]
