"""What DVC runs for a stage: its Prefect flow, on its part of `params.yaml`."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from diagtree.config import STAGES, TRAINING_STAGES, Config, load_config
from diagtree.models.config import NewModel
from diagtree.ops.dvc_commands import repro
from diagtree.ops.layout import PARAMS, SOURCE, STAGE_GRAPH
from diagtree.ops.ownership import running_stage
from diagtree.ops.prefect_server import prefect_server
from diagtree.ops.project import refresh_fingerprints
from diagtree.ops.stage_server import StageServer, can_fork
from diagtree.ops.upgrade import upgrade_project
from diagtree.utils.errors import InputError, ending_the_process
from diagtree.utils.files import files_under, read_yaml, sha256
from diagtree.utils.fingerprint import PACKAGE, shipped_stages
from diagtree.utils.settings import Custom
from diagtree.utils.terminal import forget_notices, notify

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
    forget_notices()  # a forked stage has the command's
    if name not in STAGES:
        raise InputError(f"there is no stage {name!r}; choose from {', '.join(STAGES)}")
    config = load_config(PARAMS)
    fitted = planned(config, rl_is_due=name == "train") if name in TRAINING_STAGES else config
    settings = fitted.part(STAGES[name])
    with running_stage(), under_prefect(lambda: load_flow(name)):
        flow = load_flow(name)
        upgrade_project()
        refresh_fingerprints()  # under plain `dvc repro`, so that it records the code that ran
        from diagtree.ops.flow_runs import labelled
        from diagtree.ops.resume import checkpoints_for
        from diagtree.ops.tracking.runs import name_of_pass, tracked_stage

        with checkpoints_for(name, config) as checkpoints:
            training = checkpoints.run if checkpoints else None
            with (
                tracked_stage(name, settings, config, training) as tracker,
                labelled(config.profile, name_of_pass(config)),
            ):
                flow(settings, tracker, *filter(None, [checkpoints]))


def planned(config: Config, *, rl_is_due: bool) -> Config:
    """Refuses settings that cannot fit in memory. A model from scratch is taken to be small."""
    if isinstance(config.model, NewModel) and not config.memory_gb:
        return config
    from diagtree.ops.checkup.plan import NoRoomError, fitted

    try:
        smaller = fitted(config)
    except NoRoomError as error:
        if rl_is_due:
            raise
        notify(f"warning: {error}")
        return config
    if smaller != config:
        notify(
            f"To fit in memory: engine.cache_gb={smaller.engine.cache_gb:g} "
            f"trainer.batch_tokens={smaller.trainer.batch_tokens}"
        )
    return smaller


@contextmanager
def under_prefect(meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Inside, flows have a server. `meanwhile` is called as a local one starts."""
    quieten()
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "1")  # or an outage would hold a stage up
    with prefect_server(meanwhile):
        yield


def load_flow(name: str, *, with_libraries: bool = False) -> Any:
    """`with_libraries` adds the slow imports that several stages would each make as they run."""
    gc.disable()  # or it would scan the libraries' million objects again and again as they load
    try:
        if with_libraries:
            import_module("diagtree.ops.tracking.internals").import_local_store()
            if name == "validate":
                import_module("great_expectations")
            if name in TRAINING_STAGES:
                import_module("diagtree.trainer.optimizer").import_deepspeed()
        return getattr(import_module(f"diagtree.flows.{name}"), name)
    finally:
        gc.freeze()
        gc.enable()


def reproduce_forking(stale: Sequence[str], targets: Sequence[str]) -> None:
    """`dvc repro`. What the stale stages import is loaded while the Prefect server starts."""
    code = _checksums(PACKAGE)

    def prepare(stage: str) -> bool:
        plain = stage in STAGES and _has_the_shipped_command(stage)
        same = plain and code == _checksums(SOURCE if SOURCE.is_dir() else PACKAGE)
        if same:
            load_flow(stage, with_libraries=True)
        return same

    # A user's part has been made in this process, and a fork would lack any thread that it started.
    if not can_fork() or any(isinstance(section, Custom) for _, section in load_config(PARAMS)):
        with under_prefect():
            return repro(*targets)
    with (
        under_prefect(lambda: list(map(prepare, stale))),
        StageServer.listening(prepare, _run_forked) as server,
    ):
        repro(*targets, server=server)


def _has_the_shipped_command(stage: str) -> bool:
    """A fork would not have the variables that a user's own command sets."""
    theirs = read_yaml(STAGE_GRAPH)["stages"].get(stage, {})
    return bool(shipped_stages()[stage]["cmd"] == theirs.get("cmd"))


def _checksums(package: Path) -> dict[Path, str]:
    files = [file for name in ("", "flows", "tasks") for file in files_under(package / name)]
    return {file.relative_to(package): sha256(file) for file in files if file.suffix == ".py"}


def _run_forked(stage: str) -> None:
    with ending_the_process():
        run_stage(stage)
