"""What DVC runs for a stage: its Prefect flow, on its part of `params.yaml`."""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

from diagtree.config import STAGES, load_config
from diagtree.errors import InputError, OutageError
from diagtree.project.layout import PARAMS
from diagtree.project.prefect_server import prefect_server

# Failures reach the user once, from the command. Prefect's own log of them goes to its server.
_QUIET = {
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}


def run_stage(name: str) -> None:
    if name not in STAGES:
        raise InputError(f"there is no stage {name!r}; choose from {', '.join(STAGES)}")
    config = load_config(PARAMS)
    settings = config.part(STAGES[name])
    with loaded_flow(name) as flow:
        from diagtree.project.tracking import tracked_stage

        with tracked_stage(name, settings, config) as tracker:
            flow(settings, tracker)


@contextmanager
def loaded_flow(name: str) -> Iterator[Callable[..., None]]:
    """Gives the flow of that name, with a Prefect server to run it on."""
    for variable, value in _QUIET.items():
        os.environ.setdefault(variable, value)
    # Collections would scan the libraries' million objects again and again as they load, and once
    # more at exit: seconds in each stage.
    gc.disable()
    with prefect_server():
        from prefect import get_client
        from prefect.logging.handlers import APILogHandler

        flow = getattr(import_module(f"diagtree.flows.{name}"), name)
        gc.freeze()
        gc.enable()
        with get_client(sync_client=True) as client:
            if failure := client.api_healthcheck():
                raise OutageError(
                    f"the Prefect server at {client.api_url.host} does not answer "
                    f"({type(failure).__name__}); unset PREFECT_API_URL to use a local one"
                )
        try:
            yield flow
        finally:
            APILogHandler().flush()
            gc.freeze()
