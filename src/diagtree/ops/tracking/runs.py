"""MLflow: a parent run for each pass over the pipeline, and a child for each stage."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from diagtree.config import Config
from diagtree.ops.git import attempt
from diagtree.ops.layout import CASES, PARAMS
from diagtree.ops.ownership import folder_name, invocation
from diagtree.ops.tracking.outbox import FOLDER_TAG, Record, outbox
from diagtree.ops.tracking.traces import Trace
from diagtree.utils.files import sha256
from diagtree.utils.settings import Settings, flatten
from diagtree.utils.store import key_for

# Older servers refuse longer values. The artifact params.yaml has them whole.
_PARAM_LENGTH = 500
_KEY_LENGTH = 250
_NOTE_LENGTH = 5000


class Tracker:
    """A handle on one MLflow run. No call fails in an outage."""

    def __init__(self, run: str, parent: "Tracker | None" = None) -> None:
        self.run = run
        self.parent = parent or self
        self._logged: set[tuple[str, int]] = set()

    def begin(self, title: str, settings: Settings, parent: str | None, *, alone: bool) -> None:
        """If it is `alone`, any other run of this folder has ended, whatever MLflow says."""
        values = flatten(settings.model_dump())
        record = Record(
            run=self.run,
            title=title,
            parent=parent,
            params={key: str(value)[:_PARAM_LENGTH] for key, value in values.items()},
            tags=_git_tags() | {FOLDER_TAG: folder_name()},
            status="RUNNING",
            ends_others=alone,
        )
        outbox().put(record, PARAMS)

    def log_metrics(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        self.log_history({step: metrics})

    def log_history(self, history: Mapping[int, Mapping[str, Any]]) -> None:
        """Logs what is new in each step's nested metrics."""
        new = [
            (key, value, step)
            for step, metrics in history.items()
            for key, value in _numbers(metrics)
            if (key, step) not in self._logged
        ]
        self._logged |= {(key, step) for key, _, step in new}
        outbox().put(Record(run=self.run, metrics=new))

    def log_file(self, path: Path) -> None:
        outbox().put(Record(run=self.run), path)

    def log_traces(self, dialogues: list[Trace]) -> None:
        outbox().put(Record(run=self.run, traces=dialogues))

    def tag(self, tags: dict[str, str]) -> None:
        outbox().put(Record(run=self.run, tags=tags))

    def describe(self, markdown: str) -> None:
        self.tag({"mlflow.note.content": markdown[:_NOTE_LENGTH]})

    def end(self, status: str) -> None:
        outbox().put(Record(run=self.run, status=status))


def _numbers(metrics: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """An interval becomes `_low` and `_high`."""
    for name, value in flatten(metrics).items():
        parts = dict(zip(("_low", "_high"), value, strict=True)) if isinstance(value, tuple) else {}
        for suffix, number in (parts or {"": value}).items():
            if isinstance(number, int | float):
                yield re.sub(r"[^\w.-]", "_", name + suffix)[-_KEY_LENGTH:], number


def data_hashes() -> dict[str, str]:
    paths = sorted([*CASES.glob("[tv]*.jsonl"), *CASES.glob("test/*.jsonl")])
    names = (re.sub(r"[^\w-]", ".", str(p.relative_to(CASES).with_suffix(""))) for p in paths)
    return {f"data.{name}.sha256": sha256(path) for name, path in zip(names, paths, strict=True)}


@contextmanager
def tracked_stage(
    stage: str, settings: Settings, config: Config, training: str | None = None
) -> Iterator[Tracker]:
    """The stage's run. It and its parent end with the stage's true status.

    The same `training` with the same settings goes on in the same run. With others it gets a new
    one, because a run's params cannot be changed.
    """
    parent = Tracker(key_for(folder_name(), invocation()))
    parent.begin(f"{config.profile}-seed{config.seed}", config, None, alone=True)
    tracker = Tracker(key_for(training or uuid4().hex, settings.model_dump()), parent)
    tracker.begin(stage, settings, parent.run, alone=False)
    with _ending(tracker):
        yield tracker


@contextmanager
def tracked_run(
    name: str, settings: Settings, parent: str | None = None, *, alone: bool = False
) -> Iterator[Tracker]:
    """A run outside the pipeline, perhaps under another, which it leaves open."""
    tracker = Tracker(uuid4().hex)
    tracker.begin(name, settings, parent, alone=alone)
    with _ending(tracker):
        yield tracker


@contextmanager
def _ending(tracker: Tracker) -> Iterator[None]:
    status, runs = "FAILED", dict.fromkeys([tracker, tracker.parent])
    try:
        yield
        hashes = data_hashes()
        for run in runs:
            run.tag(hashes)
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        for run in runs:
            run.end(status)
        outbox().deliver()


def _git_tags() -> dict[str, str]:
    if (head := attempt("rev-parse", "HEAD")).returncode:
        return {}
    dirty = attempt("diff", "--quiet", "HEAD").returncode != 0
    return {"mlflow.source.git.commit": head.stdout.strip(), "mlflow.source.git.dirty": str(dirty)}
