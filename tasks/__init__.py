"""Prefect tasks: the steps of each flow. They join the library's parts to a project's folders.

None is cached: DVC decides what is stale. Prefect's default policy would hash each argument, and
would miss a file that changed at the same path.
"""

from functools import partial

import prefect
from prefect.cache_policies import NO_CACHE

from diagtree.utils.errors import OutageError

task = partial(prefect.task, cache_policy=NO_CACHE)

retried_in_outage = prefect.task(
    cache_policy=NO_CACHE,
    retries=2,
    retry_delay_seconds=[1, 5],
    retry_condition_fn=lambda _task, _run, state: isinstance(state.data, OutageError),
)
"""For a task that is safe to repeat."""
