"""A released project's conf/ becomes the user's own settings and nothing else."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from diagtree.config import parse_config
from diagtree.data.config import DataConfig
from diagtree.data.splits import PINNED, prepare
from diagtree.ops.compose import compose_settings
from diagtree.ops.layout import CASES
from diagtree.ops.upgrade import upgrade_conf, upgrade_project
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_json, read_yaml
from helpers import ROOT, make_config, write_lines
from release import extract_release


@pytest.fixture
def old(tmp_path):
    return extract_release(tmp_path, "conf") / "conf"


def edit(path, before, after):
    text = path.read_text()
    assert before in text
    path.write_text(text.replace(before, after))


def as_released(conf):
    with initialize_config_dir(str(conf), version_base=None):
        released = compose("config", ["train.bf16_logprob_tolerance=0.15"])  # since raised
        later = make_config().consult.instructions["all"]  # for an action that it did not have
        OmegaConf.update(released, "consult.instructions.all", later, force_add=True)
        return parse_config(OmegaConf.to_container(released, resolve=True), "")


def files_in(conf):
    return {
        str(path.relative_to(conf)) for path in conf.rglob("*.yaml") if "sets" not in path.parts
    }


def test_unedited_defaults_go_and_the_settings_stay(old):
    before = as_released(old)
    assert compose_settings(old, []).config == before
    assert upgrade_conf(old) == []
    assert files_in(old) == {"config.yaml", "chosen.yaml"}
    assert compose_settings(old, []).config == before


def test_a_project_on_mz10_keeps_the_recipe_that_its_checkpoints_were_made_with(old):
    (old / "chosen.yaml").write_text("# @package _global_\ndefaults:\n- override /profile: mz10")
    before = as_released(old)
    upgrade_conf(old)
    assert compose_settings(old, []).config == before
    assert before.model != compose_settings(None, ["profile=mz10"]).config.model


def test_edits_of_every_kind_are_kept_and_a_second_upgrade_changes_nothing(old):
    edit(old / "config.yaml", "seed: 0\nthreads", "seed: 7\nthreads")
    edit(old / "config.yaml", "You are a doctor. The", "Vous êtes médecin. The")
    edit(old / "config.yaml", "patient: facts", "patient: exact")
    edit(old / "config.yaml", "algorithm: atpo_plus", "algorithm: mine")
    edit(old / "config.yaml", "  - chosen", "  - team\n  - chosen")
    edit(old / "reward/diaggym.yaml", "turn: 0.005", "turn: 0.25")
    (old / "team.yaml").write_text("max_turns: 6")
    (old / "algorithm/mine.yaml").write_text("defaults: [grpo, _self_]\ngroup: 3")
    (old / "chosen.yaml").write_text("# @package _global_\nloss: {kl: 0.5}")
    before = as_released(old)
    assert upgrade_conf(old) == ["seed", "consult.instructions.ask"]
    assert upgrade_conf(old) == []
    own = {"team.yaml", "algorithm/mine.yaml", "reward/diaggym.yaml"}
    assert files_in(old) == {"config.yaml", "chosen.yaml", *own}
    assert compose_settings(old, []).config == before
    assert (before.seed, before.max_turns, before.algorithm.group) == (7, 6, 3)


def test_an_edit_that_tuned_values_had_hidden_comes_into_force(old):
    edit(old / "config.yaml", "rounds: 120", "rounds: 100")
    assert (as_released(old).train.rounds, compose_settings(old, []).config.train.rounds) == (
        80,
        100,
    )


@pytest.mark.parametrize("how", ["file", "line"])
def test_tuned_values_that_the_user_removed_stay_away(old, how):
    if how == "file":
        shutil.rmtree(old / "tuned")
    else:
        edit(old / "config.yaml", "  - optional tuned", "  # optional tuned")
    assert compose_settings(old, []).config.train.rounds == 120


def test_a_clone_that_was_pulled_may_keep_its_edited_config_yaml(old, tmp_path):
    shutil.copytree(ROOT / "conf", pulled := tmp_path / "pulled")
    shutil.copy(old / "config.yaml", pulled)
    edit(pulled / "config.yaml", "kl: 0.03", "kl: 0.07")
    config = compose_settings(pulled, ["profile=quick"]).config
    assert (config.loss.kl, config.train.rounds) == (0.07, 80)


def test_a_clone_whose_source_is_still_the_releases_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(extract_release(tmp_path))
    with pytest.raises(InputError, match="src/diagtree is older than the installed diagtree"):
        upgrade_project()
    assert (tmp_path / "conf/model/tiny.yaml").is_file()


@pytest.mark.parametrize("cached", [True, False])
def test_splits_that_dvc_has_removed_are_pinned_from_its_cache_and_only_once(
    in_project, cases, capsys, cached
):
    def dvc(*words):
        subprocess.run([sys.executable, "-m", "dvc", *words], check=True, capture_output=True)

    write_lines(Path("mine.jsonl"), [case.record() for case in cases[:30]])
    params = read_yaml(Path("params.yaml"))
    params["data"] |= dict.fromkeys(["train", "valid", "test"], "mine.jsonl")
    del params["data"]["valid_share"], params["data"]["test_share"]
    Path("params.yaml").write_text(yaml.safe_dump(params))
    summary = prepare(DataConfig(**params["data"]), CASES)
    dvc("commit", "--force", "prepare")
    for folder in [CASES] if cached else [CASES, Path(".dvc/cache")]:
        shutil.rmtree(folder)
    upgrade_project()
    assert ("may move" in capsys.readouterr().err, PINNED.exists()) == (not cached, cached)
    if cached:
        assert len(read_json(PINNED)["valid"]) == summary["valid"]["cases"]
        PINNED.unlink()
    upgrade_project()
    assert (capsys.readouterr().err, PINNED.exists()) == ("", False)
