"""Trains each contender with each seed, unless that has been done, and compares them."""

import multiprocessing

from prefect import flow
from prefect.task_runners import ProcessPoolTaskRunner

from diagtree.ops.compare import Trial
from diagtree.ops.layout import COMPARE
from diagtree.ops.tracking.runs import Tracker
from diagtree.ops.trials import Archive
from diagtree.tasks.compare import save_standings, train_and_test
from diagtree.utils import stopping
from diagtree.utils.terminal import notify


def _stop_jobs() -> None:
    for job in multiprocessing.active_children():
        job.terminate()


@flow(validate_parameters=False)
def compare(trials: list[Trial], jobs: int, tracker: Tracker) -> None:
    archive = Archive(COMPARE / "runs", trials)
    # Contenders whose settings are the same share their runs.
    waiting = {archive.folder_of(trial): trial for trial in trials if not archive.recall(trial)}
    notify(f"compare: {len(waiting)} of {len(trials)} runs are still to do")
    if jobs == 1:
        for trial in waiting.values():
            train_and_test(trial, archive, tracker.run)
    else:
        with stopping.reacting(_stop_jobs), ProcessPoolTaskRunner(jobs) as pool:
            shared = {"archive": archive, "parent": tracker.run}
            runs = [pool.submit(train_and_test, {"trial": t, **shared}) for t in waiting.values()]
            for run in runs:
                run.result()
    save_standings(trials, archive, COMPARE, tracker)
