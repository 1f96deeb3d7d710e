"""`diagtree init`, and how a project without the source follows the installed code."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from diagtree.config import STAGES, load_config
from diagtree.ops.compose import compose_settings
from diagtree.ops.project import init_project
from diagtree.utils.errors import InputError
from helpers import ROOT


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True)


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Made by someone who has not told git their name."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    (tmp_path / "gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    init_project(folder := tmp_path / "my studies/é")
    return folder


def test_a_new_project_is_committed_with_the_default_settings_and_the_same_stages(study):
    assert git(study, "status", "--short") == ""
    assert {"examples/cases.csv", "conf/sets/clinic.yaml"} < set(git(study, "ls-files").split())
    config = load_config(study / "params.yaml")
    assert config == compose_settings(study / "conf", []).config
    assert config == compose_settings(ROOT / "conf", ["profile=quick"]).config
    assert (study / ".dvc/config").read_text() == (ROOT / ".dvc/config").read_text()
    ours, theirs = (yaml.safe_load((f / "dvc.yaml").read_text())["stages"] for f in (ROOT, study))
    assert theirs.pop("fingerprint")["always_changed"]
    for name in STAGES:
        *data, code = theirs[name].pop("deps")
        assert data == [
            dep for dep in ours[name].pop("deps") if dep.startswith(("outputs", "$", "conf"))
        ]
        assert f"  flows/{name}.py\n" in (study / code).read_text()
    assert theirs == ours


def test_the_users_files_are_neither_replaced_nor_committed(tmp_path, study):
    (folder := tmp_path / "mine").mkdir()
    (folder / "patients.csv").write_text("private")
    (folder / ".gitignore").write_text("*.log")
    init_project(folder)
    assert git(folder, "status", "--short") == "?? patients.csv\n"
    assert {"*.log", "/outputs/"} < set((folder / ".gitignore").read_text().split())

    (study / "params.yaml").write_text("edited")
    with pytest.raises(InputError, match="exists already"):
        init_project(study)
    assert (study / "params.yaml").read_text() == "edited"


@pytest.mark.parametrize("name", ["why?", 'Ann\'s "best"'])
def test_a_path_that_the_databases_cannot_use_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="rename the folder"):
        init_project(tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_a_repository_that_exists_gets_no_commit(tmp_path):
    git(tmp_path, "init")
    init_project(tmp_path)
    assert git(tmp_path, "rev-list", "--all") == ""


@pytest.mark.slow
def test_plain_dvc_repro_notices_other_installed_code(study):
    def planned():
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = [sys.executable, "-m", "dvc", "repro", "after"]
        return subprocess.check_output(
            command, cwd=study, env=os.environ | {"PATH": path}, text=True
        )

    with (study / "dvc.yaml").open("a") as graph:
        graph.write("  after: {cmd: echo, deps: [fingerprints/train.sha256]}\n")
    assert "Running stage 'after'" in planned()
    assert "Running stage 'after'" not in planned()
    (study / "fingerprints/train.sha256").write_text("as an earlier release had it")
    subprocess.run([sys.executable, "-m", "dvc", "commit", "-f", "after"], cwd=study, check=True)
    assert "Running stage 'after'" in planned()


def test_help_imports_no_large_library():
    script = "import sys, diagtree.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "typer" in loaded
    assert {"torch", "numpy", "pandas", "mlflow", "prefect", "dvc", "hydra"}.isdisjoint(loaded)
