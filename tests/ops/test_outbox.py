"""What is logged while MLflow is down, or refuses it."""

import os
from pathlib import Path

import pytest
from mlflow import MlflowClient

from diagtree.ops.tracking.outbox import Outbox, Record, outbox, outbox_folder
from diagtree.ops.tracking.runs import tracked_stage
from diagtree.utils.files import replace_text
from projects import BIN
from servers import free_ports, mlflow_server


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
