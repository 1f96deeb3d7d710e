"""Prefect tasks: the steps of each flow. They join the library's parts to a project's folders.

None is cached: DVC decides what is stale. Prefect's default policy would hash each argument, and
would miss a file that changed at the same path.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import prefect
from prefect.cache_policies import NO_CACHE

from diagtree.ops.flow_runs import Server
from diagtree.utils.errors import OutageError

Step = TypeVar("Step", bound=Callable[..., Any])


def task(step: Step, **options: Any) -> Step:
    """Outside a flow, or while Prefect's server is down, it is the plain function."""
    watched = prefect.task(cache_policy=NO_CACHE, **options)(step)

    @wraps(step)
    def either(*arguments: Any, **named: Any) -> Any:
        return (watched if Server.is_watching() else step)(*arguments, **named)

    return cast(Step, either)


def retried_in_outage(step: Step) -> Step:
    """For a step that is safe to repeat."""
    return task(
        step,
        retries=2,
        retry_delay_seconds=[1, 5],
        retry_condition_fn=lambda _task, _run, state: isinstance(state.data, OutageError),
    )


def call(step: Callable[[], Any], label: str) -> Any:
    """For a task whose arguments are in a closure, or Prefect would search them for its futures."""
    return step()
