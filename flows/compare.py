"""Trains each contender with each seed, unless that has been done, and compares them."""

from diagtree.ops.compare import Trial
from diagtree.ops.flow_runs import stage_flow
from diagtree.ops.layout import COMPARE
from diagtree.ops.tracking.runs import Tracker
from diagtree.ops.trials import Archive
from diagtree.tasks.compare import run_trials, save_standings, teach_students
from diagtree.utils.terminal import notify


@stage_flow
def compare(trials: list[Trial], jobs: int, tracker: Tracker) -> None:
    archive = Archive(COMPARE / "runs", trials)
    # Contenders whose settings are the same share their runs.
    waiting = {archive.folder_of(trial): trial for trial in trials if not archive.recall(trial)}
    notify(f"compare: {len(waiting)} of {len(trials)} runs are still to do")
    teach_students(list(waiting.values()), archive)
    run_trials(waiting.values(), archive, jobs, tracker.run)
    save_standings(trials, archive, COMPARE, tracker)
