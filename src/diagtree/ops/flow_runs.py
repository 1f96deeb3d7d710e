"""Running a flow so that Prefect shows its true state, and Prefect's outage cannot end it."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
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
from diagtree.utils.terminal import notify

Body = TypeVar("Body", bound=Callable[..., None])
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
            kind = type(cause).__name__
            notify(f"warning: Prefect does not answer ({kind}). The work goes on, and is not shown")
        cls._failed_at = time.monotonic()

    @classmethod
    def is_watching(cls) -> bool:
        context = FlowRunContext.get()
        if not context or time.monotonic() < cls._failed_at + cls._RETRY_SECONDS:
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


def stage_flow(body: Body) -> Body:
    """A Prefect flow whose outcome is its body's. Without the server, the body still runs."""
    begun: list[bool] = []
    ended: list[BaseException | None] = []

    @prefect.flow(name=body.__name__, validate_parameters=False)
    @wraps(body)
    def watched(*arguments: Any, **named: Any) -> None:
        stopping.listen()  # Prefect has just put in a handler of its own
        stopping.check()
        take_over("folder")
        begun.append(True)
        try:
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
