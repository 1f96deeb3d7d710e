"""Several models, samples and commands in one folder of `diagtree evaluate`."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from typer.testing import CliRunner

import diagtree
from diagtree.cli import app
from diagtree.eval.intervals import paired_difference, wilson_interval
from diagtree.ops import standalone
from diagtree.ops.entrants import entrants
from diagtree.report.page import write_report
from diagtree.utils.errors import InputError
from helpers import (
    EXAM_RECORD,
    RECORD,
    ScriptedServer,
    completion,
    http_error,
    make_config,
    read_lines,
    write_lines,
)

RIGHT_ON = {"strong": "abc", "weak": "a"}
BY_WORDS = "judge=lexical patient=facts"
USAGE = {"prompt_tokens": 100, "completion_tokens": 4, "total_tokens": 110}


def case_of(request):
    return request["messages"][1]["content"][0]


def doctor(request):
    right = case_of(request) in RIGHT_ON[request["model"]]
    return completion(f"Final Answer: {'A' if right else 'B'}", usage=USAGE)


def saved(name="metrics.json"):
    return json.loads(Path("out", name).read_text())


@pytest.fixture
def evaluate(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for slow in ("write_report", "plot_accuracy_against_cost"):
        monkeypatch.setattr(standalone, slow, lambda *_: None)
    records = [RECORD | {"id": name, "opening": f"{name}: pain."} for name in "abcd"]
    write_lines(Path("own.jsonl"), records)
    server.reply = doctor

    def run(words):
        server.requests.clear()
        command = f"evaluate --cases own.jsonl --out out --url {server.url} {words} {BY_WORDS}"
        return CliRunner().invoke(app, command.split(), catch_exceptions=False).output

    return run


def test_models_are_compared_in_one_table_and_one_report(evaluate, server, monkeypatch):
    monkeypatch.setenv("WEAK_KEY", "weak-secret")
    with ScriptedServer() as other:
        other.reply = doctor
        printed = evaluate(
            f"--model strong --model weak --url {other.url} --key-env - --key-env WEAK_KEY "
            "--price 1000,5000 --price - evaluate.references=true"
        )
    assert set(other.keys) == {"Bearer weak-secret"} != set(server.keys)
    metrics = saved()
    assert list(metrics) == [*RIGHT_ON, "at_once", "all_facts", "at_once:weak", "all_facts:weak"]
    strong, weak = metrics["strong"]["own"], metrics["weak"]["own"]
    _, interval = paired_difference([(True, True), *[(False, True)] * 2, (False, False)])
    gain = {"difference": -0.5, "difference_ci": list(interval), "cases": 4}
    assert weak["gain_over"] == {"strong": gain}
    assert metrics["all_facts:weak"]["own"]["accuracy"] == 0.25
    spent = [strong[name] for name in ("prompt_tokens", "completion_tokens", "money")]
    assert (spent, "money" in weak, "seconds" in weak) == ([400, 40, 0.6], False, False)
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert (rows[0]["money"], rows[1]["gain"], float(rows[1]["seconds"]) > 0) == ("0.6", "-0.5", 1)
    assert all(text in printed for text in ("-50.0 (", "0.6000", "seconds"))
    write_report(
        Path("out"), None, page := Path("page.html"), standalone.Standalone([], []).config.report
    )
    shown = ["Paired gain over strong", "\u221250.0", "0.6000", "weak, shown every fact"]
    assert [text for text in shown if text not in page.read_text()] == []
    assert "secret" not in "".join(file.read_text() for file in Path("out").iterdir())


def test_the_command_writes_the_report(evaluate, monkeypatch):
    monkeypatch.setattr(standalone, "write_report", write_report)
    assert "out/index.html" in evaluate("--model weak --limit 1")
    assert "Accuracy of weak" in Path("out/index.html").read_text()


def test_samples_differ_and_a_case_counts_once(evaluate, server):
    evaluate("--model strong --samples 5")
    scores = saved()["strong"]["own"]
    assert len({request["seed"] for request in server.requests}) == 20
    assert (scores["cases"], scores["accuracy_ci"]) == (4, list(wilson_interval(3, 4)))
    server.reply = lambda request: f"Final Answer: {'AB'[request['seed'] % 2]}"
    evaluate("--model strong --samples 5")
    lines = read_lines(Path("out/transcripts.jsonl"))
    assert [line["sample"] for line in lines] == [1, 2, 3, 4, 5] * 4
    accuracy = saved()["strong"]["own"]["accuracy"]
    assert 0 < accuracy == pytest.approx(sum(line["correct"] for line in lines) / 20)


def test_a_dry_run_sends_nothing_and_brackets_the_cost(evaluate, server):
    printed = evaluate("--model weak --dry-run --limit 2 --samples 3 --price 0,1e6 max_turns=5")
    assert (server.requests, Path("out").exists()) == ([], False)
    assert all(text in printed for text in (" 6 to 30 ", "48.0000 to 30,720.0000"))
    assert "2 of the 4 cases" in evaluate("--model weak --limit 2")
    assert len(server.requests) == 2


def test_a_later_model_joins_those_that_it_can_be_compared_with(evaluate):
    evaluate("--model strong")
    evaluate("--model weak consult.reply_tokens=99")
    assert saved()["strong"]["own"]["gain_over"]["weak"]["difference"] == 0.5
    assert len(read_lines(Path("out/transcripts.jsonl"))) == 8
    assert "are now in out/earlier/1" in evaluate("--model weak max_turns=3")
    assert (list(saved()), list(saved("earlier/1/metrics.json"))) == (["weak"], [*RIGHT_ON])
    assert "gain_over" not in saved()["weak"]["own"]


def test_two_commands_share_a_folder_at_the_same_time(evaluate, server):
    begun, finished = Event(), Event()

    def reply(request):
        if (request["model"], case_of(request)) == ("weak", "c"):
            begun.set()
            finished.wait(60)
        return doctor(request)

    def run(model):
        return diagtree.evaluate(model, "own.jsonl", url=server.url, out="out")

    server.reply = reply
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(run, "weak")
        assert begun.wait(60)
        run("strong")
        finished.set()
    assert list(slow.result()) == ["weak"]
    assert [sets["own"]["accuracy"] for sets in saved().values()] == [0.75, 0.25]
    assert not Path("out/progress.sqlite").exists()


@pytest.mark.parametrize(
    ("fault", "served", "asked"),
    [(503, "served", "d"), (503, "newer", "abcd"), (400, "served", "abcd")],
)
def test_a_rerun_keeps_only_what_the_same_model_did_before_an_outage(
    evaluate, server, fault, served, asked
):
    server.reply = lambda request: (
        http_error(fault, "") if case_of(request) == "d" else doctor(request)
    )
    assert "kept 1 of 4 cases out of every figure: d" in evaluate("--model strong")
    server.reply = lambda request: completion("Final Answer: B", model=served)
    evaluate("--model strong")
    assert "".join(sorted(map(case_of, server.requests))) == asked
    assert saved()["strong"]["own"]["accuracy"] == (0.75 if asked == "d" else 0)


def test_replies_without_text_are_counted_and_explained(evaluate, server):
    tool = {"function": {"name": "give_answer", "arguments": '{"answer": "A"}'}}
    replies = {
        "a": completion(reasoning="Hm."),
        "b": completion(tool_calls=[tool]),
        "c": http_error(400, "Over the context window."),
        "d": "Final Answer: A",
    }
    server.reply = lambda request: replies[case_of(request)]
    printed = evaluate("--model weak")
    assert all(text in printed for text in ("reasoning", "tool calls", "overflowed", "not count"))
    scores = saved()["weak"]["own"]
    assert (scores["cases"], scores["accuracy"], scores["over_long"]) == (4, 0.25, 1)
    evaluate("--model weak evaluate.tools=true")
    assert saved()["weak"]["own"]["accuracy"] == 0.5


def test_each_option_is_given_once_or_once_for_each_model():
    local, first, second = entrants(["./a", "m", "m"], ["-", "http://x", "http://y"], ["v2"])
    assert (local.url, local.revision) == (None, "v2")
    assert (first.name, second.name, second.model) == ("m@http://x", "m@http://y", "m")
    with pytest.raises(InputError, match="once for each of the 3 models"):
        entrants(["a", "b", "c"], ["http://x", "http://y"])
    with pytest.raises(InputError, match="given twice"):
        entrants(["a", "a"])
    with pytest.raises(InputError, match="--price"):
        entrants(["a"], prices=["3"])


def test_the_output_names_each_part_and_says_where_the_judge_is_too_weak(evaluate, server):
    evaluate("--model strong")
    assert "judge_warning" not in saved()["strong"]["own"]
    rubrics = {"Avoids abdominal CT.": 3, "Orders a CBC.": 1, "Is gentle.": 9}
    listed = [{"criterion": criterion, "points": points} for criterion, points in rubrics.items()]
    write_lines(Path("own.jsonl"), [EXAM_RECORD | {"rubrics": listed}])
    server.reply = lambda request: "Diagnosis: Appendicitis"
    printed = evaluate("--model strong")
    scores = saved()["strong"]["own"]
    assert [scores[part] for part in ("patient", "lab", "judge")] == ["facts", "record", "lexical"]
    assert (scores["rubric_score"], scores["rubrics_unjudged"]) == (0.75, 1)
    assert read_lines(Path("out/transcripts.jsonl"))[0]["unjudged"] == ["Is gentle."]
    write_report(Path("out"), None, page := Path("page.html"), make_config().report)
    assert "unjudged rubrics, left out of the score: 1" in printed
    assert "cannot decide 1 rubric," in page.read_text()
    assert all("these figures are too low" in text for text in (printed, page.read_text()))


def page():
    write_report(Path("out"), None, path := Path("page.html"), make_config().report)
    return path.read_text()


def table():
    return list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))


def test_a_model_with_no_room_for_any_reply_gets_advice_and_no_score(evaluate, server):
    server.reply = lambda request: http_error(400, "Over the context window.")
    with pytest.raises(InputError, match=r"first request. Lower consult.reply_tokens=1024"):
        evaluate("--model weak")
    assert not Path("out/metrics.json").exists()
    server.reply = doctor
    evaluate("--model weak")
    assert saved()["weak"]["own"]["accuracy"] == 0.25


def test_the_saved_results_name_the_records_that_were_set_aside(evaluate):
    record = {"question": "a: why?", "options": {"A": "Gout", "B": "Flu"}, "answer_idx": "A"}
    write_lines(Path("own.jsonl"), [record, record | {"answer_idx": "Q"}])
    assert "set aside: 1" in evaluate("--model weak")
    assert (saved()["weak"]["own"]["set_aside"], table()[0]["set_aside"]) == (1, "1")
    assert [one["origin"] for one in read_lines(Path("out/set_aside.jsonl"))] == ["own.jsonl:2"]
    assert "without 1 irregular record," in page()
    write_lines(Path("own.jsonl"), [record | {"question": "b: why?"}])
    evaluate("--model weak")
    assert [str(path.parent) for path in Path("out").rglob("set_aside.*")] == ["out/earlier/1"]


def test_a_paired_difference_on_fewer_cases_says_how_many(evaluate, server):
    lost = {"strong": "a", "weak": "b"}
    server.reply = lambda request: (
        http_error(400, "") if case_of(request) == lost[request["model"]] else doctor(request)
    )
    printed = evaluate("--model strong --model weak")
    assert all("on 2 of 4 cases" in text for text in (printed, page()))
    assert [row["gain_cases"] for row in table()] == ["", "2"]


@pytest.mark.parametrize(("status", "continues"), [(400, False), (503, True)])
def test_a_lost_single_turn_leaves_its_consultation_in_the_score(
    evaluate, server, status, continues
):
    write_lines(Path("own.jsonl"), [EXAM_RECORD])
    wrong = completion("Diagnosis: Gout")
    server.reply = lambda request: (
        http_error(status, "") if "final diagnosis now" in str(request) else wrong
    )
    printed = evaluate("--model weak evaluate.endpoint.retries=0")
    scores = saved()["weak"]["own"]
    assert [scores[key] for key in ("cases", "accuracy", "single_turns_failed")] == [1, 0, 1]
    assert (scores["hit_ratio"], scores["single_turn_accuracy"]) == (0, None)
    assert all("kept 1 single turn" in text for text in (printed, page()))
    if continues:
        server.reply = lambda request: wrong
        evaluate("--model weak")
        assert saved()["weak"]["own"]["single_turn_accuracy"] == 0


def test_rubrics_count_in_a_case_without_exams(evaluate):
    criteria = ["Reaches the right diagnosis.", "Is gentle."]
    rubrics = [{"criterion": criterion, "points": 1} for criterion in criteria]
    write_lines(Path("own.jsonl"), [RECORD | {"opening": "a: pain.", "rubrics": rubrics}])
    printed = evaluate("--model weak")
    scores = saved()["weak"]["own"]
    assert (scores["rubric_score"], scores["rubrics_unjudged"]) == (1, 1)
    assert ("rubric score %" in printed, "Rubric score, %" in page()) == (True, True)
