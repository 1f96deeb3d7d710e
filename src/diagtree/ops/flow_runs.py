"""Running a flow so that Prefect shows its true state, and Prefect's outage cannot end it."""

import socket
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import wraps
from logging import INFO, WARNING
from math import inf
from typing import Any, TypeVar, cast

import httpx
import prefect
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.states import Crashed

from diagtree.ops.ownership import folder_name
from diagtree.utils import stopping
from diagtree.utils.terminal import notify, overheard_by

Body = TypeVar("Body", bound=Callable[..., None])
_MLFLOW = "mlflow:"
_UNENDED = {"type": {"any_": ["PENDING", "RUNNING"]}, "name": None}


class Server:
    """Whether Prefect's server answers. Each event sent to one that does not would delay the end
    of the process by seconds."""

    _RETRY_SECONDS = 60
    _TRUSTED_SECONDS = 5
    _failed_at = _answered_at = -inf

    @classmethod
    def note_outage(cls, cause: Exception) -> None:
        if cls._failed_at == -inf:
            fault = f"does not answer ({type(cause).__name__})"
            if isinstance(cause, httpx.HTTPStatusError):
                fault = f"could not record a run (HTTP {cause.response.status_code}). Its own log "
                fault += "has the cause, such as that its database cannot be written"
            notify(f"warning: Prefect {fault}. The work goes on, and is not shown")
        cls._failed_at = time.monotonic()

    @classmethod
    def is_down(cls) -> bool:
        return time.monotonic() < cls._failed_at + cls._RETRY_SECONDS

    @classmethod
    def is_watching(cls) -> bool:
        context = FlowRunContext.get()
        if not context or cls.is_down():
            return False
        # A busy server keeps a health check waiting, but takes a connection at once.
        if time.monotonic() < cls._answered_at + cls._TRUSTED_SECONDS:
            url = context.client.api_url
            with suppress(OSError), socket.create_connection((url.host, _port_of(url)), timeout=1):
                return True
        if isinstance(failure := context.client.api_healthcheck(), Exception):
            cls.note_outage(failure)
        else:
            cls._answered_at = time.monotonic()
        return not failure


def _port_of(url: httpx.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def labelled(profile: str, mlflow_run: str) -> AbstractContextManager[object]:
    """Inside, a flow run is tagged with these, and named after the MLflow run."""
    return prefect.tags(f"profile:{profile}", _MLFLOW + mlflow_run)


def logging_to_prefect() -> AbstractContextManager[None]:
    """For a flow. Inside, what it tells the terminal goes to its log too."""
    logger = prefect.get_run_logger()

    def log(message: str) -> None:
        if not Server.is_down():
            logger.log(WARNING if message.startswith("warning: ") else INFO, "%s", message)

    return overheard_by(log)


def stage_flow(body: Body) -> Body:
    """A Prefect flow whose outcome is its body's. Without the server, the body still runs."""
    begun: list[bool] = []
    ended: list[BaseException | None] = []

    def run_name() -> str:
        labels = [tag.removeprefix(_MLFLOW) for tag in flow_run.tags if tag.startswith(_MLFLOW)]
        return " of ".join([body.__name__, *labels])

    @prefect.flow(name=body.__name__, flow_run_name=run_name, validate_parameters=False)
    @wraps(body)
    def watched(*arguments: Any, **named: Any) -> None:
        stopping.listen()  # Prefect has just put in a handler of its own
        stopping.check()
        take_over("folder")
        begun.append(True)
        try:
            with logging_to_prefect():
                body(*arguments, **named)
        except BaseException as failure:
            ended.append(failure)
            raise
        ended.append(None)

    @wraps(body)
    def run(*arguments: Any) -> None:
        begun.clear()
        ended.clear()
        try:
            watched(*arguments)
        except Exception as error:
            if not (ended and ended[0]):
                Server.note_outage(error)
        if not begun:
            body(*arguments)
        elif failure := ended[0]:
            raise failure

    return cast(Body, run)


def take_over(kind: str) -> None:
    """For a flow that has just come to own the folder: any other of its kind there was killed."""
    tag = f"{kind}-{folder_name()}"
    crashed: Any = Crashed(message="Its process was killed.")
    unended = FlowRunFilter.model_validate({"tags": {"all_": [tag]}, "state": _UNENDED})
    tasks = TaskRunFilter.model_validate({"state": _UNENDED})
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=unended):
            own = FlowRunFilter.model_validate({"id": {"any_": [run.id]}})
            for task in client.read_task_runs(flow_run_filter=own, task_run_filter=tasks):
                client.set_task_run_state(task.id, crashed, force=True)
            client.set_flow_run_state(run.id, crashed, force=True)
        client.update_flow_run(flow_run.id, tags=[*flow_run.tags, tag])
