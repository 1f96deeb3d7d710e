"""What DVC runs for a stage: its Prefect flow, on its part of `params.yaml`."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from diagtree.config import STAGES, load_config
from diagtree.ops.installed import refresh_fingerprints
from diagtree.ops.layout import PARAMS
from diagtree.ops.ownership import running_stage
from diagtree.ops.prefect_server import prefect_server
from diagtree.ops.upgrade import upgrade_project
from diagtree.utils.errors import InputError

# Failures reach the user once, from the command. Prefect's own log of them goes to its server.
_QUIET = {
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}


def quieten() -> None:
    for variable, value in _QUIET.items():
        os.environ.setdefault(variable, value)


def run_stage(name: str) -> None:
    if name not in STAGES:
        raise InputError(f"there is no stage {name!r}; choose from {', '.join(STAGES)}")
    config = load_config(PARAMS)
    settings = config.part(STAGES[name])
    with running_stage(), under_prefect(lambda: load_flow(name)):
        flow = load_flow(name)
        upgrade_project()
        refresh_fingerprints()  # under plain `dvc repro`, so that it records the code that ran
        from diagtree.ops.resume import checkpoints_for
        from diagtree.ops.tracking.runs import tracked_stage

        with checkpoints_for(name, config) as checkpoints:
            training = checkpoints.run if checkpoints else None
            with tracked_stage(name, settings, config, training) as tracker:
                flow(settings, tracker, *filter(None, [checkpoints]))


@contextmanager
def under_prefect(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Inside, flows have a server. `meanwhile` is called as a local one starts."""
    quieten()
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "1")  # or an outage would hold a stage up
    with prefect_server(meanwhile):
        yield


def load_flow(name: str) -> Any:
    """Collections would scan the libraries' million objects again and again as they load."""
    gc.disable()
    try:
        return getattr(import_module(f"diagtree.flows.{name}"), name)
    finally:
        gc.freeze()
        gc.enable()
