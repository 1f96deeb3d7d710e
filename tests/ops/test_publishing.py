"""The results branch and the champion, on real git and a real MLflow database."""

import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT

from diagtree.models import loading
from diagtree.models.saving import save_model
from diagtree.ops.git import fetch_results, publish_results
from diagtree.ops.tracking import registry
from diagtree.ops.tracking.outbox import outbox
from diagtree.utils.errors import InputError, OutageError
from helpers import make_config, write_lines


def git(*arguments):
    return subprocess.check_output(["git", *map(str, arguments)], text=True).strip()


@pytest.fixture
def repository(in_project, tmp_path):
    git("add", "-A")
    git("-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "Start")
    git("clone", "--bare", ".", tmp_path / "origin")
    git("remote", "add", "origin", tmp_path / "origin")
    return tmp_path / "origin"


def publish(lock, *overrides):
    Path("dvc.lock").write_text(lock)
    return publish_results(make_config(*overrides).schedule)


def test_results_are_committed_once_beside_the_checkout_and_pushed_only_if_asked(repository):
    Path("params.yaml").write_text("changed")
    Path("cases.jsonl").write_text("private")
    first = publish("one\n", "schedule.branch=nightly")
    assert publish("one\n", "schedule.branch=nightly") == first == git("rev-parse", "nightly")
    assert git("diff", "--name-only", "HEAD", first).split() == ["dvc.lock", "params.yaml"]
    assert git("diff", "--cached") == git("ls-remote", "origin", "nightly") == ""
    second = publish("two\n", "schedule.branch=nightly", "schedule.git_remote=origin")
    assert git("ls-remote", "origin", "nightly").split()[0] == second
    assert git("rev-parse", f"{second}^") == first


def test_two_clones_add_to_one_branch_and_a_new_one_starts_from_its_lock(
    repository, tmp_path, monkeypatch
):
    pushing, first = "schedule.git_remote=origin", Path.cwd()
    earlier = [publish("one\n", pushing), publish("not pushed\n")]
    git("clone", repository, tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    fetch_results(make_config(pushing).schedule)
    assert Path("dvc.lock").read_text() == "one\n"
    earlier.append(publish("two\n", pushing))
    monkeypatch.chdir(first)
    assert set(earlier) < set(git("rev-list", publish("three\n", pushing)).split())


def test_a_remote_that_is_gone_or_the_checked_out_branch_is_refused(repository):
    with pytest.raises(InputError, match="is checked out"):
        publish("one\n", f"schedule.branch={git('branch', '--show-current')}")
    shutil.rmtree(repository)
    with pytest.raises(OutageError, match="`git ls-remote` failed"):
        publish("one\n", "schedule.git_remote=origin")


def test_a_token_in_the_remotes_address_is_in_no_message(repository, server, monkeypatch):
    def challenge(handler):
        handler.send_response(401)
        handler.end_headers()

    monkeypatch.setattr(server.RequestHandlerClass, "do_GET", challenge, raising=False)
    git("remote", "set-url", "origin", server.url.replace("://", "://CANARY@"))
    with pytest.raises(OutageError, match="could not read Password for 'http://127"):
        publish("one\n", "schedule.git_remote=origin")


def test_the_alias_moves_only_to_a_model_that_wins_the_paired_test(in_project, sft_folder, cases):
    write_lines(Path("outputs/prepare/valid.jsonl"), [case.record() for case in cases[:60]])

    def champion_after(scale, *overrides):
        """Scaling the last norm by 0 ruins the model. By more, it changes no greedy reply."""
        model = loading.load_language_model(sft_folder)
        with torch.no_grad():
            model.model.norm.weight *= scale
        save_model(model, loading.load_tokenizer(sft_folder), Path("outputs/train/model"))
        config = make_config("actions=ask", "schedule.model_name=mine", *overrides)
        registry.contest(version := registry.register(config, "commit"), config)
        holder = outbox().deliver().client.get_model_version_by_alias("mine", "champion")
        return int(version), int(holder.version)

    assert champion_after(0) == (1, 1)
    assert champion_after(1, "schedule.significance=1e-30") == (2, 1)
    assert champion_after(1) == (2, 1)  # the same model has no second version, and no second try
    assert champion_after(2) == (3, 3)
    assert champion_after(4) == (4, 3)


def test_the_registry_waits_long_for_a_models_files_and_the_outbox_does_not(in_project):
    with registry._connected():
        assert MLFLOW_HTTP_REQUEST_TIMEOUT.get() == 3600
    assert MLFLOW_HTTP_REQUEST_TIMEOUT.get() <= 20
