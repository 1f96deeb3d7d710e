"""MLflow: a parent run for each pass of DVC over the pipeline, and a child for each stage."""

import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from diagtree.config import Config, Settings
from diagtree.errors import OutageError
from diagtree.files import sha256
from diagtree.nested import flatten
from diagtree.project.layout import CASES, PARAMS, STATE

_INVOCATION_TAG = "diagtree.invocation"
# Older servers refuse longer values. The artifact params.yaml has them whole.
_PARAM_LENGTH = 500
_KEY_LENGTH = 250


class Tracker:
    """A handle on one MLflow run."""

    def __init__(self, client: MlflowClient, run_id: str, parent: "Tracker | None" = None) -> None:
        self._client = client
        self.run_id = run_id
        self.parent = parent or self

    def log_settings(self, settings: Settings) -> None:
        values = flatten(settings.model_dump())
        params = [Param(key, str(value)[:_PARAM_LENGTH]) for key, value in values.items()]
        self._client.log_batch(self.run_id, params=params)
        self.log_file(PARAMS)

    def log_metrics(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        """Logs the numbers in nested metrics. An interval becomes `_low` and `_high`."""
        numbers = {}
        for key, value in flatten(metrics).items():
            if isinstance(value, tuple):
                numbers[f"{key}_low"], numbers[f"{key}_high"] = value
            elif isinstance(value, int | float):
                numbers[key] = value
        now = int(time.time() * 1000)
        batch = [
            Metric(re.sub(r"[^\w.-]", "_", k)[-_KEY_LENGTH:], v, now, step)
            for k, v in numbers.items()
        ]
        self._client.log_batch(self.run_id, metrics=batch)

    def log_file(self, path: Path) -> None:
        if path.is_dir():
            self._client.log_artifacts(self.run_id, str(path), path.name)
        else:
            self._client.log_artifact(self.run_id, str(path))

    def tag(self, name: str, value: str) -> None:
        self._client.set_tag(self.run_id, name, value)

    def end(self, status: str) -> None:
        self._client.set_terminated(self.run_id, status)

    def tag_data(self) -> None:
        for path in sorted([*CASES.glob("[tv]*.jsonl"), *CASES.glob("test/*.jsonl")]):
            name = re.sub(r"[^\w-]", ".", str(path.relative_to(CASES).with_suffix("")))
            digest = sha256(path)
            for run in (self, self.parent):
                run.tag(f"data.{name}.sha256", digest)


@contextmanager
def tracked_stage(stage: str, settings: Settings, config: Config) -> Iterator[Tracker]:
    """The stage's run. It and its parent end with the stage's true status."""
    client, experiment = _connect()
    tags = _git_tags()
    invocation = _invocation()
    if found := client.search_runs([experiment], f"tags.`{_INVOCATION_TAG}` = '{invocation}'"):
        parent = Tracker(client, found[0].info.run_id)
        client.update_run(parent.run_id, status="RUNNING")
    else:
        name = f"{config.profile}-seed{config.seed}"
        run = client.create_run(
            experiment, run_name=name, tags=tags | {_INVOCATION_TAG: invocation}
        )
        parent = Tracker(client, run.info.run_id)
        parent.log_settings(config)
    tags["mlflow.parentRunId"] = parent.run_id
    run = client.create_run(experiment, run_name=stage, tags=tags)
    with _ending(Tracker(client, run.info.run_id, parent), settings) as tracker:
        yield tracker


@contextmanager
def tracked_run(name: str, settings: Settings, parent: str | None = None) -> Iterator[Tracker]:
    """A run outside the pipeline, perhaps under another, which it leaves open."""
    client, experiment = _connect()
    tags = _git_tags() | ({"mlflow.parentRunId": parent} if parent else {})
    run = client.create_run(experiment, run_name=name, tags=tags)
    with _ending(Tracker(client, run.info.run_id), settings) as tracker:
        yield tracker


@contextmanager
def _ending(tracker: Tracker, settings: Settings) -> Iterator[Tracker]:
    status = "FAILED"
    try:
        tracker.log_settings(settings)
        yield tracker
        tracker.tag_data()
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        for run in (tracker, tracker.parent):
            run.end(status)


def _connect() -> tuple[MlflowClient, str]:
    STATE.mkdir(exist_ok=True)
    users = os.environ.get("MLFLOW_TRACKING_URI")
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "diagtree")
    try:
        client = MlflowClient(users or f"sqlite:///{STATE.resolve()}/mlflow.db")
        if experiment := client.get_experiment_by_name(name):
            return client, experiment.experiment_id
        artifacts = None if users else (STATE / "artifacts").resolve().as_uri()
        return client, client.create_experiment(name, artifacts)
    except MlflowException as error:
        # Its message may hold the address, and that a password.
        where = "the server in MLFLOW_TRACKING_URI" if users else STATE / "mlflow.db"
        raise OutageError(f"MLflow: cannot use {where} ({error.error_code})") from None


def _invocation() -> str:
    """Names the DVC process that runs this stage: the nearest that is not itself in a stage."""
    owner = psutil.Process()
    with suppress(psutil.Error):
        while "DVC_STAGE" in owner.environ() and (parent := owner.parent()):
            owner = parent
    return f"{owner.pid}-{owner.create_time():.2f}"


def _git_tags() -> dict[str, str]:
    def git(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *arguments], capture_output=True, text=True, check=False)

    if (head := git("rev-parse", "HEAD")).returncode:
        return {}
    dirty = git("diff", "--quiet", "HEAD").returncode != 0
    return {"mlflow.source.git.commit": head.stdout.strip(), "mlflow.source.git.dirty": str(dirty)}
