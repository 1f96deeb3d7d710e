"""DiagBench's protocols and metrics, through `diagtree evaluate`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.utils.errors import InputError, OutageError
from helpers import DIAGBENCH, EXAM_RECORD, diagnose, order, read_lines, serving, write_lines

DIAGTREE = Path(sys.executable).parent / "diagtree"
SERVER_ENVIRONMENT = {
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_HOST_IP": "127.0.0.1",
}
BY_WORDS = ["judge=lexical", "patient=facts"]
RUBRICS = [
    {"criterion": "Orders a CBC.", "points": 3},
    {"criterion": "Avoids an abdominal CT.", "points": 1},
]
POLICY = {
    "a": [order("CBC"), order("Ultrasound of the abdomen"), diagnose("Acute appendicitis")],
    "b": [order("CBC"), order("FBC"), order("Abdominal CT"), order("MRI"), diagnose("Colic")],
    "c": [diagnose("Appendicitis")],
    "d": [order("Abdominal ultrasound"), diagnose("Appendicitis or colic")],
}
SINGLE_TURNS = {
    "a": [order("Hemoglobin"), order("Abdominal CT"), diagnose("Appendicitis")],
    "b": [order("CBC"), order("FBC"), diagnose("Appendicitis")],
    "c": [diagnose("Appendicitis"), order("MRI"), diagnose("Appendicitis")],
    "d": [order("Abdominal ultrasound"), order("Abdominal ultrasound"), order("MRI")],
}


def doctor(request):
    messages = request["messages"]
    policy = SINGLE_TURNS if " now. Do not " in messages[-1]["content"] else POLICY
    return policy[messages[1]["content"][0]][len(messages) // 2 - 1]


@pytest.fixture
def cases_file(tmp_path):
    records = [EXAM_RECORD | {"id": name, "opening": f"{name}: pain."} for name in POLICY]
    for record in records[:2]:
        record["rubrics"] = RUBRICS
    return write_lines(tmp_path / "mine.jsonl", records)


@pytest.fixture
def evaluate(server, cases_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("diagtree.ops.standalone.write_report", lambda *_: None)  # a second each
    server.reply = doctor

    def run(*arguments, model=("remote", "--url", server.url), cases=cases_file):
        command = ["evaluate", "--model", *model, "--cases", cases, "--out", "out"]
        command += [*BY_WORDS, *arguments]
        run.printed = (
            CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).output
        )
        run.transcripts = read_lines(tmp_path / "out/transcripts.jsonl")
        return json.loads((tmp_path / "out/metrics.json").read_text())[str(model[0])][cases.stem]

    return run


def test_every_metric_of_both_protocols(evaluate, tmp_path):
    scores = evaluate()
    # End to end. The key exams are the blood count (20) and the ultrasound (180); CT costs 600.
    #   case  turns  right  precision  recall  cost  rubric points
    #   a     3      yes    1          1       200   4 of 4
    #   b     5      no     1/4        1/2     640   3 of 4; its repeat earns nothing
    #   c     1      yes    0          0       0
    #   d     2      hedge  1          1/2     180
    # F1 is of the means 9/16 and 1/2, which is 9/17.
    # Single turns. a hits twice, once by a part; b once, then repeats what it was shown; c never;
    # d twice, as it was shown only the blood count. All but d then diagnose rightly.
    expected = {
        "cases": 4,
        "failed": 0,
        "accuracy": 2 / 4,
        "turns": 11 / 4,
        "unparsed": 1 / 4,
        "exam_precision": 9 / 16,
        "exam_recall": 1 / 2,
        "exam_f1": 9 / 17,
        "cost": 1020 / 4,
        "unsafe": 1 / 4,
        "rubric_score": (1 + 3 / 4) / 2,
        "hit_ratio": 5 / 8,
        "single_turn_accuracy": 3 / 4,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert (scores["judge"], scores["lab"]) == ("lexical", "record")
    # By the reference's convention, c has no exam and drops out, and d's hedge goes unjudged.
    theirs = scores["reference_convention"]
    names = ["accuracy", "exam_precision", "exam_recall", "exam_f1"]
    assert [theirs[name] for name in names] == pytest.approx([2 / 3, 3 / 4, 2 / 3, 12 / 17])

    for figures in (scores, theirs):
        for name in (name for name, value in figures.items() if isinstance(value, float)):
            low, high = figures[f"{name}_ci"]
            assert low <= figures[name] <= high
            assert low < high
    assert "exam F1 %" in evaluate.printed
    assert (tmp_path / "out/accuracy_cost.png").read_bytes().startswith(b"\x89PNG")
    whole = evaluate.transcripts[0]
    assert [exam["source"] for exam in whole["exams"]] == ["record", "record"]
    assert [line["protocol"] for line in evaluate.transcripts[:4]] == (
        ["end_to_end"] + ["single_turn"] * 3
    )


def test_no_single_turn_prompt_holds_the_references_final_answer(evaluate, server, tmp_path):
    (file := tmp_path / "bench.json").write_text(json.dumps([DIAGBENCH]))
    server.reply = lambda request: diagnose("Flu")
    evaluate(cases=file)
    [last] = [r for r in server.requests if "Leukocytes raised." in str(r)]
    assert "Current diagnosis: Bronchitis" in last["messages"][2]["content"]
    assert "CANARY" not in str(server.requests)
    assert "pneumonia" not in str(server.requests).lower()


def test_single_turn_transcripts_grow_in_step_with_the_exams(evaluate, server, cases_file):
    exams = [{"name": f"Assay {number}", "result": f"Level {number}."} for number in range(30)]
    names = {"key_exams": [exam["name"] for exam in exams], "unsafe_exams": []}
    write_lines(cases_file, [EXAM_RECORD | {"exams": exams, **names}])
    server.reply = lambda request: diagnose("Flu")
    evaluate()
    _, *orders, diagnosis = evaluate.transcripts
    assert max(len(request["messages"]) for request in server.requests) == 2 + 2 * 30
    assert len(diagnosis["messages"]) == 2 + 2 * 30 + 1
    assert (len(orders[-1]["messages"]), orders[-1]["omitted"]) == (5, 2 * 28)
    assert orders[-1]["messages"][2:4] == diagnosis["messages"][2 + 2 * 28 :][:2]


def test_a_part_that_was_shown_is_no_hit(evaluate, server, cases_file):
    steps = [{"exam": name, "result": "Normal."} for name in ("Hemoglobin", "Abdominal CT")]
    write_lines(cases_file, [EXAM_RECORD | {"reference": steps}])
    server.reply = lambda request: order("Hb")
    assert evaluate("max_turns=2")["hit_ratio"] == 1 / 2


def test_a_case_that_the_endpoint_refuses_fails_alone_on_every_run(evaluate, server):
    server.reply = lambda r: (400, "", {}) if r["messages"][1]["content"][0] == "a" else doctor(r)
    assert [evaluate("consult.concurrency=1")["failed"] for _ in range(2)] == [1, 1]


def test_settings_reach_the_evaluation(evaluate, server):
    scores = evaluate("evaluate.single_turn=false", "evaluate.max_turns=2", "exams.budget=100")
    assert (scores["hit_ratio"], scores["turns"], scores["cost"]) == (None, 7 / 4, 40 / 4)
    assert "cost" not in evaluate("actions=ask")
    assert {request["temperature"] for request in server.requests} == {0}


def test_a_reply_cut_short_is_the_models_fault_and_is_counted(evaluate, server):
    cut = {"message": {"content": diagnose("Appendicitis")}, "finish_reason": "length"}
    server.reply = lambda request: (200, json.dumps({"choices": [cut]}), {})
    scores = evaluate()
    assert (scores["accuracy"], scores["failed"], scores["over_long"]) == (0, 0, 4 * 4)


def test_a_lab_fills_the_gaps_at_temperature_0_and_its_leaks_are_reported(evaluate, server):
    server.reply = lambda request: "Appendicitis." if "prompt" in request else doctor(request)
    lab = [*server.overrides("lab"), "lab=completions"]
    scores = evaluate(*lab)
    assert scores["lab"] == "record, then completions:remote"
    assert (scores["generated_results"], scores["generated_leak_rate"]) == (1, 1)
    assert scores["leak_rate"] == 0
    assert [request["temperature"] for request in server.requests if "prompt" in request] == [0]
    assert evaluate(*lab, "evaluate.use_lab=false")["lab"] == "record"


def test_a_judges_failure_is_counted_apart_and_a_rerun_does_only_that_case(evaluate, server):
    def reply(request, on_colic):
        if request["model"] == "remote":
            return doctor(request)
        asked = request["messages"][1]["content"]
        return '{"pairs": []}' if '"known"' in asked else on_colic if "Colic" in asked else "Yes."

    judge = server.overrides("judge", model="grader", retries=1)
    server.reply = lambda request: reply(request, '{"verdict": fa')
    scores = evaluate(*judge)
    assert (scores["cases"], scores["failed"], scores["accuracy"]) == (3, 1, 2 / 3)
    assert (scores["cost"], scores["judge"]) == (pytest.approx(380 / 3), "llm:grader")
    assert "b" not in {line["case"] for line in evaluate.transcripts}

    server.requests.clear()
    server.reply = lambda request: reply(request, "No.")
    mended = evaluate(*judge, "judge.retries=3")
    assert (mended["failed"], mended["accuracy"]) == (0, 2 / 4)
    assert {r["messages"][1]["content"][0] for r in server.requests if r["model"] == "remote"} == {
        "b"
    }

    server.requests.clear()
    assert evaluate(*judge) == mended
    assert [request["model"] for request in server.requests].count("grader") == 1


def test_an_endpoint_that_is_down_gives_no_score(evaluate, server, tmp_path):
    server.reply = lambda request: (503, "", {})
    with pytest.raises(OutageError, match="4 of 4 cases failed"):
        evaluate("evaluate.endpoint.retries=0")
    assert len(server.requests) == 4
    assert not (tmp_path / "out/metrics.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("change", "redone"), [([], "cd"), (["max_turns=9"], "abcd")])
def test_a_killed_evaluation_continues_unless_its_settings_changed(
    evaluate, server, cases_file, change, redone
):
    reached = threading.Event()

    def stall(request):
        if request["messages"][1]["content"].startswith("c"):
            reached.set()
            process.wait(60)
        return doctor(request)

    unbroken = evaluate()
    server.reply = stall
    options = ["--model", "remote", "--url", server.url, "--cases", cases_file, "--out", "out"]
    process = subprocess.Popen([DIAGTREE, "evaluate", *options, *BY_WORDS, "consult.concurrency=1"])
    assert reached.wait(120)
    process.send_signal(signal.SIGKILL)
    process.wait()
    server.reply = doctor
    server.requests.clear()
    assert evaluate(*change) == unbroken
    assert {request["messages"][1]["content"][0] for request in server.requests} == set(redone)


@pytest.mark.parametrize(
    ("model", "overrides", "cause"),
    [
        (["./absent"], [], "there is no model folder ./absent"),
        (["m", "--url", "localhost"], [], "--url: expected an address"),
        (["./absent"], ["lab=world_model"], "needs a project's own"),
        (["./absent"], ["--cases", "mine.jsonl"], "another set is named 'mine'"),
        (["./absent"], ["judge=lexicon"], "choose from lexical, llm"),
    ],
)
def test_a_bad_argument_is_refused(evaluate, model, overrides, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(*overrides, model=model)


def test_a_repeated_id_is_refused(evaluate, cases_file):
    write_lines(cases_file, [EXAM_RECORD] * 2)
    with pytest.raises(InputError, match=r"mine\.jsonl:1 \(case e1\): its id is used more"):
        evaluate()


@pytest.fixture
def clinic_file(cases, tmp_path):
    return write_lines(tmp_path / "clinic.jsonl", [case.record() for case in cases[:12]])


def test_a_local_model_with_a_local_world_model(evaluate, agent_folder, world_folder, clinic_file):
    lab = ["lab=local", f"lab.path={world_folder}", "lab.use_record=false", "threads=1"]
    scores = evaluate(*lab, model=[agent_folder], cases=clinic_file)
    assert (scores["cases"], scores["lab"]) == (12, f"local:{world_folder}")
    assert min(scores["exam_f1"], scores["hit_ratio"], scores["generated_results"]) > 0


def test_a_model_and_a_lab_from_the_hub_by_revision(
    evaluate, agent_folder, world_folder, clinic_file, tmp_path, monkeypatch
):
    for name, folder in [("agent", agent_folder), ("world", world_folder)]:
        shutil.copytree(folder, tmp_path / f"hub/models--clinic--{name}/snapshots" / ("a" * 40))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    lab = ["lab=hub", "lab.name=clinic/world", f"lab.revision={'a' * 40}", "threads=1"]
    lab += ["lab.context_tokens=1024", "evaluate.max_cases=2"]
    scores = evaluate(*lab, model=["clinic/agent", "--revision", "a" * 40], cases=clinic_file)
    assert scores["lab"] == "record, then hub:clinic/world"
    with pytest.raises(InputError, match="clinic/agent at revision main"):
        evaluate(*lab, model=["clinic/agent"], cases=clinic_file)


@pytest.mark.vllm
@pytest.mark.long
def test_a_real_vllm_server_gives_what_the_model_gives_locally(
    evaluate, agent_folder, world_folder, clinic_file
):
    def dialogues(model, *lab):
        settings = ["consult.reply_tokens=32", "max_turns=5", "evaluate.single_turn=false"]
        settings += ["lab.use_record=false", "lab.max_tokens=16", "threads=1"]
        evaluate(*lab, *settings, model=model, cases=clinic_file)
        return [line["messages"] for line in evaluate.transcripts]

    def vllm(folder):
        command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", folder]
        command += ["--dtype", "float32", "--enforce-eager", "--no-enable-chunked-prefill"]
        command += ["--kv-cache-memory-bytes", "100000000", "--distributed-executor-backend", "uni"]
        return serving(command, "health", env=os.environ | SERVER_ENVIRONMENT)

    local = dialogues([agent_folder], "lab=local", f"lab.path={world_folder}")
    with vllm(agent_folder) as agent, vllm(world_folder) as world:
        lab = ["lab=completions", f"lab.url={world}/v1", f"lab.model={world_folder}"]
        served = dialogues([agent_folder, "--url", f"{agent}/v1"], *lab)
    assert "Here is the test result" in str(local)
    # Rounding may part two near-equal tokens.
    assert sum(one == other for one, other in zip(local, served, strict=True)) >= 11
