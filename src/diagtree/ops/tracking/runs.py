"""MLflow: a parent run for each pass over the pipeline, and a child for each stage."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from diagtree.config import STAGES, Config
from diagtree.ops.dvc_commands import locked_params
from diagtree.ops.git import attempt
from diagtree.ops.layout import CASES, CHOSEN, CONF, FINGERPRINTS, LAYERS, LOCK, OUTPUTS, PARAMS
from diagtree.ops.ownership import folder_name, invocation
from diagtree.ops.repeating import command_for
from diagtree.ops.tracking.outbox import FOLDER_TAG, MADE_TAG, NOTE_TAG, Link, Record, outbox
from diagtree.ops.tracking.traces import Trace
from diagtree.utils.files import sha256
from diagtree.utils.provenance import versions
from diagtree.utils.settings import Settings, flatten
from diagtree.utils.store import key_for

# Older servers refuse longer values. The artifact params.yaml has them whole.
_PARAM_LENGTH = 500
_KEY_LENGTH = 250
_NOTE_LENGTH = 4000
_CHANGES_NAMED = 3
_REWRITTEN = (PARAMS, LOCK, CONF / CHOSEN, CONF / LAYERS, FINGERPRINTS)
"""A run writes these itself, and logs what they say."""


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
            tags=_origin_tags() | {FOLDER_TAG: folder_name()},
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

    def log_text(self, name: str, text: str) -> None:
        with TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_text(text, encoding="utf-8")
            self.log_file(file)

    def log_traces(self, dialogues: list[Trace]) -> None:
        outbox().put(Record(run=self.run, traces=dialogues))

    def tag(self, tags: dict[str, str]) -> None:
        outbox().put(Record(run=self.run, tags=tags))

    def describe(self, markdown: str, links: Sequence[Link] = ()) -> None:
        outbox().put(Record(run=self.run, tags={NOTE_TAG: markdown[:_NOTE_LENGTH]}, links=[*links]))

    def end(self, status: str) -> None:
        outbox().put(Record(run=self.run, status=status))


def _numbers(metrics: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    """An interval becomes `_low` and `_high`."""
    for name, value in flatten(metrics).items():
        is_interval = isinstance(value, tuple) or (name.endswith("_ci") and value)
        parts = dict(zip(("_low", "_high"), value, strict=True)) if is_interval else {}
        for suffix, number in (parts or {"": value}).items():
            if isinstance(number, int | float):
                yield re.sub(r"[^\w.-]", "_", name + suffix)[-_KEY_LENGTH:], number


def data_hashes() -> dict[str, str]:
    paths = sorted([*CASES.glob("[tv]*.jsonl"), *CASES.glob("test/*.jsonl")])
    names = (re.sub(r"[^\w-]", ".", str(p.relative_to(CASES).with_suffix(""))) for p in paths)
    return {f"data.{name}.sha256": sha256(path) for name, path in zip(names, paths, strict=True)}


def outputs_of(stage: str) -> str:
    """A hash by which to find the run that made a stage's present outputs."""
    files = [OUTPUTS / stage / "metrics.json", OUTPUTS / stage / "data_docs/index.html"]
    return key_for(stage, [sha256(file) for file in files if file.is_file()])


def name_of_pass(config: Config) -> str:
    """It ends with the name of DVC's experiment, if this is one."""
    own = os.environ.get("DVC_EXP_NAME") or key_for(folder_name(), invocation())[:6]
    return f"{config.profile}-seed{config.seed}-{own}"


def _changes(config: Config) -> list[str]:
    """The first few settings that differ from those of the last pass."""
    then, now = flatten(locked_params()), flatten(config.model_dump())
    now = {key: now[key] for key in now if key.split(".")[0] not in ("seed", "watch")}
    changed = [key for key in now if key in then and then[key] != now[key]]
    changed.sort(key=lambda key: not key.endswith(".kind"))
    return [f"{key}={now[key]!s:.30}" for key in changed[:_CHANGES_NAMED]]


@contextmanager
def tracked_stage(
    stage: str, settings: Settings, config: Config, training: str | None = None
) -> Iterator[Tracker]:
    """The stage's run. It and its parent end with the stage's true status.

    The same `training` with the same settings goes on in the same run. With others it gets a new
    one, because a run's params cannot be changed.
    """
    parent = Tracker(key_for(folder_name(), invocation()))
    parent.begin(" ".join([name_of_pass(config), *_changes(config)]), config, None, alone=True)
    tracker = Tracker(key_for(training or uuid4().hex, settings.model_dump()), parent)
    tracker.begin(stage, settings, parent.run, alone=False)
    command = command_for(stage) if stage in STAGES else "diagtree serve"
    tracker.tag({"command": command[:_NOTE_LENGTH]})
    parent.tag({"command": command_for("report")[:_NOTE_LENGTH]})
    with _ending(tracker):
        yield tracker
        tracker.tag({MADE_TAG: outputs_of(stage)})


@contextmanager
def tracked_run(
    name: str,
    settings: Settings,
    parent: str | None = None,
    *,
    alone: bool = False,
    stale: bool = False,
) -> Iterator[Tracker]:
    """A run outside the pipeline, perhaps under another, which it leaves open.

    One that is `stale` did not come from the present cases, and is not tagged with them.
    """
    tracker = Tracker(uuid4().hex)
    tracker.begin(name, settings, parent, alone=alone)
    tracker.tag({"command": shlex.join(["diagtree", *sys.argv[1:]])[:_NOTE_LENGTH]})
    with _ending(tracker, stale=stale):
        yield tracker


@contextmanager
def _ending(tracker: Tracker, *, stale: bool = False) -> Iterator[None]:
    status, runs = "FAILED", dict.fromkeys([tracker, tracker.parent])
    try:
        yield
        hashes = {"stale": "True"} if stale else data_hashes()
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


def _origin_tags() -> dict[str, str]:
    """MLflow shows the commit only of a run that has a source."""
    tags = {f"version.{name}": version for name, version in versions().items()}
    tags |= {"mlflow.source.name": "diagtree", "mlflow.source.type": "LOCAL"}
    if (head := attempt("rev-parse", "HEAD")).returncode:
        return tags
    others = [f":(exclude){path}" for path in _REWRITTEN]
    dirty = attempt("diff", "--quiet", "HEAD", "--", ":/", *others).returncode != 0
    return tags | {
        "mlflow.source.git.commit": head.stdout.strip(),
        "mlflow.source.git.dirty": str(dirty),
    }
