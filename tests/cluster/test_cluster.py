"""Ray. It is only ever started where it can reach nothing but loopback."""

import os
import subprocess
import sys

import pytest

from diagtree.cluster.files import OnNode
from diagtree.utils.files import listing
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


def test_an_actor_works_on_a_copy_unless_it_has_the_very_files_and_may_use_them(
    tmp_path, monkeypatch
):
    (file := tmp_path / "config.json").write_text("{}")
    node, files = OnNode(), listing(tmp_path)
    assert node.sees(tmp_path, files, os.W_OK)
    assert node.here(tmp_path) == tmp_path
    with monkeypatch.context() as read_only:
        read_only.setattr(os, "access", lambda _, mode: mode == os.R_OK)
        assert node.sees(tmp_path, files, os.R_OK)
        assert not node.sees(tmp_path, files, os.W_OK)
    os.utime(file, (0, 0))
    assert not node.sees(tmp_path, files, os.R_OK)
    assert not node.here(tmp_path).exists()
    node.tidy()
