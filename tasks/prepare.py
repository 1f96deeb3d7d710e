"""Tasks of the `prepare` stage."""

from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from diagtree.data.config import DataConfig
from diagtree.data.recipes import Downloads, fetch, is_recipe, read_recipe
from diagtree.data.splits import gather_splits, save_splits
from diagtree.tasks import retried_in_outage


@retried_in_outage
def download(source: str) -> None:
    """Fetches the files of a public set. Any other source needs nothing."""
    if is_recipe(Path(source)) and isinstance(recipe := read_recipe(Path(source)), Downloads):
        for file in recipe.files:
            fetch(file)


@task(cache_policy=NO_CACHE)
def write_splits(config: DataConfig, folder: Path) -> dict[str, Any]:
    return save_splits(gather_splits(config), folder)
