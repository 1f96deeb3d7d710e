"""The commands of docs/study.md, in a new project, and what they leave in MLflow and Prefect."""

import re
import shlex

import httpx
import pytest
from mlflow import MlflowClient

from diagtree.utils.files import sha256
from helpers import ROOT, documented
from projects import Project, stages_run, wait_until
from reports import text_of

pytestmark = pytest.mark.pipeline


@pytest.fixture(scope="module")
def study(tmp_path_factory, users_prefect):
    project = Project(tmp_path_factory.mktemp("study") / "study", installed=ROOT / "src")
    project.environment["PREFECT_API_URL"] = users_prefect
    project.call("git", "config", "user.name", "Test")
    project.call("git", "config", "user.email", "test@example.org")
    (project.folder / "conf/config.yaml").write_text(documented("study.md", "yaml"))
    blocks = re.findall("```sh\n(.*?)```", (ROOT / "docs/study.md").read_text(), re.DOTALL)
    project.said = {line: project.call(*shlex.split(line)) for line in "".join(blocks).splitlines()}
    return project


def passes(project):
    """Newest first."""
    runs = MlflowClient(project.tracking_uri).search_runs(["1"])
    return [run for run in runs if "mlflow.parentRunId" not in run.data.tags]


def test_rl_starts_from_the_earlier_model_and_the_card_names_it(study):
    [parent] = study.folder.glob("models/sft-*/model.safetensors")
    assert sha256(parent) == sha256(study.folder / "outputs/sft/model/model.safetensors")
    card = (study.folder / "outputs/train/model/README.md").read_text()
    assert (
        f"parent is `{parent.parent.name}`, whose weights have the checksum `{sha256(parent)}`"
        in card
    )
    assert "With no supervised fine-tuning" in card
    assert (study.folder / "outputs/train/model/model.safetensors").stat().st_mode & 0o044
    assert "\ndiagtree==" in (study.folder / "fingerprints/requirements.txt").read_text()


def test_the_experiments_reach_mlflow_and_one_report_compares_them(study):
    named = {run.info.run_name: run.data for run in passes(study)}
    dear = named["quick-seed0-dear reward.turn=0.2"]
    assert (dear.params["reward.turn"], dear.tags["mlflow.source.git.dirty"]) == ("0.2", "False")
    assert "trained.clinic_sheet.accuracy" in dear.metrics
    assert any(name.startswith("quick-seed0-cheap") for name in named)
    page = text_of(study.folder / "outputs/comparison.html")
    assert "reward.turn 0.02 0.2" in page
    assert re.search(r"diagtree run --until train profile=quick [\w=./ -]* reward.turn=0.02 ", page)
    assert re.search(r"dear / trained clinic_sheet [+\N{MINUS SIGN}]\d", page)
    [table] = (said for line, said in study.said.items() if line.startswith("dvc exp show"))
    assert re.search(r"\[dear\] +\| [\d.]+ +\| 0\.2 ", table)


def test_an_applied_experiment_stays_in_force(study):
    assert "Every stage is up to date" in study.said["diagtree run"]
    assert study.read("params.yaml")["reward"]["turn"] == 0.2


def test_a_pass_that_only_reports_has_both_models_figures_and_leads_to_the_curves(study):
    assert stages_run(study.call("diagtree", "run", "report.cases=3")) == ["fingerprint", "report"]
    newest, metrics = passes(study)[0].data, study.read("outputs/evaluate/metrics.json")
    for model in ("sft", "trained"):
        logged = newest.metrics[f"{model}.clinic_sheet.accuracy_ci_high"]
        assert logged == metrics[model]["clinic_sheet"]["accuracy_ci"][1]
    weights = sha256(study.folder / "outputs/train/model/model.safetensors")
    assert newest.tags["model.trained.sha256"] == weights
    assert weights in text_of(study.folder / "outputs/report/index.html")
    curves = re.search(r"curves\]\(#/experiments/1/runs/(\w+)/", newest.tags["mlflow.note.content"])
    run = MlflowClient(study.tracking_uri).get_run(curves[1])
    assert (run.info.run_name, run.data.params["reward.turn"]) == ("train", "0.2")


def test_an_edit_to_the_settings_makes_the_results_stale(study):
    own = study.folder / "conf/config.yaml"
    own.write_text((before := own.read_text()).replace("rounds: 5", "rounds: 6"))
    said = study.call("diagtree", "report")
    own.write_text(before)
    assert "these results are stale: conf now gives another train.rounds." in said


def test_a_stages_progress_and_a_sick_runs_warning_reach_prefect(study, users_prefect):
    said = study.call("diagtree", "run", "--until", "train", "consult.reply_tokens=2")
    [warning] = re.findall(r"warning: .* ran out of tokens; raise consult\.reply_tokens.*", said)

    def logged():
        newest = {"sort": "TIMESTAMP_DESC"}
        lines = httpx.post(f"{users_prefect}/logs/filter", json=newest).json()
        return {one["message"]: one for one in lines}

    wait_until(lambda: any(re.match(r"train: 100% 5/5", line) for line in logged()), seconds=30)
    assert logged()[warning]["level"] == 30
    flow = httpx.get(f"{users_prefect}/flow_runs/{logged()[warning]['flow_run_id']}").json()
    assert flow["name"] == f"train of {passes(study)[0].info.run_name.split()[0]}"
    assert "profile:quick" in flow["tags"]

    assert "stale" in study.call("diagtree", "report")
    page = text_of(study.folder / "outputs/report/index.html")
    assert "these results are stale" in page
    assert warning.removeprefix("warning: ") in page
    assert passes(study)[0].data.tags.keys() & {"stale", "data.train.sha256"} == {"stale"}
