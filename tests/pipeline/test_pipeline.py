"""The whole pipeline in scratch projects, on real DVC, Prefect and MLflow, at toy sizes."""

import json
import re
from pathlib import Path

import httpx
import psutil
import pytest
import yaml
from mlflow import MlflowClient

from diagtree.utils.files import sha256
from helpers import read_lines
from projects import (
    STAGES,
    TOY_WITH_EXAMS,
    Project,
    install_wheel,
    is_alive,
    stages_run,
    wait_until,
)

pytestmark = pytest.mark.pipeline

LONG_PROMPT = "Ask " + "x" * 10_000
TOY = [*TOY_WITH_EXAMS, f"consult.instructions.both={LONG_PROMPT}"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A project after one run with nothing set up, and what that run left."""
    project = Project(tmp_path_factory.mktemp("first"))
    project.output = project.call("diagtree", "run", *TOY)
    project.runs, project.lock = project.latest_runs(), project.read("dvc.lock")["stages"]
    project.metrics = project.read("outputs/evaluate/metrics.json")
    return project


def test_a_run_starts_one_server_goes_through_every_stage_and_prints_the_results(first):
    assert stages_run(first.output) == STAGES
    assert first.output.count("Starting a local Prefect server") == 1
    printed = r"train: 100%.*World model: 35 held-out.*clinic: 30 cases.*exam F1.*trained - sft"
    assert re.search(printed, first.output, re.DOTALL)
    assert first.read("outputs/world_model/metrics.json")["training"]["records"] == 150
    assert first.read("outputs/train/metrics.json")["lab"] == "record, then world_model"
    assert first.metrics["trained"]["clinic"]["lab"] == "record"
    assert list(first.metrics)[:4] == ["sft", "trained", "at_once", "all_facts"]
    outputs = first.folder / "outputs"
    assert len(list(outputs.glob("train/trees/round-000?.jsonl"))) == 5
    assert (outputs / "validate/data_docs/index.html").is_file()
    chosen = first.read("outputs/train/metrics.json")["chosen_round"]
    assert chosen == (0 if "RL brought nothing" in first.output else 5)
    assert first.call("git", "status", "--short").split() == (
        ["M", "conf/chosen.yaml", "M", "params.yaml", "??", "dvc.lock"]
    )


def test_prefect_has_a_flow_for_each_stage_and_hashed_no_argument(first):
    flows = first.query_prefect(
        "select flow.name, state_type from flow_run join flow on flow.id = flow_id "
        "order by start_time"
    )
    tasks = dict(first.query_prefect("select name, cache_key from task_run"))
    warnings = first.query_prefect(
        "select message from log where level >= 30 and message not like 'warning: %'"
    )
    assert flows[: len(STAGES)] == [(stage, "COMPLETED") for stage in STAGES]
    assert {"collect-5", "update-5", "evaluate-trained"} <= tasks.keys()
    assert set(tasks.values()) == {None}
    assert warnings == []


def test_mlflow_has_a_parent_with_a_child_for_each_stage(first):
    parent, children = first.runs
    commit = first.call("git", "rev-parse", "HEAD").strip()
    assert list(children) == STAGES
    for run in (parent, *children.values()):
        assert run.info.status == "FINISHED"
        assert run.data.tags["mlflow.source.git.dirty"] == "False"
        assert run.data.tags["mlflow.source.git.commit"] == commit
        assert run.data.tags["data.train.sha256"] == sha256(
            first.folder / "outputs/prepare/train.jsonl"
        )
    accuracy = first.metrics["trained"]["clinic"]["accuracy"]
    assert parent.data.metrics["trained.clinic.accuracy"] == accuracy

    client = MlflowClient(first.tracking_uri)
    names = ["reward", "accuracy", "turns", "entropy", "kl", "critic_loss", "pruned_share"]
    names += ["tokens_generated", "cache_hit_rate", "logprob_gap"]
    for name in [*names, "seconds.rollout", "seconds.update", "seconds.publish"]:
        history = client.get_metric_history(children["train"].info.run_id, name)
        assert sorted(point.step for point in history) == [1, 2, 3, 4, 5]


def test_the_report_and_some_dialogues_reach_mlflow_and_the_command_writes_the_same_page(first):
    client, parent, page = (
        MlflowClient(first.tracking_uri),
        first.runs[0],
        "outputs/report/index.html",
    )
    assert page in first.output
    assert "index.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]
    accuracy = first.metrics["trained"]["clinic"]["accuracy"]
    assert f"trained on `clinic`: **{accuracy:.1%}**" in parent.data.tags["mlflow.note.content"]
    traces = client.search_traces(locations=["1"], run_id=parent.info.run_id)
    assert sorted(trace.info.tags["model"] for trace in traces) == ["sft"] * 2 + ["trained"] * 2

    before = sha256(first.folder / page)
    (first.folder / page).unlink()
    assert first.call("diagtree", "report") == f"{page}\n"
    assert sha256(first.folder / page) == before
    assert "index.html" in [
        f.path for f in client.list_artifacts(first.latest_runs()[0].info.run_id)
    ]


def test_the_model_cards_code_gives_the_reply_of_evaluation_in_plain_transformers(first):
    model = first.folder / "outputs/train/model"
    card = (model / "README.md").read_text()
    chosen = first.read("outputs/train/metrics.json")["chosen_valid_accuracy"]
    assert f"| accuracy | {chosen:.1%} |" in card
    assert sha256(first.folder / "outputs/prepare/train.jsonl") in card
    assert LONG_PROMPT in card
    lines = read_lines(first.folder / "outputs/evaluate/transcripts.jsonl")
    system, opening, reply, *_ = next(one for one in lines if one["model"] == "trained")["messages"]
    names = {"FOLDER": str(model), "INSTRUCTIONS": system["content"], "OPENING": opening["content"]}
    exec(re.search("```python\n(.*?)```", card, re.DOTALL)[1], names)
    assert names["reply"] == reply


def test_ui_serves_the_projects_runs_on_loopback_and_stops_all_that_it_started(first):
    ports = ["--mlflow-port=0", "--prefect-port=0"]
    with first.started("diagtree", "ui", "--no-browser", *ports) as ui:
        wait_until(lambda: "Ctrl-C stops" in first.log.read_text(), ui)
        mlflow, prefect = re.findall(r"http://127\.0\.0\.1:\d+", first.log.read_text())
        assert MlflowClient(mlflow).get_run(first.runs[0].info.run_id).info.status == "FINISHED"
        assert httpx.post(f"{prefect}/api/flow_runs/count").json() >= len(STAGES)
        assert "<html" in httpx.get(prefect, follow_redirects=True).text
        taken = f"--prefect-port={prefect.rpartition(':')[2]}"
        assert "choose another with --prefect-port" in first.call("diagtree", "ui", taken, status=1)
        started = psutil.Process(ui.pid).children(recursive=True)
        sockets = [one for process in started for one in process.net_connections()]
        assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}
        ui.terminate()
        assert ui.wait(60) == 0
    wait_until(lambda: not any(map(is_alive, started)), seconds=10)


def test_a_long_prompt_is_logged_whole_as_an_artifact(first, tmp_path):
    client = MlflowClient(first.tracking_uri)
    saved = client.download_artifacts(first.runs[0].info.run_id, "params.yaml", str(tmp_path))
    assert yaml.safe_load(Path(saved).read_text())["consult"]["instructions"]["both"] == LONG_PROMPT


def test_a_second_run_does_nothing_and_dvc_shows_metrics_and_plots(first):
    assert "Data and pipelines are up to date" in first.call("dvc", "repro")
    assert "Every stage is up to date" in first.call("diagtree", "run")
    assert "outputs/evaluate/metrics.json" in first.call("dvc", "metrics", "show", "--json")
    assert len(json.loads(first.call("dvc", "plots", "show", "--json"))["data"]) == 5


@pytest.mark.parametrize(("route", "count"), [("run", 11), ("repro", 12), ("exp run", 13)])
def test_an_evaluation_setting_reruns_only_evaluate_by_every_route(first, route, count):
    if route == "run":
        output = first.call(
            *["diagtree", "run", "--until", "evaluate"],
            *[f"evaluate.max_cases={count}", "evaluate.references=false"],
        )
        assert list(first.read("outputs/evaluate/metrics.json")) == ["sft", "trained"]
    elif route == "repro":
        params = first.read("params.yaml")
        params["evaluate"]["max_cases"] = count
        (first.folder / "params.yaml").write_text(yaml.safe_dump(params))
        output = first.call("dvc", "repro", "evaluate")
    else:
        output = first.call("dvc", "exp", "run", "evaluate", "-S", f"evaluate.max_cases={count}")
    assert stages_run(output) == ["evaluate"]
    locked = first.read("dvc.lock")["stages"]["evaluate"]["params"]["params.yaml"]
    [logged] = first.latest_runs()[1].values()
    assert locked["evaluate"]["max_cases"] == count
    assert logged.data.params["evaluate.max_cases"] == str(count)
    assert first.read("outputs/evaluate/metrics.json")["sft"]["clinic"]["cases"] == count


def test_a_stage_runs_the_projects_own_source_where_that_differs_from_the_commands(first):
    flow = first.folder / "flows/report.py"
    before = flow.read_text()
    flow.write_text(f"{before}print('as edited')\n")
    output = first.call("diagtree", "run")
    flow.write_text(before)
    assert "as edited" in output


def test_a_project_from_the_wheel_on_the_users_servers_gives_the_same_outputs(
    first, tmp_path, users_prefect
):
    project = Project(tmp_path / "study", installed=(site := install_wheel(tmp_path)))
    project.environment["PREFECT_API_URL"] = users_prefect
    store = ["--backend-store-uri", "sqlite:///.diagtree/shared.db", "--workers", "1"]
    store += ["--artifacts-destination", ".diagtree/artifacts"]
    (project.folder / ".diagtree").mkdir()
    project.environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    with project.serving("mlflow", "server", *store, health="health") as url:
        project.environment["MLFLOW_TRACKING_URI"] = project.tracking_uri = url
        output = project.call("diagtree", "run", *TOY)
        assert list(project.latest_runs()[1]) == STAGES
        assert len(MlflowClient(url).search_traces(locations=["1"])[0].data.spans) > 1
    assert "Starting a local Prefect server" not in output
    assert httpx.post(f"{users_prefect}/flow_runs/count").json() >= 5
    assert not (project.folder / ".diagtree/mlflow.db").exists()
    assert project.read("outputs/evaluate/metrics.json") == first.metrics
    for stage in STAGES:
        assert project.read("dvc.lock")["stages"][stage]["outs"] == first.lock[stage]["outs"]

    with (site / "diagtree/report/assets/page.css").open("a") as upgraded:
        upgraded.write("\n")
    output = project.call("diagtree", "run", "--until", "evaluate")
    assert "has changed, which makes stale: evaluate, report\n" in output
    assert stages_run(output) == ["fingerprint", "evaluate"]
    assert set(json.loads(project.call("dvc", "status", "--json"))) == {"fingerprint", "report"}
