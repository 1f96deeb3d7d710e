"""Saving a run, choosing what to continue from, and continuing it exactly."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event

import pytest
import torch
from safetensors.numpy import load_file

from diagtree.models.loading import load_language_model
from diagtree.ops.resume import checkpoints_for, upload_checkpoints
from diagtree.rl.algorithm import Algorithm
from diagtree.trainer.policy import PolicyTrainer
from diagtree.trainer.shards import Shards, write_shards
from diagtree.utils.errors import DiagtreeError, InputError, OutageError
from helpers import SMALL_RUN, documented, fitted, make_config, random_tree, state_of, weights
from loops import started
from release import extract_release

CASES = Path("outputs/prepare/train.jsonl")


@pytest.fixture(autouse=True)
def project(in_project):
    CASES.write_text("a row\n")


@pytest.fixture
def remote(tmp_path):
    Path(".dvc/config.local").write_text(
        f"[core]\nremote = store\n['remote \"store\"']\nurl = {tmp_path / 'store'}\n"
    )
    return tmp_path / "store"


def opened(*overrides, stage="train"):
    return checkpoints_for(stage, make_config("train.rounds=9", *overrides))


def write_state(tensor, folder):
    write_shards(folder, "actor", {"w": len(tensor)}, lambda _: tensor)


def save(*steps, overrides=(), size=4):
    with opened(*overrides) as checkpoints:
        for step in steps:
            checkpoints.save(step, 9, b"{}", partial(write_state, torch.full([size], step)))
    return checkpoints.folder


def continued(*overrides):
    """The step that a run with these settings would go on from."""
    with opened(*overrides) as checkpoints:
        return Shards(checkpoints.start.folder, "actor")["w"][0] if checkpoints.start else 0


def names(folder):
    return sorted(int(path.name.removeprefix("step-")) for path in folder.iterdir())


@pytest.mark.parametrize(
    ("stop", "settings"),
    [
        (3, "algorithm=atpo algorithm.critic_warmup=1"),  # at the end of a pass over the cases
        (4, "algorithm=atpo algorithm.critic_warmup=1"),
        (2, "algorithm=atpo algorithm.critic_warmup=3"),  # before the actor's first step
        (4, "algorithm=atpo_plus trainer.lora_rank=4 trainer.zero_stage=2"),
    ],
)
def test_six_rounds_equal_some_a_checkpoint_and_the_rest(sft_folder, cases, stop, settings):
    overrides = [*SMALL_RUN, "actions=ask", "train.rounds=6", "train.validate_every=2"]
    config = make_config(*overrides, "train.warmup_rounds=5", *settings.split())
    folder = Path("outputs/train")

    @contextmanager
    def attempt():
        shutil.rmtree(folder, ignore_errors=True)  # as DVC does
        with (
            checkpoints_for("train", config) as checkpoints,
            started(
                config, sft_folder, cases[:18], cases[18:30], folder, checkpoints=checkpoints
            ) as run,
        ):
            run.checkpoint_is_due = lambda: run.done == stop
            yield run.train()

    def outcome(run):
        files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        state = state_of(run.trainer)
        arrays = {(m, name): a.tobytes() for m in state for name, a in state[m].items()}
        return {name: hash(content) for name, content in (files | arrays).items()}

    with attempt() as run:
        unbroken = outcome(run)
    with attempt() as run:
        assert list(run.batches) == list(range(stop + 1, 7))
        assert outcome(run) == unbroken
    assert len(unbroken.keys() & set(folder.glob("trees/*"))) == 6


def test_a_fit_continues_across_an_epoch_and_reports_only_what_a_checkpoint_has(random_folder):
    config = make_config("sft.epochs=2", "sft.batch_size=2", "checkpoints.steps=4")
    chains = [random_tree(seed) for seed in range(6)]

    def trained(checkpoints, **options):
        model = load_language_model(random_folder)
        return fitted(
            model, chains, config.sft, config, checkpoints=checkpoints, **options
        ), weights(model)

    def stop(reports):
        assert [report.step for report in reports] == [1, 2, 3, 4]
        raise InterruptedError

    unbroken = trained(None)
    with checkpoints_for("sft", config) as checkpoints:
        with pytest.raises(InterruptedError):
            trained(checkpoints, log=stop)
        assert names(checkpoints.folder) == [4]
    with checkpoints_for("sft", config) as checkpoints:
        assert checkpoints.start.manifest.step == 4
        reports, final = trained(checkpoints)
    assert reports == unbroken[0]
    assert torch.equal(final, unbroken[1])


@pytest.mark.parametrize(("rounds", "due"), [(2, [2, 4, 5]), (3, [3, 5])])
def test_checkpoints_are_due_at_the_interval_and_at_the_end(rounds, due):
    with opened(f"checkpoints.rounds={rounds}") as checkpoints:
        assert [number for number in range(1, 6) if checkpoints.is_due(number, 5)] == due


@pytest.mark.parametrize(("keep", "kept"), [(2, [3, 4]), (3, [2, 3, 4])])
def test_only_the_newest_are_kept(keep, kept):
    assert names(save(1, 2, 3, 4, overrides=[f"checkpoints.keep={keep}"])) == kept
    assert continued() == 4


@pytest.mark.parametrize("name", ["actor.safetensors", "manifest.json", "outputs.tar"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda p: p.write_bytes(p.read_bytes()[:-9])])
def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_is_replaced(capsys, name, harm):
    harm(save(1, 2) / "step-0000002" / name)
    assert continued() == 1
    assert f"step-0000002 is damaged ({name})" in capsys.readouterr().err
    save(2)
    assert continued() == 2


def test_a_full_disk_names_the_last_good_checkpoint_and_leaves_it_whole():
    folder, limits = save(1, 2), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        with pytest.raises(DiagtreeError, match=r"cannot save the checkpoint.*from .*0000002$"):
            save(3, size=2**20)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (names(folder), continued()) == ([1, 2], 2)


def test_a_large_output_is_archived_twice_and_then_linked_until_it_changes():
    model = Path("outputs/train/model/model.safetensors")
    model.parent.mkdir(parents=True)
    archives = []
    with opened("checkpoints.keep=9") as checkpoints:
        for step in range(1, 6):
            if step in (1, 5):
                model.write_bytes(bytes([step]) * 2**24)
            checkpoints.save(step, 9, b"{}", partial(write_state, torch.ones(1)))
            archives.append((checkpoints.newest.folder / "large.tar").stat().st_ino)
            assert not checkpoints.newest.damaged_files()
            checkpoints.newest.restore_outputs(Path("restored"))
            assert Path("restored/model/model.safetensors").read_bytes() == model.read_bytes()
    assert [archives.index(one) for one in archives] == [0, 1, 0, 1, 4]


def test_a_checkpoint_is_written_during_the_next_search_and_before_the_next_update(
    sft_folder, cases
):
    config = make_config(*SMALL_RUN, "algorithm=grpo", "actions=ask", "train.rounds=2")
    searched, versions, folder = Event(), [], Path("outputs/train")
    with (
        checkpoints_for("train", config) as checkpoints,
        started(config, sft_folder, cases, cases[:2], folder, None, checkpoints) as run,
    ):
        checkpoints.every = 1
        save, credit = run.trainer.save, run.give_credit

        def late_save(folder):
            assert searched.wait(60)
            time.sleep(0.5)  # for an update that did not wait
            versions.append(run.trainer.weights().version)
            save(folder)

        run.trainer.save = late_save
        run.give_credit = lambda trees: (credit(trees), run.done and searched.set())
        steps = [row["actor_steps"] for row in run.train().history().values()]
    assert versions == [steps[0], sum(steps)]


def test_a_later_format_is_refused_and_not_taken_for_damage():
    manifest = save(1) / "step-0000001/manifest.json"
    manifest.write_text(json.dumps({"version": 3}))
    with pytest.raises(InputError, match="its format is version 3"):
        continued()


def test_other_data_or_a_learning_setting_starts_afresh_says_why_and_keeps_the_old(capsys):
    folder = save(1, 2)
    assert continued("train.actor_learning_rate=0.5") == 0
    assert "because train.actor_learning_rate was 0.0003 and is 0.5" in capsys.readouterr().err
    CASES.write_text("another row\n")
    assert continued() == 0
    assert f"afresh, because {CASES} has changed" in capsys.readouterr().err
    assert save(1, 2, 3, 4) != folder
    CASES.write_text("a row\n")
    assert continued() == 2


def test_the_way_of_working_may_change_but_finished_rl_is_done_again_on_another_engine():
    elsewhere = ["engine=vllm", "threads=2", "cluster=ray", "trainer.zero_stage=3"]
    save(8)
    assert continued(*elsewhere) == 8
    save(9)
    assert (continued(), continued(*elsewhere), continued("train.saved_trees=1")) == (9, 0, 0)
    assert continued(*elsewhere, "train.rounds=10") == continued("threads=2") == 9
    with opened(stage="sft") as checkpoints:
        checkpoints.save(7, 7, b"{}", lambda _: None)
    with opened(*elsewhere, "consult.max_failed_share=0.5", stage="sft") as checkpoints:
        assert checkpoints.saved_step == 7


def test_new_code_starts_afresh_unless_the_user_allows_it_and_there_is_work_left(
    capsys, monkeypatch
):
    monkeypatch.setattr("diagtree.utils.fingerprint.PACKAGE", Path("src/diagtree").absolute())
    save(8, 9)
    with Path("src/diagtree/rl/losses.py").open("a") as source:
        source.write("# edited\n")
    assert continued("train.rounds=10") == 0
    assert "rl/losses.py has changed" in capsys.readouterr().err
    assert continued("train.rounds=10", "checkpoints.across_code_changes=true") == 9
    assert continued("checkpoints.across_code_changes=true") == 0


def test_of_the_first_releases_runs_the_latest_with_the_users_own_code_is_continued(monkeypatch):
    monkeypatch.syspath_prepend(".")
    own = ["reward._target_=own_reward.Hurried", "reward.charge=0.1"]
    source = documented("extend.md", "python")

    def as_released(size, edit):
        Path("own_reward.py").write_text(source + edit)
        folder = save(9, overrides=own, size=size)
        path = folder.rename(folder.with_name(f"released{size}")) / "step-0000009/manifest.json"
        manifest = json.loads(path.read_text())
        code = {"own_reward.py": manifest["origin"]["code"]["own_reward.py"], "flows/train.py": ""}
        manifest |= {"version": 1, "run": f"run{size}"}
        manifest["origin"]["code"] = code
        path.write_text(json.dumps(manifest))
        os.utime(path.parent, (size, size))
        return path.parent.parent.rename(f"aside{size}")

    for run in [as_released(1, ""), as_released(2, ""), as_released(3, "# edited")]:
        run.rename(Path("outputs/checkpoints/train") / run)
    Path("own_reward.py").write_text(source + "# edited again")
    assert continued(*own) == 0
    Path("own_reward.py").write_text(source)
    with opened(*own) as checkpoints:
        assert checkpoints.start.manifest.run == "run2"


@pytest.mark.slow
def test_the_first_releases_adapters_and_their_optimiser_are_restored(random_folder, tmp_path):
    script = """
import sys
from pathlib import Path
from safetensors.numpy import save_file
from diagtree.training.update import Updater
from helpers import make_config

trainer = Updater(Path(sys.argv[1]), make_config("trainer.lora_rank=4"))
for name, learner in trainer._learners.items():
    learner.step([None], lambda *_: sum(p.exp().sum() for p in learner._trained.values()), 0.1)
    save_file(learner.state(), f"{name}.safetensors")
"""
    release = extract_release(tmp_path / "release")
    paths = {"PYTHONPATH": f"{release}/src:{release}/tests"}
    command = [sys.executable, "-c", script, random_folder]
    subprocess.run(command, cwd=release, env=os.environ | paths, check=True)
    trainer = PolicyTrainer(random_folder, make_config("trainer.lora_rank=4"))
    trainer.restore(release)
    saved = {name: load_file(release / f"{name}.safetensors") for name in ("actor", "critic")}
    assert any("lora_B" in name and array.any() for name, array in saved["actor"].items())
    torch.testing.assert_close(state_of(trainer), saved, atol=0, rtol=0)


def test_fewer_rounds_use_a_checkpoint_that_is_early_enough_and_prune_no_later_one(capsys):
    save(6, 8)
    assert (continued("train.rounds=7"), continued("train.rounds=5")) == (6, 0)
    assert "train.rounds is below the" in capsys.readouterr().err
    assert names(save(1, 2, 3, overrides=["train.rounds=5"])) == [2, 3, 6, 8]


def test_another_machine_continues_from_the_remote_unless_uploads_are_off(remote):
    save(1, overrides=["checkpoints.upload=false"])
    assert not remote.exists()
    for step in (2, 3, 4):
        folder = save(step)
    there = remote / folder.relative_to("outputs")
    assert names(there) == [3, 4]
    shutil.rmtree("outputs/checkpoints")
    assert (continued("checkpoints.upload=false"), continued()) == (0, 4)
    shutil.rmtree("outputs/checkpoints")
    (there / "step-0000004/actor.safetensors").write_bytes(b"cut")
    assert continued() == 3


def test_an_upload_that_fails_ends_no_training_and_is_made_up_for_by_the_pipeline(remote, capsys):
    remote.write_text("not a folder")
    assert names(save(1, 2)) == [1, 2]
    assert "step-0000002 is not uploaded" in capsys.readouterr().err
    with pytest.raises(OutageError):
        upload_checkpoints(make_config().checkpoints)
    remote.unlink()
    upload_checkpoints(make_config().checkpoints)
    shutil.rmtree("outputs/checkpoints")
    assert continued() == 2


def test_a_remote_that_cannot_be_read_is_not_taken_for_an_empty_one(remote, server, monkeypatch):
    save(1, overrides=["checkpoints.upload=false"])
    config, refusing = Path(".dvc/config.local"), f"s3://bucket\nendpointurl = {server.url}"
    config.write_text(config.read_text().replace(str(remote), refusing))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.setenv(name, "unused")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    assert continued() == 1
    shutil.rmtree("outputs/checkpoints")
    with pytest.raises(OutageError, match=r"the DVC remote cannot be used.*upload=false"):
        continued()


def test_a_users_algorithm_that_cannot_take_back_its_state_is_not_continued_without_it():
    class Mine(Algorithm):
        give_credit = None

    Mine().restore({})
    with pytest.raises(InputError, match=r"Mine has a state\(\), so give it a restore"):
        Mine().restore({"seen": 3})
