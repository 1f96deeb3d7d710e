"""A decorator for tasks that are safe to repeat."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.utils.errors import OutageError

retried_in_outage = task(
    cache_policy=NO_CACHE,
    retries=2,
    retry_delay_seconds=[1, 5],
    retry_condition_fn=lambda _task, _run, state: isinstance(state.data, OutageError),
)
