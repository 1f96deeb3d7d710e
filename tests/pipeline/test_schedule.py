"""Scheduled runs, against real Prefect, MLflow on PostgreSQL, and an S3-compatible store."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from mlflow import MlflowClient

from diagtree.utils.files import sha256
from helpers import ROOT, read_lines
from projects import STAGES, TOY_SIZES, Project, stages_run, wait_until
from servers import mlflow_server, postgresql, program, s3_store

pytestmark = pytest.mark.pipeline

SECRET = "canary4711secret"
SETTINGS = [*TOY_SIZES, "actions=ask", "schedule.git_remote=origin"]
ASK_THE_CHAMPION = """
import json, sys, mlflow
sys.modules["diagtree"] = None
doctor = mlflow.pyfunc.load_model("models:/diagtree@champion")
print(json.dumps(doctor.predict(json.loads(sys.argv[1]))))
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The servers, and a project whose git remote is `origin`."""
    root = tmp_path_factory.mktemp("schedule")
    project = Project(root / "project")
    environment = project.environment
    environment |= {"AWS_ACCESS_KEY_ID": "diagtree", "AWS_SECRET_ACCESS_KEY": SECRET}
    environment |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    environment |= {"OPENAI_API_KEY": SECRET, "PREFECT_HOME": str(root / "prefect")}
    for name in ("s3", "prefect"):
        (root / name).mkdir()
    with ExitStack() as stack:
        database = stack.enter_context(postgresql("unguessable"))
        s3, _ = stack.enter_context(s3_store(root / "s3", environment))
        store = database.replace(":", "+psycopg2:", 1)
        proxy = environment | {"MLFLOW_S3_ENDPOINT_URL": s3}
        mlflow = stack.enter_context(mlflow_server(store, "s3://mlflow", proxy))
        start = "prefect", "server", "start", "--no-ui"
        prefect = stack.enter_context(project.serving(*start, health="api/health")) + "/api"
        environment |= {"MLFLOW_TRACKING_URI": mlflow, "PREFECT_API_URL": prefect}
        project.call("dvc", "remote", "add", "--default", "store", "s3://dvc/project")
        project.call("dvc", "remote", "modify", "store", "endpointurl", s3)
        shutil.copy(ROOT / "prefect.yaml", project.folder)
        project.call("git", "add", "-A")
        project.call("git", "commit", "-m", "Add a remote")
        project.call("git", "clone", "--bare", ".", root / "origin")
        project.call("git", "remote", "add", "origin", root / "origin")
        client = MlflowClient(mlflow, mlflow)
        yield SimpleNamespace(**locals())


def flow_runs(world, flow):
    query = {"flows": {"name": {"any_": [flow]}}, "sort": "START_TIME_ASC"}
    query["flow_runs"] = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
    return httpx.post(f"{world.prefect}/flow_runs/filter", json=query, timeout=60).json()


@pytest.fixture(scope="module")
def fired(world):
    """What `diagtree serve` printed, up to the end of its first run."""
    soon = time.gmtime(time.time() + 105 + 9 * 3600)
    when = "--cron", f"{soon.tm_min} {soon.tm_hour} * * *", "--timezone", "Asia/Tokyo"
    with world.project.started("diagtree", "serve", *when, *SETTINGS) as server:
        [run] = wait_until(lambda: time.sleep(1) or flow_runs(world, "pipeline"), server, 900)
        server.terminate()
        server.wait(60)
    assert (run["state_type"], run["auto_scheduled"]) == ("COMPLETED", True), run["state"]
    return world.project.log.read_text()


def test_a_scheduled_run_shows_each_stage_and_registers_a_champion_with_its_data(world, fired):
    assert stages_run(fired) == STAGES
    assert "Traceback" not in fired
    assert [flow_runs(world, stage)[0]["state_type"] for stage in STAGES] == ["COMPLETED"] * 7
    version = world.client.get_model_version_by_alias("diagtree", "champion")
    cases = world.project.folder / "outputs/prepare/train.jsonl"
    assert version.tags["data.train.sha256"] == sha256(cases)
    pushed = world.project.call("git", "ls-remote", "origin", "results").split()[0]
    assert version.tags["results_commit"] == pushed
    assert world.project.call("git", "log", "--format=%s", "-1") == "Add a remote\n"
    world.project.tracking_uri = world.mlflow
    assert list(world.project.latest_runs()[1]) == [*STAGES, "register"]


def test_a_fresh_clone_pulls_the_results_and_has_nothing_to_rerun(world, fired):
    clone = Project(world.root / "clone", ["--branch=results", world.root / "origin"])
    clone.environment = world.environment
    clone.call("dvc", "pull")
    assert "Data and pipelines are up to date" in clone.call("dvc", "repro")
    metrics = "outputs/evaluate/metrics.json"
    assert clone.read(metrics) == world.project.read(metrics)


def test_the_champion_answers_through_mlflow_as_it_did_in_evaluation(world, fired):
    lines = read_lines(world.project.folder / "outputs/evaluate/transcripts.jsonl")
    dialogues = [line["messages"] for line in lines if line["model"] == "trained"][:3]
    openings = json.dumps([{"messages": messages[:2]} for messages in dialogues])
    command = [sys.executable, "-c", ASK_THE_CHAMPION, openings]
    replies = subprocess.check_output(command, env=world.environment, cwd=world.root)
    assert json.loads(replies) == [messages[2]["content"] for messages in dialogues]


@pytest.mark.long
def test_a_work_pool_reruns_only_what_is_stale_and_a_model_no_better_is_no_champion(world, fired):
    project = world.project
    project.environment["DIAGTREE_REPOSITORY"] = (world.root / "origin").as_uri()
    project.call("prefect", "work-pool", "create", "--type", "process", "diagtree")
    project.call("prefect", "--no-prompt", "deploy", "--all")
    overrides = json.dumps([*SETTINGS, "train.rounds=6"])
    project.call("prefect", "deployment", "run", "pipeline/nightly", "-p", f"overrides={overrides}")
    output = project.call("prefect", "worker", "start", "--pool", "diagtree", "--run-once")
    assert [run["state_type"] for run in flow_runs(world, "pipeline")] == ["COMPLETED"] * 2, output
    assert stages_run(output) == ["train", "evaluate", "report"]
    assert "train: continuing after round 5" in output
    assert (
        "against version 1, it won"
        in world.client.get_model_version("diagtree", "2").tags["contest"]
    )
    assert world.client.get_model_version_by_alias("diagtree", "champion").version == "1"
    project.call("git", "fetch", "origin")
    assert project.call("git", "log", "--format=%s", "origin/results").count("Record the") == 2


def test_no_key_is_in_any_output_log_or_database(world, fired):
    dump = subprocess.check_output([program("pg_dump"), world.database], text=True)
    assert "champion" in dump
    assert SECRET not in dump
    files = [path for path in world.root.rglob("*") if path.is_file()]
    assert world.root / "prefect/prefect.db" in files
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
