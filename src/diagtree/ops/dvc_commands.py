"""Calling DVC, and clearing up after one that was killed. The caller owns the folder.

Only this module reaches past DVC's commands: to its lock file, its list of files in use, its
copies of a project, and its remote.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from diagtree.ops.layout import LOCK, PARAMS, SOURCE, STATE
from diagtree.ops.ownership import locked, wait_for_stage
from diagtree.ops.project import FINGERPRINT_STAGE
from diagtree.ops.stage_server import StageServer
from diagtree.utils import stopping
from diagtree.utils.errors import DiagtreeError, InputError, OutageError
from diagtree.utils.files import read_yaml
from diagtree.utils.terminal import notify

_DVC = [sys.executable, "-m", "dvc"]
_AT_WORK = STATE / "dvc-at-work"
_TEMPORARY = Path(".dvc/tmp")


def dvc(*arguments: str, server: StageServer | None = None) -> bool:
    """Whether it succeeded. If this process is told to stop, the stage has stopped on return."""
    # What Prefect tells a scheduled flow is not for the stages' flows.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT__")}
    # The stages' commands must find this very installation.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if SOURCE.is_dir():  # and run the code that DVC hashes, whichever is installed
        paths = [str(SOURCE.parent.resolve()), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    stopping.check()
    _AT_WORK.touch()
    with subprocess.Popen([*_DVC, *arguments], env=environment) as process:
        try:
            server.serve(process) if server else process.wait()
        finally:
            process.terminate()  # its stage notices, and stops at a checkpoint
            process.wait()
            wait_for_stage()
    if process.returncode >= 0:
        _AT_WORK.unlink()
    return process.returncode == 0


def stale_stages(*targets: str) -> list[str]:
    """Of these and those before them, or else of all. Later ones may become stale as they run."""
    command = [*_DVC, "status", "--json", "--with-deps", *targets]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise DiagtreeError("`dvc status` failed; the cause is above")
    return [name for name in json.loads(done.stdout) if name != FINGERPRINT_STAGE]


def configure(key: str, value: str) -> None:
    if subprocess.run([*_DVC, "config", key, value], check=False).returncode:
        raise DiagtreeError(f"`dvc config {key}` failed; the cause is above")


def repro(*arguments: str, server: StageServer | None = None) -> None:
    if not dvc("repro", *arguments, server=server):
        raise DiagtreeError("the pipeline stopped; the cause is above")


def clear_leftovers() -> None:
    """DVC keeps its list of what is in use, and `dvc.lock`, in files that a kill can cut short."""
    with locked(_TEMPORARY / "lock", 10, "another DVC command is at work in this folder"):
        (_TEMPORARY / "rwlock").unlink(missing_ok=True)
        if _AT_WORK.exists() and LOCK.exists() and not _lock_is_whole():
            notify(f"{LOCK} was cut short. It is moved to {STATE}, and DVC will write it again")
            LOCK.replace(STATE / LOCK.name)


def _lock_is_whole() -> bool:
    listed = subprocess.run([*_DVC, "stage", "list", "--fail"], capture_output=True, check=False)
    return listed.returncode == 0 or LOCK.name.encode() not in listed.stderr


def records_folder() -> Path:
    """Where the local MLflow and Prefect keep their data. A queued experiment runs in a copy of
    the project that DVC then deletes, so it uses the project's own."""
    root = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    return root / STATE if Path.cwd().is_relative_to(root / _TEMPORARY) else STATE


def locked_params(*stages: str) -> dict[str, Any]:
    """Those that these stages' outputs were made with, or else any stage's."""
    locked = (read_yaml(LOCK) or {}).get("stages", {}) if LOCK.exists() else {}
    sections = (locked.get(one, {}).get("params", {}) for one in stages or locked)
    return {key: value for one in sections for key, value in one.get(str(PARAMS), {}).items()}


@contextmanager
def as_locked(folder: Path, revision: str | None = None) -> Iterator[Path]:
    """A stage's outputs, as `dvc.lock` has them now or at a revision. DVC removes them before it
    runs the stage, and a fresh clone has none, so they may come from its cache or its remote."""
    from dvc.api import DVCFileSystem

    with TemporaryDirectory() as copy:
        with reaching_remote(), closing(DVCFileSystem(rev=revision)) as files:
            files.get(folder.as_posix(), f"{copy}/outputs", recursive=True)
        yield Path(copy, "outputs")


class Remote:
    """A folder of plain files on DVC's default remote. Paths are relative to it."""

    def __init__(self, remote: Any, folder: str) -> None:
        self._fs = remote.fs
        self._root = self._fs.join(remote.path, folder)

    def find(self, folder: Path) -> list[Path]:
        self._fs.fs.invalidate_cache()
        found = self._fs.find(self._there(folder))
        return [Path(*self._fs.relparts(path, self._root)) for path in found]

    def read(self, path: Path) -> bytes:
        return bytes(self._fs.cat_file(self._there(path)))

    def download(self, path: Path, to: Path) -> None:
        self._fs.get_file(self._there(path), str(to))

    def upload(self, file: Path, to: Path) -> None:
        self._fs.put_file(str(file), self._there(to))

    def remove(self, path: Path, *, recursive: bool = False) -> None:
        self._fs.remove(self._there(path), recursive=recursive)

    def _there(self, path: Path) -> str:
        return str(self._fs.join(self._root, *path.parts))


def default_remote(folder: str = "") -> Remote | None:
    from dvc.repo import Repo

    with reaching_remote(), Repo() as repo:
        is_set = repo.config["core"].get("remote")
        return Remote(repo.cloud.get_remote(), folder) if is_set else None


def require_remote() -> None:
    if not default_remote():
        raise InputError("the results need a DVC remote: run `dvc remote add --default NAME URL`")


@contextmanager
def reaching_remote() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each kind of remote has errors of its own
        raise OutageError(
            f"the DVC remote cannot be used ({type(error).__name__}); `dvc status -c` says more"
        ) from None
