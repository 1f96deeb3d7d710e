"""A flow's work outlasts Prefect's server."""

import re
import socket
import subprocess
import sys

import pytest

from benchmarks.overhead import local_environment

pytestmark = pytest.mark.slow
FLOW = """
import sqlite3
import sys
import psutil
from diagtree.ops.stage import under_prefect

with under_prefect():
    from diagtree.ops.flow_runs import stage_flow
    from diagtree.tasks import task

    @task
    def step(number):
        print("step", number)

    @stage_flow
    def counting(steps, fails):
        for number in range(steps):
            step(number)
            for server in psutil.Process().children():
                server.kill()
        if fails:
            raise KeyError("the work's own")

    if sys.argv[2] == "database":
        refusal = "create trigger full before insert on flow_run begin select raise(fail, ''); end"
        sqlite3.connect(".diagtree/prefect/prefect.db", timeout=60).execute(refusal)
    try:
        counting(300, sys.argv[1] == "fails")
    except KeyError as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("down", "work"),
    [("before", "ends"), ("before", "fails"), ("midway", "ends"), ("database", "ends")],
)
def test_the_work_is_done_once_and_its_own_outcome_stands(tmp_path, down, work):
    environment = local_environment() | {"PREFECT_HOME": str(tmp_path)}
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if down == "before":
            environment["PREFECT_API_URL"] = f"http://127.0.0.1:{silent.getsockname()[1]}/api"
        where = {"cwd": tmp_path, "env": environment, "timeout": 600}
        done = subprocess.run(
            [sys.executable, "-c", FLOW, work, down], capture_output=True, text=True, **where
        )
    own = ['"the work\'s own"'] * (work == "fails")
    assert (done.returncode, done.stdout.splitlines()) == (
        0,
        [f"step {n}" for n in range(300)] + own,
    )
    [warning] = re.findall("warning: Prefect.*", done.stderr)
    assert ("database cannot be written" if down == "database" else "does not answer") in warning
    assert "Traceback" not in done.stderr
