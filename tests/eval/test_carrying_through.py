"""`diagtree evaluate` on differentials, treatments and plans, and what its report shows."""

import csv
import json
from pathlib import Path

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from diagtree.cli import app
from helpers import TREATED_RECORD, ScriptedServer, http_error, read_lines, write_lines
from reports import browsing

BY_WORDS = ["judge=lexical", "patient=facts", "evaluate.single_turn=false"]
SCRIPTS = {
    "a": ["Treatment: Doxycycline\nPrognosis: 80%", "Final Answer: A (90%); C (10%)"],
    "b": ["Treatment: Amoxicillin", "Treatment: Doxycycline", "Final Answer: B (90%); A (10%)"],
    "c": ["Treatment: Salbutamol\nPrognosis: 60%", "Final Answer: A (60%); D (30%)"],
    "d": ["Final Answer: B (40%); C (30%); D (20%); A (10%)"],
}
PLAN = "Give oral colchicine, and rest the joint."
REPORT = {"case_summary": "- **Age:** 60\n- Diagnosis: gout", "treatment_plan_results": PLAN}


def doctor(request):
    _, opening, *rest = request["messages"]
    if "Give your final diagnosis now" in request["messages"][-1]["content"]:
        return f"Final Answer: Influenza ({50 - len(rest)}%)"
    return SCRIPTS[opening["content"][0]][len(rest) // 2]


@pytest.fixture
def evaluate(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [TREATED_RECORD | {"id": name, "opening": f"{name}: a cough."} for name in SCRIPTS]
    write_lines(Path("own.jsonl"), records)
    reports = {f"PMC{n}": {"generate_case": REPORT, "raw_case": "CANARY"} for n in (1, 2)}
    reports["PMC2"]["generate_case"] = REPORT | {"case_summary": "- Age: 70"}
    Path("plans.json").write_text(json.dumps(reports))
    server.reply = doctor

    def run(cases, *words):
        command = ["evaluate", "--model=m", f"--cases={cases}", "--out=out", f"--url={server.url}"]
        output = CliRunner().invoke(app, [*command, *words], catch_exceptions=False).output
        return json.loads(Path("out/metrics.json").read_text())["m"][Path(cases).stem], output

    return run


def test_the_metrics_of_four_consultations_worked_by_hand(evaluate, server):
    scores, output = evaluate("own.jsonl", "actions=all", "answer=differential", *BY_WORDS)
    briers = [0.01 + 0.01, 0.81 + 0.81, 0.16 + 0.09, 0.16 + 0.09 + 0.04 + 0.81]
    wanted = {
        "accuracy": 2 / 4,
        "top3_accuracy": 3 / 4,
        "brier": sum(briers) / 4,
        "calibration_error": (2 * (0.9 - 0.5) + (1 - 0.6) + 0.4) / 4,
        "differential_recall": (2 + 1 + 2 + 3) / 12,
        "differential_precision": (1 + 1 / 2 + 1 + 3 / 4) / 4,
        "severe_missed": 1 / 4,
        "severe_rivals_missed": (1 + 1 + 0 + 1) / 8,
        "good_outcome": 1 / 4,
        "contraindicated": 1 / 4,
        "treatments": 1,
        "treatment_cost": (10 + 10 + 5) / 4,
        "prognosis_brier": (0.04 + 0.36) / 2,
    }
    assert {name: scores[name] for name in wanted} == pytest.approx(wanted)
    assert [(one["confidence"], one["accuracy"]) for one in scores["reliability"]] == [
        (0.4, 0),
        (0.6, 1),
        (0.9, 0.5),
    ]
    kept = {one["referred"]: one["accuracy"] for one in scores["referral"]}
    assert [kept[share] for share in (0, 0.1, 0.5, 0.75)] == pytest.approx([0.5, 2 / 3.6, 0.5, 0.5])
    assert len(server.requests) == 8
    assert "calibration error" in output
    assert "good outcome %" in output
    [row] = csv.DictReader(Path("out/results.csv").read_text("utf-8-sig").splitlines())
    assert (row["good_outcome"], row["top3_accuracy"]) == ("0.25", "0.75")


def test_without_the_options_no_figure_is_added(evaluate, server):
    server.reply = lambda request: "Final Answer: A"
    scores, _ = evaluate("own.jsonl", *BY_WORDS)
    assert scores.keys().isdisjoint({"brier", "top3_accuracy", "good_outcome", "reliability"})
    assert read_lines(Path("out/transcripts.jsonl"))[0].keys().isdisjoint({"differential"})


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_the_report_shows_the_differential_turn_by_turn_and_the_outcome(evaluate):
    settings = "actions=all", "answer=differential", "evaluate.running_differential=true"
    evaluate("own.jsonl", *settings, *BY_WORDS)
    with browsing(Path("out/index.html").resolve(), "#transcripts?case=b") as page:
        lists = page.locator("#reading .differential")
        expect(lists).to_have_text(["Influenza50%", "Influenza48%", "Asthma90%Pneumonia10%"])
        expect(page.locator("#reading .facts")).to_contain_text("a contraindicated treatment")
        expect(page.locator("#reading .speaker", has_text="Outcome")).to_have_count(2)
        titles = page.locator("#results figure h3")
        expect(titles).to_have_text(["Reliability", "Accuracy against referrals"])
        expect(page.locator("#results")).to_contain_text("model-written")


def test_a_plan_is_one_reply_that_the_llm_judge_sets_against_the_recorded_one(evaluate, server):
    server.reply = lambda request: "**Treatment plan:** Colchicine.\nOr do you prefer ice?"
    with ScriptedServer() as judge:
        judge.reply = lambda request: json.dumps({"verdict": "60" in str(request["messages"])})
        scores, _ = evaluate("plans.json", "patient=facts", *judge.overrides("judge"))
    assert (scores["accuracy"], scores["turns"], scores.get("judge_warning")) == (0.5, 1, None)
    asked = json.loads(judge.requests[0]["messages"][1]["content"])
    assert (asked["recorded"], asked["plan"]) == (PLAN, "Colchicine.\nOr do you prefer ice?")
    assert "colchicine" not in str(server.requests).lower()
    assert "CANARY" not in str(server.requests)


def test_a_judge_that_is_out_scores_no_plan_and_one_of_words_warns(evaluate, server):
    server.reply = lambda request: "Rest the joint and give colchicine."
    scores, output = evaluate("plans.json", *BY_WORDS)
    assert scores["accuracy"] == 1
    assert "choose judge=llm" in output
    with ScriptedServer() as judge:
        out = http_error(503, "Busy.")
        judge.reply = lambda request: out if "70" in str(request["messages"]) else "true"
        scores, _ = evaluate("plans.json", "patient=facts", *judge.overrides("judge", retries=0))
    assert (scores["cases"], scores["failed"], scores["accuracy"]) == (1, 1, 1)
