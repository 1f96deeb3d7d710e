"""The training loop's steps as tasks. None is retried: one that failed may have changed weights."""

from functools import partial
from typing import Any, TypeVar, cast

from huggingface_hub import metadata_load

from diagtree.config import TrainStage
from diagtree.loop import Run
from diagtree.ops.layout import CASES, SFT, TRAIN
from diagtree.ops.repeating import command_for
from diagtree.ops.tracking.runs import Tracker
from diagtree.report.card import without_front_matter, write_card
from diagtree.tasks import call, task
from diagtree.utils.fingerprint import ABOUT, CARD

Side = TypeVar("Side")


_STEPS = {
    name: task(call, name=name, task_run_name="{label}")
    for name in ("collect", "update", "validate")
}


class _InTasks:
    def __init__(self, side: object, run: Run) -> None:
        self._side, self._run = side, run

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._side, name)
        if name not in _STEPS:
            return found
        digits = len(str(self._run.config.train.rounds))  # so that the names sort as rounds do
        label = f"{name}-{self._run.done + (name != 'validate'):0{digits}}"
        return lambda *arguments: _STEPS[name](partial(found, *arguments), label)


def in_tasks(side: Side, run: Run) -> Side:
    """The same side of the loop, with each step of a round a task that is named after the round."""
    return cast(Side, _InTasks(side, run))


@task
def describe_model(config: TrainStage, summary: dict[str, Any], tracker: Tracker) -> None:
    algorithm = getattr(config.algorithm, "kind", "a custom algorithm")
    origin = metadata_load(SFT / "model" / CARD) or {}
    model, figures = TRAIN / "model", {"algorithm": algorithm, **summary}
    write_card(model, SFT / "model", CASES, config, origin, command_for("train"), rl=figures)
    tracker.log_text(CARD, without_front_matter(model))  # which MLflow would show as text
    tracker.log_file(model / ABOUT)
