"""Endpoints, engines and MLflow failing in the middle of training."""

import json
import os
import time
import zlib
from collections import Counter
from email.utils import formatdate
from pathlib import Path
from tempfile import mkdtemp

import psutil
import pytest
from mlflow import MlflowClient

from diagtree.inference.endpoint import _PassingError
from diagtree.inference.runtime import Runtime
from diagtree.loop import TrainingRun
from diagtree.ops.tracking.outbox import Outbox, Record, outbox, outbox_folder
from diagtree.ops.tracking.runs import tracked_stage
from diagtree.rollout.worker import Inputs
from diagtree.utils.errors import DivergenceError, OutageError
from diagtree.utils.files import replace_text
from helpers import SMALL_RUN, make_config, play
from projects import BIN
from servers import free_ports, mlflow_server

FAULTS = {
    "timeout": lambda: time.sleep(3) or "OUTAGE",
    "429": lambda: (429, "OUTAGE", {"Retry-After": "0"}),
    "500": lambda: (500, "OUTAGE", {}),
    "page": lambda: (200, "<html>OUTAGE</html>", {}),
    "error as success": lambda: (200, '{"error": "OUTAGE"}', {}),
    "empty": lambda: "",
}


def honest(request):
    if request["model"] != "judge":
        return {"patient": "I do not have a fever.", "lab": "Normal."}[request["model"]]
    return '{"pairs": []}' if '"pairs"' in request["messages"][0]["content"] else "Yes."


@pytest.fixture
def trained(agent_folder, cases, server, tmp_path):
    """The trees of three rounds, with the patient, the lab and the judge all remote."""
    unaided = [case.model_copy(update={"options": {}, "answer": case.truth}) for case in cases]

    def train(reply, retries, *overrides):
        server.reply, patience = reply, {"timeout": 2.0, "retries": retries}
        remote = [
            override
            for role in ("patient", "lab", "judge")
            for override in server.overrides(role, model=role, **patience)
        ]
        settings = [
            "algorithm=atpo_plus",
            f"judge.cache={mkdtemp(dir=tmp_path)}",
            "train.actor_learning_rate=1e-30",
        ]
        config = make_config(*SMALL_RUN, *remote, *settings, "train.cases_per_round=15", *overrides)
        with Runtime(config) as runtime:
            inputs = Inputs(agent_folder, tmp_path, unaided[:30], unaided[30:40])
            run = TrainingRun(runtime, inputs, tmp_path, config)
            played = [play(run, number) for number in (1, 2, 3)]
            run.finish()
        trees = {
            (one.number, tree.case): [
                (n.reply, n.observation, n.reward) for n in tree.nodes(pruned=True)
            ]
            for one in played
            for tree in one.rollout.trees
        }
        return trees, sum(one.metrics["failed"] for one in played)

    return train


def test_with_a_fifth_of_calls_failing_each_tree_is_as_without_or_is_dropped_and_counted(trained):
    met = Counter()

    def flaky(request):
        draw = zlib.crc32(json.dumps(request).encode()) % (5 * len(FAULTS))
        if draw >= len(FAULTS):
            return honest(request)
        met.update([fault := list(FAULTS)[draw], request["model"]])
        return FAULTS[fault]()

    calm = "algorithm.tau=1e9"  # or a dropped tree would change where later ones branch
    expected, _ = trained(honest, 0, calm)
    assert trained(flaky, 9, calm) == (expected, 0)
    assert met.keys() == {*FAULTS, "patient", "lab", "judge"}
    trees, failed = trained(flaky, 1, calm, "consult.max_failed_share=0.9")
    assert 0 < failed == len(expected) - len(trees)
    assert trees == {key: expected[key] for key in trees}
    with pytest.raises(OutageError, match=r"round 1: stopped after 4 of 15 cases failed"):
        trained(flaky, 0)


def test_retry_after_may_be_seconds_or_a_date_and_is_bounded():
    headers = ["7", formatdate(time.time() + 30, usegmt=True), "9999", "soon", ""]
    waits = [_PassingError("", header).wait for header in headers]
    assert waits == [7, pytest.approx(25, abs=5), 60, 0, 0]


def test_a_model_that_has_diverged_stops_the_search_with_a_message(sft_folder, cases, tmp_path):
    config = make_config(*SMALL_RUN, "actions=ask", "algorithm=grpo")
    with Runtime(config) as runtime:
        run = TrainingRun(runtime, Inputs(sft_folder, tmp_path, cases, cases), tmp_path, config)
        run.crew.updater.actor.model.model.norm.weight.data.fill_(3e38)
        run.crew.publish(actor_changed=True)
        with pytest.raises(DivergenceError, match="not finite; try a lower learning rate"):
            run.roll_out(1)


@pytest.mark.vllm
def test_a_dead_vllm_engine_is_started_again_with_the_current_weights(
    sft_folder, cases, tmp_path, server, capsys
):
    doomed = []

    def reply(request):
        while doomed:
            doomed.pop().kill()
        return "No."

    server.reply = reply
    settings = ["engine=vllm", "algorithm=grpo", "train.actor_learning_rate=0.01"]
    config = make_config(*SMALL_RUN, "actions=ask", *settings, *server.overrides("patient"))
    others = set(psutil.Process().children())
    with Runtime(config) as runtime:
        run = TrainingRun(runtime, Inputs(sft_folder, tmp_path, cases, cases), tmp_path, config)
        play(run, 1)
        ours = set(psutil.Process().children()) - others
        doomed += [process for process in ours if "EngineCor" in process.name()]
        metrics = play(run, 2).metrics
    assert capsys.readouterr().err.count("the vLLM engine has died") == 1
    assert (metrics["failed"], metrics["kl"] > 0.01, metrics["logprob_gap"] < 1e-3) == (0, 1, 1)


@pytest.mark.pipeline
def test_what_is_logged_while_mlflow_is_down_arrives_later_once_and_in_its_run(
    in_project, config, monkeypatch, capsys
):
    [port] = free_ports(1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{port}")
    environment = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "DO_NOT_TRACK": "1"}
    environment["MLFLOW_DISABLE_TELEMETRY"] = "true"

    def server():
        return mlflow_server("sqlite:///server.db", "artifacts", environment, port)

    with tracked_stage("train", config.train, config) as tracker:
        tracker.log_metrics({"reward": 1.0}, 1)
        with server() as url:
            monkeypatch.setattr("diagtree.ops.tracking.outbox.RETRY_SECONDS", 0)
            tracker.log_metrics({"reward": 2.0}, 2)
            assert list(outbox_folder().iterdir()) == []
        tracker.log_metrics({"reward": 3.0}, 3)
        Path("notes.txt").write_text("as it was")
        tracker.log_file(Path("notes.txt"))
        Path("notes.txt").unlink()
    said = capsys.readouterr().err
    assert said.count("warning: MLflow: cannot use the server") == 2
    assert "hunter2" not in said
    with server():
        later = Outbox(outbox_folder())  # as the next run's would be
        later.put(Record(run=tracker.run, metrics=[("reward", 9.0, 3)]))
        client = MlflowClient(url)
        [run] = client.search_runs([later.deliver().experiment], "run_name = 'train'")
        history = client.get_metric_history(run.info.run_id, "reward")
        assert sorted((point.step, point.value) for point in history) == [(1, 1), (2, 2), (3, 3)]
        assert run.info.status == "FINISHED"
        kept = client.download_artifacts(run.info.run_id, "notes.txt", ".")
        assert Path(kept).read_text() == "as it was"


def test_a_record_that_is_refused_or_damaged_is_kept_and_holds_up_no_other(
    in_project, config, capsys
):
    with tracked_stage("train", config.train, config) as tracker:
        outbox().put(Record(run=tracker.run, params={"rounds": "another"}))
        replace_text(outbox_folder() / "000000001/record.json", "")
        tracker.log_metrics({"reward": 1.0})
    assert capsys.readouterr().err.count("MLflow cannot take a record") == 2
    assert len(list(Path(".diagtree/outbox").glob("refused-*/record.json"))) == 2
    mlflow = outbox().deliver()
    run = mlflow.client.get_run(mlflow.id_of(Record(run=tracker.run)))
    assert run.data.metrics == {"reward": 1.0}
