"""How a stage's process starts, and what it imports."""

import subprocess
import sys
from pathlib import Path

import pytest

from diagtree.ops.stage import _has_the_shipped_command

pytestmark = pytest.mark.slow
SERVING = """
import os, signal, subprocess, sys
from diagtree.ops.stage_server import StageServer

def run(stage):
    os.kill(os.getpid(), signal.SIGKILL) if stage == "killed" else sys.exit(int(stage))

asking = "from diagtree.ops.stage_server import ask_for_fork as ask;"
asking += "print(*map(ask, ['0', '3', 'killed', 'declined']))"
with StageServer.listening(lambda stage: stage != "declined", run) as server:
    server.serve(subprocess.Popen([sys.executable, "-c", asking]))
"""


def python(script):
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )


def test_a_forked_stage_gives_its_status_and_a_kill_is_named():
    done = python(SERVING)
    assert done.stdout.split() == ["0", "3", "137", "None"]
    assert "killed was ended by SIGKILL" in done.stderr


def test_a_stage_whose_command_the_user_has_edited_is_not_forked(in_project):
    graph = Path("dvc.yaml")
    graph.write_text(graph.read_text().replace("diagtree stage sft", "OWN=1 diagtree stage sft"))
    assert [_has_the_shipped_command(stage) for stage in ("sft", "train")] == [False, True]


def test_the_command_and_the_stages_that_run_no_model_import_no_model_library():
    flows = ", ".join(f"diagtree.flows.{stage}" for stage in ("prepare", "validate", "report"))
    loaded = python(
        f"import sys, diagtree.ops.pipeline, {flows}; print(*sys.modules)"
    ).stdout.split()
    assert "prefect" in loaded
    assert {"torch", "transformers", "deepspeed"}.isdisjoint(loaded)
