"""Tasks of the `compare` flow."""

import gc
import multiprocessing
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from diagtree.eval.comparison import standings
from diagtree.ops.compare import Trial
from diagtree.ops.tracking.runs import Tracker, tracked_run
from diagtree.ops.trials import Archive, run_trial
from diagtree.report.plots import plot_learning_curves
from diagtree.report.table import standings_as_markdown
from diagtree.tasks import task
from diagtree.utils import stopping
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.files import write_json

FORMAT_VERSION = 1


@contextmanager
def _stoppable() -> Iterator[None]:
    """A pool of processes hangs if one of them gives back a `KeyboardInterrupt`."""
    stopping.listen()
    try:
        stopping.check()
        yield
    except KeyboardInterrupt:
        if multiprocessing.parent_process():
            raise DiagtreeError("the comparison was stopped") from None
        raise


@task(task_run_name="{trial.name}-seed{trial.seed}")
def train_and_test(trial: Trial, archive: Archive, parent: str) -> None:
    """In MLflow, a step of its metrics is a count of generated tokens."""
    settings = trial.config.changed(seed=trial.seed)
    with _stoppable(), tracked_run(f"{trial.name}-seed{trial.seed}", settings, parent) as tracker:
        archive.keep(trial, run_trial(trial, archive.make_room(trial), tracker.log_metrics))
    gc.collect()  # or this run's models could stay in memory through the next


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
