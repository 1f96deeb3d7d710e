"""Real runs that are killed, stopped and moved. `DIAGTREE_KILLS=20` is the long version."""

import math
import os
import random
import shutil
import signal
import time
from collections import Counter

import psutil
import pytest
from mlflow import MlflowClient

from projects import TOY_WITH_EXAMS, Project, is_alive, stages_run, wait_until, with_only_loopback

pytestmark = pytest.mark.pipeline

KILLS = int(os.environ.get("DIAGTREE_KILLS", "3"))
ROUNDS = 6 + 3 * KILLS
RUN = ["diagtree", "run", *TOY_WITH_EXAMS, "algorithm=atpo", "algorithm.critic_warmup=1"]
RUN += [f"train.rounds={ROUNDS}", "train.validate_every=4", "checkpoints.steps=8"]
RUN += [f"world_model.epochs={KILLS}", f"sft.epochs={KILLS // 3}"]
TRAINED = ["world_model", "sft", "train"]
KEY = "sk-canary-4711"


def outputs_of(project):
    lock = project.read("dvc.lock")["stages"]
    return {stage: lock[stage]["outs"] for stage in TRAINED}


def runs_of(project):
    client = MlflowClient(project.tracking_uri)
    return client, client.search_runs([client.get_experiment_by_name("diagtree").experiment_id])


def curves_of(project):
    """Of each stage's last run. No run at all may have two values at a step."""
    client, runs = runs_of(project)
    curves = {}
    for run in sorted(runs, key=lambda run: run.info.end_time):
        points = [
            point
            for key in run.data.metrics
            for point in client.get_metric_history(run.info.run_id, key)
        ]
        assert set(Counter((point.key, point.step) for point in points).values()) <= {1}
        values = {(p.key, p.step): "seconds" in p.key or p.value for p in points}
        curves[run.info.run_name] = values
    return {stage: curves[stage] for stage in TRAINED}


def steps_in(folder, stage):
    manifests = folder.glob(f"checkpoints/{stage}/*/step-*/manifest.json")
    return max((int(path.parent.name.removeprefix("step-")) for path in manifests), default=0)


def wait_for_progress(project, stage, process, at_most=math.inf):
    outputs = project.folder / "outputs"
    before, end = steps_in(outputs, stage), time.monotonic() + at_most
    wait_until(lambda: steps_in(outputs, stage) > before or time.monotonic() > end, process)


def freeze_in_mid_checkpoint(project, stage, process):
    wait_for_progress(project, stage, process)
    while True:
        pattern = f"outputs/checkpoints/{stage}/*/partial/*"
        half = wait_until(lambda: next(project.folder.glob(pattern), None), process)  # noqa: B023
        os.killpg(process.pid, signal.SIGSTOP)
        if half.exists():
            return
        os.killpg(process.pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unbroken") / "project")
    project.environment["OPENAI_API_KEY"] = KEY
    project.output = project.call(*with_only_loopback(), *RUN)
    return project


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """Killed in mid-checkpoint in each stage, and at random. `store` is its remote as it was
    during the last of those stages."""
    project = Project(tmp_path_factory.mktemp("broken") / "project")
    project.call("dvc", "remote", "add", "--default", "store", "../store")
    project.call("git", "commit", "-am", "Add a remote")
    project.store, rng = tmp_path_factory.mktemp("replacement") / "store", random.Random(KILLS)
    for place, stage in enumerate(TRAINED):
        for _ in range((KILLS - 3 + place) // 3):
            with project.started(*RUN) as process:
                # Some fall in start-up, and the others soon after a checkpoint.
                wait_for_progress(project, stage, process, rng.uniform(0, 40))
                time.sleep(rng.uniform(0, 0.3))
                assert process.poll() is None
        with project.started(*RUN) as process:
            if stage == "train":
                wait_until(lambda: steps_in(project.folder.parent / "store", "train"), process)
            freeze_in_mid_checkpoint(project, stage, process)
    shutil.copytree(project.folder.parent / "store", project.store)
    return project


def test_a_run_needs_only_loopback_and_keeps_the_key_nowhere(unbroken):
    assert unbroken.read("outputs/evaluate/metrics.json")["trained"]["clinic"]["cases"] == 30
    assert KEY not in unbroken.output
    assert unbroken.holding(KEY) == []


@pytest.mark.parametrize("how", ["SIGTERM", "Ctrl-C", "SIGKILL"])
def test_a_signal_to_the_command_ends_all_it_started_and_leaves_true_states(broken, how):
    trees, outputs = broken.folder / "outputs/train/trees", broken.folder / "outputs"
    with broken.started(*RUN, "checkpoints.rounds=99") as process:
        next_round = trees / f"round-{steps_in(outputs, 'train') + 1:04d}.jsonl"
        next_round.unlink(missing_ok=True)
        wait_until(next_round.exists, process)
        started = psutil.Process(process.pid).children(recursive=True)
        if how == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.send_signal(getattr(signal, how))
        assert process.wait() != 0
        wait_until(lambda: not any(map(is_alive, started)), seconds=10)
    if how != "SIGKILL":
        assert steps_in(outputs, "train") == len(list(trees.iterdir()))
        parent, children = broken.latest_runs()
        assert (parent.info.status, children["train"].info.status) == ("KILLED", "KILLED")
        query = "select state_type from flow_run order by created"
        assert broken.query_prefect(query)[-1] == ("CRASHED",)


def test_a_killed_run_ends_as_an_unbroken_one_and_refuses_a_second_meanwhile(broken, unbroken):
    (broken.folder / ".dvc/tmp/rwlock").write_text("")
    lock = broken.folder / "dvc.lock"
    lock.write_text(lock.read_text().rpartition("md5")[0] + "m")
    with broken.started(*RUN, "checkpoints.rounds=2") as process:
        wait_until(lambda: (broken.folder / ".diagtree/dvc.lock").exists(), process)
        second = broken.call("diagtree", "run", "seed=5", status=1)
        assert process.wait() == 0, broken.log.read_text()
    assert "another run is in progress" in second
    assert broken.read("params.yaml")["seed"] == 0
    assert outputs_of(broken) == outputs_of(unbroken)
    metrics = "outputs/evaluate/metrics.json"
    assert broken.read(metrics) == unbroken.read(metrics)
    assert curves_of(broken) == curves_of(unbroken)
    said = broken.log.read_text()
    assert all(f"{stage}: continuing after" in said for stage in TRAINED)
    assert "Traceback" not in said
    assert "afresh" not in said
    runs = runs_of(broken)[1]
    assert {run.info.status for run in runs} == {"FINISHED", "KILLED"}
    assert sum(run.info.run_name == "train" and bool(run.data.metrics) for run in runs) == 1
    states = broken.query_prefect("select distinct state_type from flow_run order by 1")
    assert states == [("COMPLETED",), ("CRASHED",)]


def test_another_clone_continues_from_the_remote_and_dvc_repro_extends_it(broken, unbroken):
    clone = Project(broken.store.with_name("project"), [broken.folder])
    uploaded = steps_in(broken.store, "train")
    output = clone.call(*RUN, f"train.rounds={ROUNDS - 2}", "--until", "train")
    assert f"train: continuing after round {uploaded}, " in output
    assert output.count(" on the remote") == 3

    params = clone.folder / "params.yaml"
    params.write_text(params.read_text().replace(f"rounds: {ROUNDS - 2}\n", f"rounds: {ROUNDS}\n"))
    output = clone.call("dvc", "repro", "train")
    assert stages_run(output) == ["train"]
    assert f"train: continuing after round {ROUNDS - 2}, " in output
    assert outputs_of(clone) == outputs_of(unbroken)
    assert curves_of(clone) == curves_of(unbroken)
    assert clone.latest_runs()[1]["train"].data.params["train.rounds"] == str(ROUNDS)
