"""Ray. It is only ever started where it can reach nothing but loopback."""

import subprocess
import sys

import pytest

from helpers import ROOT
from projects import with_only_loopback


@pytest.mark.pipeline
def test_on_two_ray_nodes(tmp_path, models_folder):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "tests/cluster/on_ray.py",
        "-x",
        f"--basetemp={tmp_path}",
    ]
    command.append(f"--models={models_folder}")
    done = subprocess.run([*with_only_loopback(), *command], cwd=ROOT, check=False, timeout=1200)
    assert done.returncode == 0
