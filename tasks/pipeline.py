"""Tasks of the `pipeline` flow. Those that only talk to a server are tried again in an outage."""

from functools import partial

from diagtree.config import STAGES, Config, ScheduleConfig
from diagtree.ops.compose import compose_settings
from diagtree.ops.dvc_commands import dvc, repro, require_remote
from diagtree.ops.git import data_pointers, fetch_results, publish_results
from diagtree.ops.layout import CONF, LOCK
from diagtree.ops.pipeline import choose_settings
from diagtree.ops.resume import upload_checkpoints
from diagtree.ops.tracking import registry
from diagtree.ops.tracking.outbox import outbox
from diagtree.ops.upgrade import upgrade_project
from diagtree.tasks import retried_in_outage, task
from diagtree.trainer.config import CheckpointsConfig
from diagtree.utils.errors import OutageError


def _with_remote(*arguments: str) -> None:
    if not dvc(*arguments):
        raise OutageError(f"`dvc {arguments[0]}` failed; the cause is above")


@retried_in_outage
def pull(overrides: list[str]) -> None:
    """The data that DVC tracks, and the last results, so that only stale stages run."""
    require_remote()
    fetch_results(compose_settings(CONF, overrides).config.schedule)
    if data := data_pointers():
        _with_remote("pull", *data)
    if LOCK.exists():
        _with_remote("pull", "--force", "--allow-missing", *STAGES)
        upgrade_project()  # with the cases that an earlier release had split


@task
def choose(overrides: list[str]) -> Config:
    return choose_settings(overrides).config


@partial(task, task_run_name="reproduce-{stage}")
def reproduce(stage: str) -> None:
    """If the stage is stale, it runs as a flow of its own."""
    repro("--single-item", stage)


@retried_in_outage
def push(config: CheckpointsConfig) -> None:
    """Nothing may be left only on this machine once the results say that the run is done."""
    _with_remote("push")
    upload_checkpoints(config)
    if not outbox().deliver():
        raise OutageError("MLflow does not answer, so the results are not committed")


@retried_in_outage
def commit_results(config: ScheduleConfig) -> str:
    return publish_results(config)


@retried_in_outage
def register(config: Config, commit: str) -> str:
    return registry.register(config, commit)


@retried_in_outage
def contest_champion(version: str, config: Config) -> None:
    registry.contest(version, config)
