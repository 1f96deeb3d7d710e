"""`diagtree audit`, on model-labelled pairs whose agreement can be counted by eye."""

import json

import pytest
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.utils.errors import InputError
from helpers import read_lines, write_lines

ANSWERS = [
    {"truth": "Influenza", "answer": "Flu", "same": True},
    {"truth": "Influenza", "answer": "Grippe", "same": True},
    {"truth": "Influenza", "answer": "Flu or a cold", "same": False},
    {"truth": "Asthma", "answer": "Severe asthma", "same": False, "case": "other keys are ignored"},
]
FACTS = ["She has a dry cough.", "She keeps a parrot."]
QUESTIONS = [
    {"question": "Any cough?", "facts": FACTS, "answering": [1]},
    {"question": "Any pets?", "facts": FACTS, "answering": [2]},
    {"question": "Any fever?", "facts": FACTS, "answering": []},
]
EXAMS = [{"name": "ECG", "result": "Normal."}, {"name": "Troponin", "result": "4"}]
ORDERS = [
    {"order": "EKG", "exams": EXAMS, "matching": [1]},
    {"order": "Cardiac enzymes", "exams": EXAMS, "matching": [2]},
]


@pytest.fixture
def audit(tmp_path):
    def run(pairs, *words):
        write_lines(file := tmp_path / "pairs.jsonl", pairs)
        done = CliRunner().invoke(app, ["audit", str(file), *words], catch_exceptions=False)
        return json.loads(done.stdout)

    return run


def shares(figures):
    return [figures[name] for name in ("agreement", "recall", "precision", "wrongly_given")]


def test_a_judge_is_scored_on_answers_and_its_disagreements_are_listed(audit, tmp_path):
    figures = audit(ANSWERS, "judge=lexical", "--out", str(out := tmp_path / "wrong.jsonl"))
    assert (figures["judge"], shares(figures)) == ("lexical", [0.5, 0.5, 0.5, 0.25])
    assert [(one["line"], one["accepted"]) for one in read_lines(out)] == [(2, False), (4, True)]


def test_a_judge_is_scored_on_orders_and_a_patient_on_questions(audit):
    assert shares(audit(ORDERS, "judge=lexical")) == [0.5, 0.5, 1, 0]
    assert shares(audit(QUESTIONS, "patient=facts")) == [2 / 3, 0.5, 1, 0]


def test_an_llm_patients_own_words_are_traced_to_a_fact_or_to_none(audit, server):
    said = {
        "Any cough?": "Yes, a dry one.",
        "Any pets?": "Just a parrot.",
        "Any fever?": "Burning!",
    }
    server.reply = lambda request: said[request["messages"][1]["content"]]
    assert shares(audit(QUESTIONS, *server.overrides("patient"))) == [2 / 3, 1, 2 / 3, 1 / 3]


def test_an_outage_of_an_llm_judge_is_counted_and_is_no_verdict(audit, server):
    server.reply = lambda request: (500, "", {}) if "Grippe" in str(request) else "Yes."
    figures = audit(ANSWERS, *server.overrides("judge", retries=0))
    assert (figures["pairs"], figures["failed"], figures["recall"]) == (3, 1, 1)


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ([], "there are no pairs"),
        ([{"truth": "Flu", "answer": "Flu"}], ":1: it has no label"),
        ([ANSWERS[0], QUESTIONS[0]], ":2: truth: missing"),
        ([QUESTIONS[0] | {"answering": [3]}], ":1: answering: 3 is past the end"),
        ([ORDERS[0] | {"matching": [0]}], ":1: matching.0: .*greater than 0"),
    ],
)
def test_a_bad_pair_is_named_by_its_line(audit, pairs, cause):
    with pytest.raises(InputError, match=cause):
        audit(pairs)
