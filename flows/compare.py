"""Trains each contender with each seed, unless that has been done, and compares them."""

import signal

from prefect import flow
from prefect.task_runners import ProcessPoolTaskRunner

from diagtree.comparison.archive import Archive
from diagtree.comparison.plan import Trial
from diagtree.progress import notify
from diagtree.project.layout import COMPARE
from diagtree.project.tracking import Tracker
from diagtree.tasks.compare import save_standings, train_and_test


@flow(validate_parameters=False)
def compare(trials: list[Trial], jobs: int, tracker: Tracker) -> None:
    # SIGTERM acts as Ctrl-C, which asyncio handles. What Prefect raises can be lost in its loop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    archive = Archive(COMPARE / "runs")
    # Contenders whose settings are the same share their runs.
    waiting = {archive.folder_of(trial): trial for trial in trials if not archive.recall(trial)}
    notify(f"compare: {len(waiting)} of {len(trials)} runs are still to do")
    if jobs == 1:
        for trial in waiting.values():
            train_and_test(trial, archive, tracker.run_id)
    else:
        with ProcessPoolTaskRunner(jobs) as pool:
            shared = {"archive": archive, "parent": tracker.run_id}
            runs = [pool.submit(train_and_test, {"trial": t, **shared}) for t in waiting.values()]
            for run in runs:
                run.result()
    save_standings(trials, archive, COMPARE, tracker)
