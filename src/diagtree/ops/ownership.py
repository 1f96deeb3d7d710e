"""One run at a time in a folder, and no process that outlives it."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from uuid import uuid4

import psutil
from filelock import FileLock, Timeout

from diagtree.ops.layout import STATE
from diagtree.utils import stopping
from diagtree.utils.errors import DiagtreeError, InputError
from diagtree.utils.files import replace_text
from diagtree.utils.store import key_for

_OWNER = "DIAGTREE_OWNER"
_LEFTOVER_SECONDS = 10  # for what a killed run had started to notice, and go
_BUSY = "another run is in progress in this folder; wait for it, or stop it"


@contextmanager
def locked(path: Path, seconds: float, busy: str = _BUSY) -> Iterator[None]:
    """The system releases it if the process dies."""
    lock = FileLock(path)
    try:
        lock.acquire(seconds)
    except Timeout:
        raise DiagtreeError(busy) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def owning_folder() -> Iterator[None]:
    """For a command that runs stages."""
    stopping.listen()
    with locked(STATE / "run.lock", 0):
        wait_for_stage(_LEFTOVER_SECONDS)
        os.environ[_OWNER] = f"{os.getpid()}-{uuid4().hex}"
        try:
            yield
        finally:
            del os.environ[_OWNER]


def is_running() -> bool:
    try:
        with locked(STATE / "run.lock", 0):
            return False
    except DiagtreeError:
        return True


def wait_for_stage(seconds: float = -1) -> None:
    with locked(STATE / "stage.lock", seconds):
        pass


@contextmanager
def running_stage() -> Iterator[None]:
    """If DVC ends, the stage stops as on SIGTERM. If the command is killed, so is the stage."""
    stopping.listen()
    parents, owner = psutil.Process().parents(), os.environ.get(_OWNER, "")
    command = next((one for one in parents if owner.startswith(f"{one.pid}-")), None)
    if owner and not command:
        raise KeyboardInterrupt  # it was stopped while Python started
    threading.Thread(target=_watch, args=(_dvc(), command), daemon=True).start()
    with nullcontext() if owner else locked(STATE / "run.lock", 0), locked(STATE / "stage.lock", 0):
        yield


def invocation() -> str:
    """Names this pass over the pipeline: the command, or else the DVC process."""
    return os.environ.get(_OWNER) or f"{(dvc := _dvc()).pid}-{dvc.create_time():.2f}"


def folder_name() -> str:
    """Tells this folder's runs from any other's, on servers that several share."""
    if not (path := STATE / "id").is_file():
        replace_text(path, uuid4().hex)
    return key_for(path.read_text(encoding="utf-8"), str(path.resolve()))[:16]


def check_database_path(folder: Path) -> None:
    """Prefect and MLflow cut an address at a `?`, and MLflow writes a path into SQL unescaped."""
    path = str(folder.resolve())
    if "?" in path or ("'" in path and '"' in path):
        raise InputError(
            f"{path}: Prefect and MLflow cannot keep a database under a path with a question mark, "
            "or with both kinds of quotation mark; rename the folder"
        )


@contextmanager
def creating(database: Path) -> Iterator[None]:
    """If a kill cuts short the making of a database, the next run makes it again."""
    check_database_path(database.parent)
    unfinished = database.with_suffix(".unfinished")
    with FileLock(database.with_suffix(".lock")):  # `diagtree ui` may start beside a run
        if unfinished.exists():
            for path in database.parent.glob(f"{database.name}*"):
                path.unlink()
        if not database.exists():
            replace_text(unfinished, "")
        yield
        unfinished.unlink(missing_ok=True)


def _dvc() -> psutil.Process:
    """The nearest process that is not itself in a stage."""
    process = psutil.Process()
    with suppress(psutil.Error):
        while "DVC_STAGE" in process.environ() and (parent := process.parent()):
            process = parent
    return process


def _has_ended(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    return True


def _watch(dvc: psutil.Process, command: psutil.Process | None) -> None:
    while not (command and _has_ended(command)):
        if _has_ended(dvc) and not stopping.requested():
            os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(0.2)
    for process in [*psutil.Process().children(recursive=True), psutil.Process()]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
