"""Projects that the first release made, finished or killed in `train`, under today's code."""

import copy
import re
import shlex
import shutil
import sys

import httpx
import pytest
from mlflow import MlflowClient

from diagtree.utils.files import sha256
from helpers import ROOT, read_lines, write_lines
from projects import STAGES, TOY_WITH_EXAMS, Project, stages_run, wait_until
from release import extract_release

pytestmark = pytest.mark.pipeline
ROUNDS = 12
# The cases are held out from one file, whose name is that of the set in the documented example.
RUN = ["diagtree", "run", *TOY_WITH_EXAMS, "data.train=clinic.jsonl", "algorithm=mine"]
RUN += [f"train.rounds={ROUNDS}", "evaluate.references=false"]


def edit(path, before, after):
    assert path.read_text().count(before) == 1
    path.write_text(path.read_text().replace(before, after))


def upgraded_copy(project, folder):
    """The same project, with today's diagtree installed in the release's place."""
    shutil.copytree(project.folder, folder)
    other = copy.copy(project)
    other.folder, other.environment = folder, project.todays_environment.copy()
    other.tracking_uri = f"sqlite:///{folder}/.diagtree/mlflow.db"
    return other


def checksums(project, *patterns):
    files = [path for pattern in patterns for path in project.folder.glob(f"outputs/{pattern}")]
    assert files
    return {str(path.relative_to(project.folder)): sha256(path) for path in files}


def saved_rounds(project):
    found = project.folder.glob("outputs/checkpoints/train/*/step-*/manifest.json")
    return max((int(path.parent.name.removeprefix("step-")) for path in found), default=0)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def old(release, tmp_path_factory, cases, users_prefect):
    """Finished by the release. `killed` is a copy from when it had been killed."""
    root = tmp_path_factory.mktemp("old")
    project = Project(root / "study", installed=release / "src")
    project.environment["PREFECT_API_URL"] = users_prefect
    project.todays_environment = project.environment | {"PYTHONPATH": str(ROOT / "src")}
    conf = project.folder / "conf"
    edit(conf / "config.yaml", "kl: 0.03", "kl: 0.07")
    edit(conf / "reward/diaggym.yaml", "turn: 0.005", "turn: 0.02")
    (conf / "algorithm/mine.yaml").write_text("defaults: [atpo_plus, _self_]\nvalue: both\n")
    write_lines(project.folder / "clinic.jsonl", [case.record() for case in cases])
    with project.started(*RUN) as process:
        wait_until(lambda: saved_rounds(project) >= 4, process)
    project.killed = upgraded_copy(project, root / "killed")
    project.call("diagtree", "run")
    assert (project.folder / "conf/model/tiny.yaml").is_file()  # so it was the release that ran
    return project


def assert_upgraded_with_its_edits(project):
    params = project.read("params.yaml")
    own = params["loss"]["kl"], params["reward"]["turn"], params["algorithm"]["value"]
    assert (own, params["train"]["rounds"]) == ((0.07, 0.02, "both"), ROUNDS)
    assert project.read("conf/config.yaml") == {"loss": {"kl": 0.07}}
    assert not (project.folder / "conf/model").exists()


@pytest.mark.parametrize("command", ["diagtree run", "dvc repro"])
def test_a_killed_run_continues_from_its_checkpoint(old, tmp_path, command):
    project = upgraded_copy(old.killed, tmp_path / "study")
    kept = "prepare/*.jsonl", "sft/model/*.safetensors", "world_model/model/*.safetensors"
    done, before = saved_rounds(project), checksums(project, *kept)
    output = project.call(*command.split())
    assert 0 < done < ROUNDS
    assert f"train: continuing after round {done}, " in output
    assert "afresh" not in output
    assert checksums(project, *kept) == before
    assert_upgraded_with_its_edits(project)
    ours, theirs = (
        (p.folder / "outputs/train/rounds.csv").read_text().split() for p in (project, old)
    )
    assert (len(ours), ours[: done + 1]) == (ROUNDS + 1, theirs[: done + 1])
    assert (project.folder / "outputs/report/index.html").is_file()


@pytest.fixture(scope="module")
def finished(old, tmp_path_factory):
    return upgraded_copy(old, tmp_path_factory.mktemp("finished") / "study")


def test_before_any_run_it_reports_chats_and_shows_its_history(finished):
    history = finished.latest_runs()[1]
    assert "up to date" in finished.call("dvc", "repro")
    assert finished.call("diagtree", "report", "report.cases=5").endswith("index.html\n")
    assert re.search("Result: +(Right|Wrong)", finished.call("diagtree", "chat", "--watch"))
    ports = ["--mlflow-port=0", "--prefect-port=0"]
    with finished.started("diagtree", "ui", "--no-browser", *ports) as ui:
        wait_until(lambda: "Ctrl-C stops" in finished.log.read_text(), ui)
        mlflow, prefect = re.findall(r"http://127\.0\.0\.1:\d+", finished.log.read_text())
        client, run_id = MlflowClient(mlflow), history["train"].info.run_id
        assert len(client.get_metric_history(run_id, "reward")) == ROUNDS
        assert "README.md" in [file.path for file in client.list_artifacts(run_id)]
        assert httpx.post(f"{prefect}/api/flow_runs/count").json() >= len(STAGES)
        ui.terminate()
        assert ui.wait(60) == 0


def test_a_run_keeps_its_models_splits_and_history_and_then_has_nothing_to_do(finished):
    kept = "prepare/**/*.jsonl", "*/model/*.safetensors", "train/rounds.csv"
    before, first_run = checksums(finished, *kept), finished.latest_runs()
    output = finished.call("diagtree", "run")
    assert stages_run(output) == ["fingerprint", *STAGES]
    assert output.count("An earlier release made it") == 3
    assert checksums(finished, *kept) == before
    assert_upgraded_with_its_edits(finished)
    assert MlflowClient(finished.tracking_uri).get_run(first_run[0].info.run_id).data.params
    assert "Every stage is up to date" in finished.call("diagtree", "run")
    assert stages_run(finished.call("dvc", "repro")) == ["fingerprint"]
    finished.call("git", "config", "user.name", "Test")
    finished.call("git", "config", "user.email", "test@example.org")
    finished.call("git", "add", "--all")
    finished.call("git", "commit", "-m", "Upgrade")
    output = finished.call("dvc", "exp", "run", "-S", "report.cases=7")
    assert stages_run(output) == ["fingerprint", "report"]


def example(release, page, language):
    text = (release / "docs" / page).read_text(encoding="utf-8")
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_releases_python_example_runs_unchanged(finished, release):
    *tree, accuracy = finished.call(
        sys.executable, "-c", example(release, "python.md", "python")
    ).splitlines()
    assert any(line.startswith("   '") for line in tree)
    assert 0 <= float(accuracy) <= 1


def test_the_releases_own_algorithm_reward_and_patient_run_unchanged(finished, release):
    (finished.folder / "my_parts.py").write_text(example(release, "extend.md", "python"))
    finished.environment["PYTHONPATH"] += f":{finished.folder}"
    command = shlex.split(example(release, "extend.md", "sh").replace("\\\n", ""))
    assert "train" in stages_run(finished.call(*command, "--until", "train"))
    trees = read_lines(finished.folder / f"outputs/train/trees/round-{ROUNDS:04d}.jsonl")
    replies = [node for tree in trees for node in tree["nodes"][1:]]
    assert sum(node["parent"] == 0 for node in replies) == 3 * len(trees)
    assert {node["reward"] for node in replies} <= {-0.05, 0.95}
