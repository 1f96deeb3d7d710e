"""True states in Prefect, for a flow that is stopped and for one that was killed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from prefect import Flow, get_client, tags
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.states import Crashed

from diagtree.ops.ownership import folder_name
from diagtree.utils import stopping
from diagtree.utils.errors import OutageError

_UNENDED = {"type": {"any_": ["PENDING", "RUNNING"]}, "name": None}


@contextmanager
def stoppable(flow: Flow[..., None]) -> Iterator[None]:
    """The caller owns the folder, so any flow of this folder that has not ended was killed."""
    body, tag = flow.fn, f"folder-{folder_name()}"

    @wraps(body)
    def listening(*arguments: Any, **named: Any) -> None:
        stopping.listen()  # Prefect has just put in a handler of its own
        stopping.check()
        body(*arguments, **named)

    flow.fn = listening
    with get_client(sync_client=True) as client:
        if failure := client.api_healthcheck():
            raise OutageError(
                f"the Prefect server at {client.api_url.host} does not answer "
                f"({type(failure).__name__}); unset PREFECT_API_URL to use a local one"
            )
        _end_killed_runs(client, tag)
    try:
        with tags(tag):
            yield
    finally:
        APILogHandler().flush()


def take_over_pipeline() -> None:
    """For a `pipeline` flow that has just come to own the folder."""
    tag = f"pipeline-{folder_name()}"
    with get_client(sync_client=True) as client:
        _end_killed_runs(client, tag)
        client.update_flow_run(flow_run.id, tags=[*flow_run.tags, tag])


def _end_killed_runs(client: SyncPrefectClient, tag: str) -> None:
    crashed: Any = Crashed(message="Its process was killed.")
    unended = FlowRunFilter.model_validate({"tags": {"all_": [tag]}, "state": _UNENDED})
    tasks = TaskRunFilter.model_validate({"state": _UNENDED})
    for run in client.read_flow_runs(flow_run_filter=unended):
        own = FlowRunFilter.model_validate({"id": {"any_": [run.id]}})
        for task in client.read_task_runs(flow_run_filter=own, task_run_filter=tasks):
            client.set_task_run_state(task.id, crashed, force=True)
        client.set_flow_run_state(run.id, crashed, force=True)
