"""Other profiles and a user's own files, good and bad, each in a new project at toy sizes."""

import json
import re
import shutil
import subprocess

import pytest

from helpers import DIAGBENCH, RECORD, read_lines, symptom_records, write_lines
from projects import STAGES, TOY_WITH_EXAMS, Project, stages_run, wait_until

pytestmark = pytest.mark.pipeline

SMALL_PAPER = [
    "engine=embedded",
    "threads=1",
    "consult.context_tokens=1024",
    "consult.reply_tokens=24",
    "train.cases_per_round=2",
]


@pytest.fixture
def project(tmp_path, users_prefect):
    project = Project(tmp_path / "project")
    project.environment["PREFECT_API_URL"] = users_prefect
    return project


def test_a_bad_setting_or_a_missing_file_is_refused_before_any_work(project):
    for override, cause in [
        ("train.round=5", "train.round: unknown key"),
        ("data.test=absent.jsonl", "data.test: there is no file absent.jsonl"),
    ]:
        [message] = project.call("diagtree", "run", override, status=1).splitlines()
        assert cause in message
    assert project.call("git", "status", "--short") == ""
    assert not (project.folder / "outputs").exists()


def test_a_run_that_cannot_fit_in_memory_is_refused_before_any_stage(project):
    output = project.call("diagtree", "run", "memory_gb=1", status=1)
    assert "RL needs about" in output
    assert stages_run(output) == []


def test_bad_cases_stop_the_pipeline_before_training_as_their_file_is_edited(project):
    unanswered = {key: value for key, value in RECORD.items() if key != "answer"}
    for records, cause in [
        ([], "the set 'mine' has no cases"),
        ([RECORD | {"id": "c0"}, unanswered], ":2 (case c1): answer is missing"),
    ]:
        write_lines(project.folder / "mine.jsonl", records)
        output = project.call("diagtree", "run", *TOY_WITH_EXAMS, "data.test=mine.jsonl", status=1)
        assert stages_run(output) == ["prepare", "validate"]
        assert re.search(rf"mine\.jsonl(: )?{re.escape(cause)}", output)
    parent, children = project.latest_runs()
    assert (parent.info.status, children["validate"].info.status) == ("FAILED", "FAILED")
    assert not (project.folder / "outputs/sft/model").exists()


@pytest.mark.long
def test_atpos_profile_on_own_cases_with_a_local_model_and_a_key_that_is_kept_nowhere(
    project, cases, sft_folder, server
):
    def reply(request):
        if request["model"] == "patient":
            return "Yes."
        return "Final Answer: A" if request["messages"][2:] else "Question 1: Do you have a fever?"

    write_lines(project.folder / "train.jsonl", [case.record() for case in cases[:20]])
    write_lines(project.folder / "test.jsonl", [case.record() for case in cases[19:24]])
    shutil.copytree(sft_folder, project.folder / "start")
    key = project.environment["OPENAI_API_KEY"] = "sk-canary-4711"
    server.reply = reply
    output = project.call(
        *[
            "diagtree",
            "run",
            "profile=atpo_paper",
            "data.train=train.jsonl",
            "data.test=test.jsonl",
        ],
        *["validation.allow_overlap=true", "model=local", "model.path=start", *SMALL_PAPER],
        *["train.rounds=4", "train.leaf_budget=8", "sft.dialogues=16"],
        *server.overrides("patient", model="patient"),
        *server.overrides("teacher"),
    )
    assert (project.folder / "outputs/world_model/model/absent.txt").is_file()
    assert "1 cases are in two splits" in output
    [line, *_] = read_lines(project.folder / "outputs/evaluate/transcripts.jsonl")
    assert (line["set"], line["messages"][3]["content"]) == ("test", "Yes.")
    assert set(server.keys) == {f"Bearer {key}"}
    assert key not in output
    assert project.holding(key) == []


@pytest.mark.long
def test_diaggyms_profile_on_records_in_diagbenchs_format_stopping_after_a_stage(project, server):
    def reply(request):
        asked = request["messages"][0]["content"]
        return next(v for word, v in verdicts.items() if word in asked)

    verdicts = {'"pairs"': '{"pairs": []}', '"score"': '{"score": 4}', "": "Yes."}
    server.reply = reply
    records = [DIAGBENCH | {"note_id": n, "case_summary": f"Cough, day {n}."} for n in range(14)]
    (project.folder / "data").mkdir()
    (project.folder / "data/records.json").write_text(json.dumps(records[:12]))
    (project.folder / "data/diagbench.json").write_text(json.dumps(records[12:]))
    output = project.call(
        *["diagtree", "run", "--until", "world_model", "profile=diaggym_paper", "model=tiny"],
        *["data.train=data/records.json", *SMALL_PAPER, "train.rounds=1", "algorithm.group=3"],
        *["lab.context_tokens=512", "lab.max_tokens=16", "lab.cache_gb=0.1"],
        *["fidelity.embedder=null", "sft.dialogues=100", "sft.learning_rate=0.01", "sft.epochs=12"],
        *server.overrides("judge", cache="verdicts"),
    )
    assert stages_run(output) == STAGES[:3]
    assert project.read("outputs/world_model/metrics.json")["world_model"]["step_similarity"] == 4
    assert stages_run(project.call("diagtree", "run")) == STAGES[3:]
    scores = project.read("outputs/evaluate/metrics.json")["trained"]["diagbench"]
    assert (scores["judge"], scores["lab"]) == ("llm:remote", "world_model")
    assert (scores["cases"], scores["rubric_score"]) == (2, 1)
    assert scores["generated_results"] > 0


def test_the_symptoms_profile_ends_level_with_its_naive_bayes_line(project):
    records = symptom_records(500)
    (project.folder / "train.json").write_text(json.dumps(records[:400]))
    (project.folder / "test.json").write_text(json.dumps(records[400:]))
    project.call(
        *["diagtree", "run", "profile=symptoms", "teacher=uninformed", "max_turns=2"],
        *["data.train=train.json", "data.test=test.json", "sft.dialogues=2400", "sft.batch_size=8"],
        *["train.rounds=12", "train.cases_per_round=64", "train.paths_per_step=16"],
    )
    metrics = project.read("outputs/evaluate/metrics.json")
    assert metrics["trained"]["test"]["accuracy"] == metrics["naive_bayes"]["test"]["accuracy"] == 1
    assert "Naive Bayes" in (project.folder / "outputs/report/index.html").read_text()


@pytest.mark.long
def test_a_comparison_on_the_mz10_profile_in_another_language_is_stopped_and_continued(project):
    records = symptom_records(240)
    (project.folder / "train.json").write_text(json.dumps(records[:200]))
    (project.folder / "test.json").write_text(json.dumps(records[200:]))
    command = ["diagtree", "compare", "grpo", "atpo_plus", "--seeds=2", "--tokens=6000"]
    command += ["profile=mz10", "data.train=train.json", "data.test=test.json", "max_turns=3"]
    command += ["sft.dialogues=2400", "sft.batch_size=8", "train.cases_per_round=8"]
    kept = project.folder / "outputs/compare"
    where = {"cwd": project.folder, "env": project.environment}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **where) as stopped:
        wait_until(lambda: any(kept.glob("runs/atpo_plus-seed0-*/trees/*")), stopped)
        stopped.terminate()
        said = stopped.communicate()[1]
    assert "cases are in two splits" in said
    assert "Traceback" not in said
    parent, children = project.latest_runs()
    states = [run.info.status for run in (parent, *children.values())]
    assert states == ["KILLED", "FINISHED", "KILLED"]

    output = project.call(*command, "--jobs=2")
    assert stages_run(output) == []
    assert "3 of 4 runs are still to do" in output
    results = project.read("outputs/compare/results.json")
    parent, children = project.latest_runs()
    assert sorted(children) == ["atpo_plus-seed0", "atpo_plus-seed1", "grpo-seed1"]
    assert {run.info.status for run in (parent, *children.values())} == {"FINISHED"}
    [own] = kept.glob("sft/seed1-*/model.safetensors")
    assert own.read_bytes() != (project.folder / "outputs/sft/model/model.safetensors").read_bytes()
    assert list(results) == ["grpo", "atpo_plus"]
    for name, scores in results.items():
        assert scores["accuracy_ci"][0] <= scores["accuracy"] == scores["curve"][-1][1] > 0.8
        assert scores["curve"][0] == results["grpo"]["curve"][0]
        assert 6000 <= scores["curve"][-1][0] < 7500
        assert parent.data.metrics[f"{name}.accuracy"] == scores["accuracy"]
    assert "without repeats" in (kept / "table.md").read_text()
    assert (kept / "curves.png").read_bytes().startswith(b"\x89PNG")

    with project.started(*command, "--jobs=2", "--tokens=9000000") as stopped:
        wait_until(lambda: len(list(kept.glob("runs/*/trees"))) == 6, stopped)
        stopped.terminate()
        assert stopped.wait(300) == 130
    assert "Traceback" not in project.log.read_text()
    parent, children = project.latest_runs()
    assert [run.info.status for run in (parent, *children.values())] == ["KILLED"] * 3
