"""What is to be logged waits on disk until MLflow has taken it, so an outage loses nothing."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import Literal

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from pydantic import BaseModel, ValidationError

from diagtree.ops.dvc_commands import records_folder
from diagtree.ops.ownership import creating
from diagtree.ops.tracking.internals import follow_move, send_traces
from diagtree.ops.tracking.traces import Trace
from diagtree.utils.files import replace_text
from diagtree.utils.terminal import notify

FOLDER_TAG = "diagtree.folder"
MADE_TAG, NOTE_TAG = "diagtree.made", "mlflow.note.content"
RETRY_SECONDS = 30
_RUN_TAG = "diagtree.run"
_RECORD = "record.json"
_ABOUT = {
    "mlflow.experimentKind": "custom_model_development",
    "mlflow.note.content": "A run for each pass over the pipeline, with a child for each stage.",
}


class Link(BaseModel):
    """To a page of the run that made an output, whichever pass or machine that was."""

    title: str
    made: str
    """That run's `MADE_TAG`."""
    page: str


class Record(BaseModel, ser_json_inf_nan="constants"):
    """A change to a run. Sending it twice does no more than sending it once."""

    version: Literal[1] = 1
    run: str
    """Our own name for it: the server may not have given it an id yet."""
    milliseconds: int = 0
    title: str | None = None
    parent: str | None = None
    params: dict[str, str] = {}
    tags: dict[str, str] = {}
    metrics: list[tuple[str, float, int]] = []
    traces: list[Trace] = []
    links: list[Link] = []
    """They follow the description, which is among the tags."""
    status: str | None = None
    ends_others: bool = False
    """This folder's runs that are still marked as running were killed."""


def users_server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def outbox_folder() -> Path:
    return records_folder() / "outbox" / ("server" if users_server() else "local")


class Mlflow:
    """A connection, which knows the runs that it has met."""

    def __init__(self) -> None:
        # The outbox tries again. MLflow's own retries would hold training up for minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "diagtree")
        database = records_folder() / "mlflow.db"
        with nullcontext() if users_server() else creating(database):
            self.client = MlflowClient(users_server() or f"sqlite:///{database.resolve()}")
            found = self.client.get_experiment_by_name(name)
        files = None if users_server() else database.with_name("artifacts").resolve().as_uri()
        if found and files and found.artifact_location != files:
            follow_move(database, found.artifact_location, files)
        self.experiment = (
            found.experiment_id if found else self.client.create_experiment(name, files, _ABOUT)
        )
        self._ids: dict[str, str] = {}
        self._logged: set[tuple[str, str, int]] = set()

    def id_of(self, record: Record) -> str:
        if record.run not in self._ids:
            tags, client = {_RUN_TAG: record.run}, self.client
            found = client.search_runs([self.experiment], f"tags.`{_RUN_TAG}` = '{record.run}'")
            [run, *_] = found or [
                client.create_run(self.experiment, record.milliseconds or None, tags, record.title)
            ]
            self._ids[record.run] = run_id = run.info.run_id
            for key in run.data.metrics:
                history = client.get_metric_history(run_id, key)
                self._logged |= {(run_id, key, point.step) for point in history}
        return self._ids[record.run]

    def send(self, record: Record, files: Iterator[Path]) -> None:
        """A step that already has a value keeps it."""
        client, when = self.client, record.milliseconds
        if record.ends_others:
            running = f"status = 'RUNNING' and tags.`{FOLDER_TAG}` = '{record.tags[FOLDER_TAG]}'"
            for run in client.search_runs([self.experiment], running):
                client.set_terminated(run.info.run_id, "KILLED", when)
        run_id, tags = self.id_of(record), dict(record.tags)
        if record.parent:
            tags["mlflow.parentRunId"] = self.id_of(Record(run=record.parent))
        if links := [text for link in record.links for text in self._written(link)]:
            tags[NOTE_TAG] += f"\n\n{' · '.join(links)}"
        new = [one for one in record.metrics if (run_id, one[0], one[2]) not in self._logged]
        client.log_batch(
            run_id,
            [Metric(key, value, when, step) for key, value, step in new],
            [Param(*pair) for pair in record.params.items()],
            [RunTag(*pair) for pair in tags.items()],
            synchronous=True,
        )
        self._logged |= {(run_id, key, step) for key, _, step in new}
        for folder in files:
            client.log_artifacts(run_id, str(folder))
        if record.traces:
            send_traces(record.traces, client.tracking_uri, self.experiment, run_id, when)
        if record.status == "RUNNING":
            client.update_run(run_id, record.status)
        elif record.status:
            client.set_terminated(run_id, record.status, when)

    def _written(self, link: Link) -> Iterator[str]:
        wanted = f"tags.`{MADE_TAG}` = '{link.made}'"
        for run in self.client.search_runs([self.experiment], wanted, max_results=1):
            address = f"#/experiments/{self.experiment}/runs/{run.info.run_id}/{link.page}"
            yield f"[{link.title}]({address})"


class Outbox:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, FileLock(folder.resolve().parent / "lock")
        self._mlflow: Mlflow | None = None
        self._failed_at: float | None = None

    def put(self, record: Record, file: Path | None = None) -> None:
        """Entries are numbered, not timed: a clock can be set back."""
        record.milliseconds = int(time.time() * 1000)
        with self._lock:
            last = max((int(entry.name) for entry in self._folder.glob("*")), default=0)
            (entry := self._folder / f"{last + 1:09d}").mkdir(parents=True)
            if file:
                (entry / "files").mkdir()
                (shutil.copytree if file.is_dir() else shutil.copy)(
                    file, entry / "files" / file.name
                )
            replace_text(entry / _RECORD, record.model_dump_json())
        if self._failed_at is None or time.monotonic() > self._failed_at + RETRY_SECONDS:
            self.deliver()

    def deliver(self) -> Mlflow | None:
        """Sends all that waits, in order. It gives the connection, or None in an outage."""
        with self._lock:
            try:
                self._mlflow = self._mlflow or Mlflow()
                for entry in sorted(self._folder.glob("*")):
                    self._send(self._mlflow, entry)
                self._failed_at = None
            # An outage comes as an error of MLflow's, of HTTP's, of a database's or of a store's.
            except Exception as error:
                if self._failed_at is None:
                    where = (
                        "the server in MLFLOW_TRACKING_URI" if users_server() else "its database"
                    )
                    notify(
                        f"warning: MLflow: cannot use {where} ({_kind_of(error)}). What is logged "
                        f"waits in {self._folder}, for this run or the next to send it"
                    )
                self._mlflow, self._failed_at = None, time.monotonic()
        return self._mlflow

    def _send(self, mlflow: Mlflow, entry: Path) -> None:
        if (path := entry / _RECORD).is_file():  # or else a kill came as it was put in
            try:
                mlflow.send(Record.model_validate_json(path.read_bytes()), entry.glob("files"))
            except (MlflowException, ValidationError) as error:
                if _kind_of(error) not in ("INVALID_PARAMETER_VALUE", "ValidationError"):
                    raise
                kept = shutil.copytree(entry, self._folder.with_name(f"refused-{time.time_ns()}"))
                notify(f"warning: MLflow cannot take a record, which is kept in {kept}: {error}")
            path.unlink()
        shutil.rmtree(entry)


def _kind_of(error: Exception) -> str:
    """Not its message, which may hold the address, and that a password."""
    return str(getattr(error, "error_code", type(error).__name__))


@cache
def outbox() -> Outbox:
    return Outbox(outbox_folder())
