"""`diagtree cases --atomize`, on model-written vignettes."""

import json

import pytest
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.data.vignettes import split_sentences
from diagtree.utils.errors import OutageError
from helpers import RECORD, ROOT, write_lines

STORY = "A man has a sore toe. It is red. He drinks wine."
VIGNETTE = {"id": "v1", "vignette": f"{STORY} What is it?", "answer": "Gout"}
DIVIDED = {"opening": "A man has a sore toe.", "facts": ["It is red.", "He drinks wine."]}
CASE = {"id": "v1", "question": "What is it?", "answer": "Gout"} | DIVIDED


def run(tmp_path, records, *options):
    path = write_lines(tmp_path / "set.jsonl", records)
    return CliRunner().invoke(app, ["cases", "--atomize", str(path), *options])


def printed(result):
    assert result.exit_code == 0, result.output
    return list(map(json.loads, result.stdout.splitlines()))


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. J. Lee saw a 4 y.o. Danish boy.| Temp. 38.5 °C.| He takes vitamin D.| He has MS.",
        "E. coli grew, e.g. In urine.| pH is 7.2.| 3 days passed...| Why?",
        'He said "It hurts."| QTc is 480 ms.| He takes 5 mg b.i.d. with food.',
        "Seit dem 3. Tag Fieber.| He is 3.| Then a rash.",
        "he is hot.| he has e. coli.",
        "发热两天。|体温38.5度\uff01|他说\u201c头痛。\u201d|无咳嗽",
        "Болит горло, нос и т.д. уже день.| Сыпи нет.",
        "उसे बुखार है।| खांसी नहीं है।",
        "لديه حمى.| هل يسعل؟| لا",
        "열이 난다.| 기침은 없다.",
    ],
)
def test_sentences_end_where_a_reader_would_end_them(marked):
    assert split_sentences(marked.replace("|", "")) == [part.strip() for part in marked.split("|")]


def test_a_list_is_split_and_a_wrapped_line_is_not():
    wrapped = "A woman of thirty has had a dry cough ever since she moved"
    text = f"{wrapped}\nhouse.\n\n- fever\n1. Rash"
    assert split_sentences(text) == [f"{wrapped} house.", "fever", "Rash"]
    assert split_sentences("He has pain that\nspreads.") == ["He has pain that spreads."]
    assert split_sentences("He has a rash\nfever") == ["He has a rash", "fever"]


def test_by_sentence_only_cases_without_facts_change(tmp_path):
    in_opening = {"id": "v1", "opening": VIGNETTE["vignette"], "answer": "Gout"}
    besides = VIGNETTE | {"opening": "A man limps."}
    with_facts = RECORD | {"opening": STORY}
    assert printed(run(tmp_path, [VIGNETTE, in_opening, besides, with_facts])) == [
        CASE,
        CASE,
        CASE | {"opening": "A man limps.", "facts": [DIVIDED["opening"], *DIVIDED["facts"]]},
        with_facts,
    ]


@pytest.mark.parametrize(
    "asked",
    [
        'Which drug helps?"',
        "What is his risk? (Round to a whole number.)",
        "Which values fit?\nUrate high\nCalcium low",
        "Which of the following is the cause.",
        "The likeliest cause is",
        "他得了什么病\uff1f\u201d",
    ],
)
def test_the_question_is_never_hidden_among_the_facts(tmp_path, asked):
    record = VIGNETTE | {"vignette": f"{STORY} {asked}", "options": ["Gout", "Corn"]}
    [case] = printed(run(tmp_path, [record]))
    assert (case["question"], case["facts"]) == (asked.replace("\n", " "), DIVIDED["facts"])


@pytest.mark.parametrize("last", ['He asks, "Is it broken?"', "Urate is high (?diet)."])
def test_a_fact_with_a_question_mark_stays_a_fact(tmp_path, last):
    record = VIGNETTE | {"vignette": f"{STORY} {last}", "options": ["Gout", "Corn"]}
    [case] = printed(run(tmp_path, [record]))
    assert ("question" in case, case["facts"][-1]) == (False, last)


def test_the_example_vignettes_become_facts():
    result = CliRunner().invoke(app, ["cases", "--atomize", str(ROOT / "examples/vignettes.csv")])
    assert [len(case["facts"]) for case in printed(result)] == [3, 4, 2]


def test_a_fact_that_names_the_diagnosis_is_reported(tmp_path):
    result = run(tmp_path, [VIGNETTE | {"vignette": f"{STORY} It was gout."}])
    assert "set.jsonl:1 (case v1): a fact names its diagnosis" in result.stderr


def test_an_llm_sees_only_the_story_and_is_credited(tmp_path, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    server.script("Sorry.", f"<think>{{Hm}}</think>```json\n{json.dumps(DIVIDED)}\n```")
    result = run(tmp_path, [RECORD, VIGNETTE], "--url", server.url, "--model", "m")
    assert printed(result) == [RECORD, CASE | {"atomized_by": "model-written by m"}]
    assert server.requests[0]["messages"][1]["content"] == STORY.replace(". ", ".\n")
    assert "Gout" not in json.dumps(server.requests)
    assert server.keys == ["Bearer key"] * 2


@pytest.mark.parametrize("reply", [(503, "", {}), "I cannot.", json.dumps(DIVIDED | {"facts": []})])
def test_an_outage_or_an_unusable_reply_prints_no_case(tmp_path, server, reply):
    server.reply = lambda request: reply
    result = run(tmp_path, [RECORD, VIGNETTE], "--url", server.url, "--model", "m")
    assert (type(result.exception), result.stdout) == (OutageError, "")
    assert "set.jsonl:2 (case v1)" in str(result.exception)


def test_an_address_needs_a_model(tmp_path, server):
    assert run(tmp_path, [VIGNETTE], "--url", server.url).exit_code == 2
