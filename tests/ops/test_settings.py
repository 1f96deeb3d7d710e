"""Composing settings, and their agreement with dvc.yaml."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.config import STAGES, Config, load_config
from diagtree.ops.compose import compose_settings
from diagtree.utils.errors import InputError
from diagtree.utils.settings import flatten
from helpers import DEFAULTS, ROOT

DVC_STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]
REQUIRED = {
    "model=hub": ["model.name=Qwen/Qwen3-1.7B"],
    "model=local": ["model.path=folder"],
    "teacher=file": ["teacher.path=dialogues.jsonl"],
    "teacher=llm": ["teacher.url=http://127.0.0.1:8000/v1", "teacher.model=m"],
    "patient=llm": ["patient.url=http://127.0.0.1:8000/v1", "patient.model=m"],
    "judge=llm": ["judge.url=http://127.0.0.1:8000/v1", "judge.model=m"],
    "lab=llm": ["lab.url=http://127.0.0.1:8000/v1", "lab.model=m"],
    "lab=local": ["lab.path=folder"],
}
REQUIRED |= {f"{p}=custom": [f"{p}._target_=mine.Own"] for p in ("algorithm", "reward", "patient")}
REQUIRED["lab=completions"] = REQUIRED["lab=llm"]
REQUIRED["profile=atpo_paper"] = REQUIRED["patient=llm"] + REQUIRED["teacher=llm"]
REQUIRED["profile=atpo_one_gpu"] = REQUIRED["profile=atpo_paper"]
REQUIRED["profile=diaggym_paper"] = ["data.train=records.json", *REQUIRED["judge=llm"]]


def choose(conf, *overrides):
    composition = compose_settings(conf, overrides)
    (conf / "chosen.yaml").write_text(composition.files[Path("conf/chosen.yaml")])
    return composition.config


@pytest.mark.parametrize(
    "choice",
    sorted(
        f"{path.parent.name}={path.stem}"
        for path in DEFAULTS.glob("*/*")
        if path.parent.name not in ("sets", "tuned")
    ),
)
def test_every_shipped_choice_composes_and_reads_back(conf, choice):
    composition = compose_settings(conf, [choice, *REQUIRED.get(choice, [])])
    (conf / "params.yaml").write_text(composition.files[Path("params.yaml")])
    assert load_config(conf / "params.yaml") == composition.config


def test_params_yaml_is_what_conf_composes():
    assert load_config(ROOT / "params.yaml") == compose_settings(ROOT / "conf", []).config


def test_the_presets_differ_as_the_paper_and_its_code_do(conf):
    presets = [choose(conf, f"algorithm={name}").algorithm for name in ("atpo", "atpo_released")]
    differences = [(preset.alpha, preset.tau, preset.visits_at) for preset in presets]
    assert differences == [(0.3, 1.5, "state"), (0.7, 1.2, "child")]


@pytest.mark.parametrize("path", sorted(DEFAULTS.glob("tuned/*")), ids=lambda path: path.stem)
def test_tuned_settings_apply_to_their_own_task_and_yield_to_overrides(conf, path):
    names = zip(("profile", "actions", "algorithm"), path.stem.split("-"), strict=True)
    found = flatten(choose(conf, *(f"{group}={name}" for group, name in names)).model_dump())
    own = yaml.safe_load(path.read_text())
    for name in own.pop("defaults", []):
        own |= yaml.safe_load(path.with_stem(name).read_text())
    assert flatten(own).items() <= found.items()
    assert choose(conf, "train.actor_learning_rate=0.5").train.actor_learning_rate == 0.5


def test_what_the_user_wrote_wins_over_tuned_values_and_each_value_has_its_source(conf):
    assert (choose(conf).train.rounds, choose(conf).algorithm.value) == (80, "both")
    (conf / "config.yaml").write_text("train: {rounds: 120}\nseed: 3")
    preset = (DEFAULTS / "algorithm/atpo_plus.yaml").read_text()
    (conf / "algorithm/atpo_plus.yaml").write_text(preset.replace("value: belief", "value: critic"))
    composition = compose_settings(conf, ["seed=4"])
    found = flatten(composition.config.model_dump())
    assert {key: (found[key], composition.sources[key]) for key in WATCHED} == WATCHED


WATCHED = {
    "train.rounds": (120, "conf/config.yaml"),
    "algorithm.value": ("critic", "conf/algorithm/atpo_plus.yaml"),
    "seed": (4, "conf/chosen.yaml"),
    "train.paths_per_step": (16, "diagtree's tuned/quick-both-atpo_plus.yaml"),
    "model.layers": (2, "diagtree's model/tiny.yaml"),
    "max_turns": (4, "diagtree's defaults.yaml"),
}


def test_dvc_composes_the_projects_files_to_the_same_settings(conf):
    from dvc.utils.hydra import compose_and_dump

    (conf / "config.yaml").write_text("defaults: [override /reward: atpo]\ntrain: {rounds: 7}")
    (conf / "algorithm/atpo_plus.yaml").write_text(
        "defaults: [atpo, _self_]\nvalue: belief\ntau: 2.0"
    )
    composition = compose_settings(conf, ["seed=4", "model=smollm2"])
    for path, text in composition.files.items():
        (conf.parent / path).write_text(text)
    compose_and_dump(params := conf.parent / "dvc.yaml", str(conf), None, "layers", str(conf), [])
    assert load_config(params) == composition.config


def test_a_choice_in_the_users_file_yields_only_to_an_override_and_must_be_written_as_one(conf):
    (conf / "config.yaml").write_text("defaults: [override /algorithm: grpo]")
    assert choose(conf, "profile=smol").algorithm.kind == "grpo"
    assert choose(conf, "algorithm=treepo").algorithm.kind == "treepo"
    for text, cause in [
        (
            "profile: smol",
            "conf/config.yaml: profile is a choice: list `- override /profile: smol`",
        ),
        ("seed: [", "^conf/config.yaml: not valid YAML"),
        ("- seed", "^conf/config.yaml: expected settings"),
    ]:
        (conf / "config.yaml").write_text(text)
        with pytest.raises(InputError, match=cause):
            choose(conf)


def test_the_settings_command_names_each_values_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = CliRunner().invoke(app, ["settings", "algorithm=ppo", "seed=2"]).stdout.splitlines()
    rows = dict(line.split(maxsplit=1) for line in shown)
    assert rows["seed=2"] == "an override"
    assert rows["algorithm.per_token=true"] == "diagtree's algorithm/ppo.yaml"
    assert rows["algorithm.trace_decay=0.95"] == "diagtree's algorithm/ppo_turn.yaml"


def test_the_papers_profiles_have_the_papers_settings(conf):
    atpo, gym = (
        choose(conf, choice, *REQUIRED[choice])
        for choice in ("profile=atpo_paper", "profile=diaggym_paper")
    )
    assert (atpo.actions, atpo.max_turns, atpo.reward.correct, atpo.loss.kl) == ("ask", 10, 3, 0.01)
    assert (atpo.train.leaf_budget, atpo.train.actor_learning_rate) == (128, 1e-6)
    assert (gym.actions, gym.max_turns, gym.evaluate.max_turns) == ("order", 12, 15)
    assert (gym.algorithm.group, gym.loss.kl, gym.lab.use_record) == (16, 0.001, False)
    assert list(gym.reward.model_dump().values())[:9] == [1, 0, 0, 0.1, 0.5, 0, 0, 0, 0]


def test_questions_only_brings_atpos_reward_unless_another_is_chosen(conf):
    ask = choose(conf, "actions=ask")
    assert (ask.reward.correct, ask.lab.kind) == (3, "record")
    assert choose(conf, "reward=diaggym").reward.correct == 1


def test_overrides_stay_in_force_until_a_profile_is_named(conf):
    choose(conf, "profile=smol", "seed=4", "patient=llm", *REQUIRED["patient=llm"])
    later = choose(conf, "algorithm=atpo_released", "patient=facts", "train.rounds=9")
    assert (later.profile, later.seed, later.train.rounds) == ("smol", 4, 9)
    assert (later.algorithm.alpha, later.patient.kind) == (0.7, "facts")
    assert choose(conf) == later
    assert choose(conf, "profile=smol").seed == 0


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("train.round=5", "train.round: unknown key"),
        ("train.top_p=0.8", "train.top_p: unknown key"),
        ("train.rounds=many", "train.rounds: Input should be a valid integer"),
        ("algorithm=atpo train.rounds=3", "must exceed algorithm.critic_warmup"),
        ("algorithm=ppo algorithm.value=both", "per_token needs value=critic"),
        ("train.leaf_budget=1", "at least algorithm.candidates"),
        ("train.temperature=0", "train.temperature"),
        ("loss.kl=nan", "loss.kl"),
        ("max_turns=0", "max_turns"),
        ("engine=sglang", "choose from embedded, vllm"),
        ("patient=llm", "give a value for patient.model and patient.url"),
        ("patient=llm patient.model=m patient.url=localhost", "expected an address"),
        ("patient=llm patient.model=m patient.url=http://u:p@127.0.0.1/v1", "no password"),
        ("seed=1,2", "exactly one value"),
        ("seed", "key=value"),
        ("cluster=ray cluster.gpus_per_rank=0.5", "two ranks cannot share a GPU"),
        ("cluster=ray cluster.address=local", "cluster.ray.address"),
        ("trainer.zero_stage=3 trainer.lora_rank=4", "zero_stage is at most 2"),
        ("checkpoints.keep=1", "checkpoints.keep"),
        ("version=2", "version"),
        ("profile=smol model.name=Qwen/Qwen3-0.6B", "add model=hub"),
    ],
)
def test_an_unknown_key_or_a_bad_value_is_refused(conf, overrides, cause):
    with pytest.raises(InputError, match=cause):
        compose_settings(conf, overrides.split())


def test_training_cases_given_alone_are_the_test_cases_source_unless_a_paper_has_its_own(conf):
    assert choose(conf, "profile=smol", "data.train=a.csv").data.test == "a.csv"
    assert choose(conf, "data.train=b.csv").data.test == "b.csv"
    assert choose(conf, "data.test=c.csv", "data.train=a.csv").data.test == "c.csv"
    paper = choose(conf, "profile=diaggym_paper", *REQUIRED["profile=diaggym_paper"])
    assert paper.data.test == "data/diagbench.json"


def test_a_file_name_needs_no_second_quotes(conf):
    assert choose(conf, "data.test=données (1).jsonl").data.test == "données (1).jsonl"


def test_each_stage_lists_exactly_the_params_that_it_is_given():
    assert list(DVC_STAGES) == list(STAGES)
    for name, stage in DVC_STAGES.items():
        assert set(stage["params"]) == set(STAGES[name].model_fields)
    listed = {key for stage in DVC_STAGES.values() for key in stage["params"]}
    assert set(Config.model_fields) - listed == {
        "version",
        "profile",
        "checkpoints",
        "schedule",
        "memory_gb",
    }


def test_importing_the_package_turns_telemetry_off_unless_the_user_chose():
    script = (
        "import diagtree, os; print(os.environ['DO_NOT_TRACK'], os.environ['GX_ANALYTICS_ENABLED'])"
    )
    environment = {"PATH": os.environ["PATH"], "DO_NOT_TRACK": "0"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"0 false\n"


def test_mz10_is_the_symptoms_recipe_and_still_takes_the_keys_of_atpo_plus(conf):
    mz10 = compose_settings(conf, ["profile=mz10"]).config
    sets = [f"data.train={mz10.data.train}", f"data.test={mz10.data.test}"]
    assert choose(conf, "profile=symptoms", *sets) == mz10.changed(profile="symptoms")
    algorithm = choose(conf, "profile=mz10", "algorithm.tau=1").algorithm
    assert (mz10.algorithm.kind, algorithm.kind, algorithm.tau) == ("belief_tree", "atpo_plus", 1)


@pytest.mark.parametrize(
    ("overrides", "gpus", "shares"),
    [
        ("", 0, (0, 0)),
        ("", 4, (1, 1)),
        ("", 2, (0.6, 0.4)),
        ("", 1, (0, 0)),
        ("cluster.gpus_per_rank=1", 2, (1, 0)),
        ("cluster.gpus_per_worker=0", 2, (1, 0)),
        ("cluster.gpus_per_worker=0 cluster.gpus_per_rank=0", 8, (0, 0)),
        ("cluster.gpus_per_worker=1 cluster.gpus_per_rank=1", 0, (1, 1)),
    ],
)
def test_ray_uses_the_clusters_gpus_unless_it_is_told_otherwise(conf, overrides, gpus, shares):
    assert choose(conf, "cluster=ray", *overrides.split()).cluster.shares_of(gpus) == shares
