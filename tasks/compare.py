"""Tasks of the `compare` flow."""

import multiprocessing
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from diagtree.eval.comparison import standings
from diagtree.ops.compare import Trial
from diagtree.ops.tracking.runs import Tracker
from diagtree.ops.trials import Archive, teach_student, train_and_test
from diagtree.report.plots import plot_learning_curves
from diagtree.report.table import standings_as_markdown
from diagtree.tasks import call, task
from diagtree.utils import stopping
from diagtree.utils.files import write_json

FORMAT_VERSION = 1


@task
def teach_students(trials: list[Trial], archive: Archive) -> None:
    for trial in trials:
        if not (folder := archive.student_of(trial)).exists():
            teach_student(trial, folder)


def run_trials(trials: Collection[Trial], archive: Archive, jobs: int, parent: str) -> None:
    """A task for each. With several jobs, it waits for the process that trains it."""
    runs = [partial(train_and_test, trial, archive, parent) for trial in trials]
    with ExitStack() as stack:
        if jobs > 1:
            stack.enter_context(stopping.reacting(_stop_jobs))
            pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            runs = [partial(pool.submit(run).result) for run in runs]
        for trial, run in zip(trials, runs, strict=True):
            task(call, name="train_and_test", task_run_name="{label}")(
                run, f"{trial.name}-seed{trial.seed}"
            )


def _stop_jobs() -> None:
    for job in multiprocessing.active_children():
        job.terminate()


@task
def save_standings(trials: list[Trial], archive: Archive, folder: Path, tracker: Tracker) -> None:
    runs = defaultdict(list)
    for trial in trials:
        finished = archive.recall(trial)
        assert finished
        runs[trial.name].append(finished)
    results, split = standings(runs), trials[0].split
    write_json(folder / "results.json", results)
    about = {"version": FORMAT_VERSION, "split": split, "tokens": trials[0].tokens}
    write_json(folder / "format.json", about)
    (folder / "table.md").write_text(standings_as_markdown(results), encoding="utf-8")
    plot_learning_curves(results, split, folder / "curves.png")
    tracker.log_metrics(results)
    for name in ("results.json", "table.md", "curves.png"):
        tracker.log_file(folder / name)
