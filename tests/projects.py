"""Scratch projects, for tests that run the real commands."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import yaml
from mlflow import MlflowClient

from benchmarks.overhead import copy_project, local_environment
from helpers import ROOT, serving, unavailable

BIN = Path(sys.executable).parent
STAGES = ["prepare", "validate", "world_model", "sft", "train", "evaluate", "report"]
TOY_SIZES = [
    "profile=quick",
    "data.clinic_train_cases=200",
    "data.clinic_test_cases=30",
    "data.valid_cases=40",
    "world_model.records=150",
    "fidelity.cases=35",
    "sft.dialogues=600",
    "sft.notes=100",
    "sft.batch_size=8",
    "train.rounds=5",
    "train.cases_per_round=6",
    "report.traces=2",
]
# A world model with so little training never ends a result by itself.
TOY_WITH_EXAMS = [*TOY_SIZES, "lab.max_tokens=8"]
_RAISE_LOOPBACK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # set flags: up, running
os.execvp(sys.argv[1], sys.argv[1:])
"""


def with_only_loopback():
    """Put before a command, this runs it in a network namespace of its own."""
    prefix = ["unshare", "--map-root-user", "--net", sys.executable, "-c", _RAISE_LOOPBACK]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], check=False).returncode:
        unavailable("`unshare` cannot make a network namespace here")
    return prefix


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, process=None, seconds=600):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None
        time.sleep(0.005)
    return result


def install_wheel(folder):
    """Builds one from a copy of the repository. Gives the folder that it is installed in."""
    copy_project(source := folder / "source")
    for name in ("pyproject.toml", "README.md", "LICENSE", "prefect.yaml"):
        shutil.copy(ROOT / name, source)
    shutil.copytree(ROOT / "reference", source / "reference")
    shutil.rmtree(source / "src/diagtree.egg-info", ignore_errors=True)
    install = [BIN / "uv", "pip", "install", "--offline", "--no-cache", "--no-build-isolation"]
    where = ["--python", sys.executable, "--target", folder / "site"]
    subprocess.run([*install, "--no-deps", *where, source], check=True, capture_output=True)
    shutil.rmtree(source)
    return folder / "site"


class Project:
    def __init__(self, folder, clone=None, installed=None):
        """`clone` is what to tell `git clone`. `installed` is a folder with the package."""
        self.folder = folder
        self.environment = {
            **local_environment(),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "PREFECT_HOME": str(folder / ".diagtree/prefect"),
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "MLFLOW_DISABLE_TELEMETRY": "true",
        }
        self.tracking_uri = f"sqlite:///{folder}/.diagtree/mlflow.db"
        if clone:
            subprocess.run(["git", "clone", "--quiet", *clone, folder], check=True)
            return
        if installed:
            self.environment["PYTHONPATH"] = str(installed)
            folder.mkdir()
            self.call("diagtree", "init", ".")
            return
        copy_project(folder)
        self.call("git", "init", "--initial-branch=main")
        self.call("git", "config", "user.name", "Test")
        self.call("git", "config", "user.email", "test@example.org")
        self.call("git", "add", "-A")
        self.call("git", "commit", "-m", "Start")

    def call(self, *command, status=0):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command, cwd=self.folder, env=self.environment, check=False, **pipes)
        assert done.returncode == status, done.stdout
        assert "Traceback" not in done.stdout
        return done.stdout

    @contextmanager
    def started(self, *command):
        """In a process group of its own. What it prints is added to `log`."""
        where = {"cwd": self.folder, "env": self.environment, "start_new_session": True}
        with self.log.open("a") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, **where)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    @property
    def log(self):
        return self.folder.with_suffix(".log")

    def query_prefect(self, query):
        with closing(sqlite3.connect(self.folder / ".diagtree/prefect/prefect.db")) as database:
            return database.execute(query).fetchall()

    def holding(self, secret):
        """The files that have it."""
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        return [path for path in files if secret.encode() in path.read_bytes()]

    def read(self, path):
        return yaml.safe_load((self.folder / path).read_text())

    def latest_runs(self):
        """The newest parent run, and its children by name."""
        client = MlflowClient(self.tracking_uri)
        runs = client.search_runs([client.get_experiment_by_name("diagtree").experiment_id])
        parent = next(run for run in runs if "mlflow.parentRunId" not in run.data.tags)
        children = [r for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
        return parent, {run.info.run_name: run for run in reversed(children)}

    def serving(self, *command, health):
        return serving(command, health, cwd=self.folder, env=self.environment)


def stages_run(output):
    return re.findall(r"Running stage '(\w+)'", output)
