"""Tasks of the `prepare` stage."""

from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.cases.downloads import Downloads, fetch
from diagtree.cases.splits import gather_splits, is_recipe, read_recipe, save_splits
from diagtree.config import DataConfig
from diagtree.errors import OutageError


@task(
    cache_policy=NO_CACHE,
    retries=2,
    retry_delay_seconds=[1, 5],
    retry_condition_fn=lambda _task, _run, state: isinstance(state.data, OutageError),
)
def download(source: str) -> None:
    """Fetches the files of a public set. Any other source needs nothing."""
    if is_recipe(Path(source)) and isinstance(recipe := read_recipe(Path(source)), Downloads):
        for file in recipe.files:
            fetch(file)


@task(cache_policy=NO_CACHE)
def write_splits(config: DataConfig, folder: Path) -> dict[str, Any]:
    return save_splits(gather_splits(config), folder)
