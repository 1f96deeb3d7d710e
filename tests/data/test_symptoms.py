"""The format of Dxy and MZ-10, and the parts of `profile=mz10`. The records are model-written."""

import asyncio
import json
from collections import Counter

import pytest
from test_splits import gather

from diagtree.data.case import Case
from diagtree.data.readers import read_cases
from diagtree.env.codec import ChatCodec
from diagtree.env.parsing import parse_reply
from diagtree.env.patients import CANNOT_ANSWER, Chart, ExactPatient, question_for
from diagtree.sft.dialogues import Dialogue, as_chain
from diagtree.sft.teachers import teach
from diagtree.toy.tiny import chat_tokenizer
from helpers import ROOT, make_config, symptom_records, write_lines

QUESTION = "Question 1: Do you have сыпь?"
RECORD = {
    "pid": 17,
    "exp_sxs": {"咳嗽": "1"},
    "imp_sxs": {"发热": "0", "高热": "1", "痰": "2"},
    "label": "感冒",
}


def saved(path, *records):
    path.write_text(json.dumps(records, ensure_ascii=False), encoding="utf-8")
    return path


def splits_of(train, test):
    return gather(train=str(train), valid=str(train), test=str(test), valid_cases=1000)


def test_volunteered_symptoms_open_the_case_and_the_hidden_ones_are_its_facts(tmp_path):
    silent = RECORD | {"pid": "18", "exp_sxs": {}, "label": "肺炎"}
    first, second = read_cases(saved(tmp_path / "set.json", RECORD, silent))
    assert (first.id, first.opening, first.truth) == ("symptoms-set-17", "I have 咳嗽.", "感冒")
    assert {*first.facts} == {
        "I do not have 发热.",
        "I have 高热.",
        "I am not sure that I have 痰.",
    }
    assert (second.opening, second.truth) == ("I have come to see the doctor.", "肺炎")
    assert first.options == second.options == {"A": "感冒", "B": "肺炎"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"imp_sxs": {"发热": "3"}}, "imp_sxs.发热"),
        ({"imp_sxs": {"发热": None}}, "imp_sxs.发热"),
        ({"exp_sxs": ["咳嗽"]}, "exp_sxs"),
        ({"label": " "}, "label"),
    ],
)
def test_a_bad_record_is_set_aside_by_its_id_and_field(tmp_path, capsys, change, cause):
    assert len(read_cases(saved(tmp_path / "set.json", RECORD, RECORD | change | {"pid": 9}))) == 1
    notice = capsys.readouterr().err
    assert f"set.json: set aside 1 because {cause}" in notice
    assert notice.endswith(": 9\n")


def test_all_splits_offer_every_diagnosis_and_repeats_of_training_rows_are_listed(tmp_path):
    records = symptom_records(20)
    reordered = records[0] | {"imp_sxs": dict(reversed(records[0]["imp_sxs"].items()))}
    tests = [reordered, records[1] | {"label": "Rare"}, RECORD | {"label": records[0]["label"]}]
    splits = splits_of(saved(tmp_path / "a.json", *records), saved(tmp_path / "b.json", *tests))
    drafts = [draft for one in (splits.train, splits.valid, *splits.tests) for draft in one.drafts]
    assert {tuple(draft.options.values()) for draft in drafts} == {("Rare", "Грипп", "Корь")}
    assert [draft.truth for draft in splits.tests[0].drafts] == [test["label"] for test in tests]
    assert splits.tests[0].repeats == ["symptoms-b-0"]


def test_a_set_that_was_saved_in_our_format_gives_the_same_cases(tmp_path):
    cases = read_cases(saved(tmp_path / "set.json", *symptom_records(10)))
    again = read_cases(write_lines(tmp_path / "ours.jsonl", [case.record() for case in cases]))
    assert [case.record() for case in again] == [case.record() for case in cases]


@pytest.mark.parametrize(
    ("name", "sizes", "diagnoses", "repeats"),
    [("dxy", (423, 104), 5, 4), ("mz10", (3305, 811), 10, 32)],
)
def test_the_published_splits_are_read_whole(public_data, name, sizes, diagnoses, repeats):
    splits = splits_of(*(ROOT / f"conf/sets/{name}_{split}.yaml" for split in ("train", "test")))
    [test] = splits.tests
    assert (len(splits.train.drafts) + len(splits.valid.drafts), len(test.drafts)) == sizes
    assert {len(draft.options) for draft in test.drafts} == {diagnoses}
    assert len(test.repeats) == repeats


@pytest.mark.parametrize(
    ("question", "response"),
    [
        ("Do you have high fever?", "I have high fever."),
        ("do you have 痰?", "I do not have 痰."),
        ("Do you have a cough?", "I have a cough."),
        ("Do you have fever?", CANNOT_ANSWER),
        ("Do you have high fever or 痰?", CANNOT_ANSWER),
        (question_for("Болит горло."), "Болит горло."),
    ],
)
def test_the_exact_patient_tells_only_the_finding_that_was_named(question, response):
    facts = ("I have high fever.", "I do not have 痰.", "Болит горло.")
    chart = Chart("I have a cough.", facts)
    assert asyncio.run(ExactPatient().respond(chart, question, 0)) == response


def taught(tmp_path, *overrides):
    cases = read_cases(saved(tmp_path / "set.json", *symptom_records(200)))
    config = make_config("profile=mz10", "sft.dialogues=400", "max_turns=2", *overrides)
    return [dialogue.messages for dialogue in asyncio.run(teach(cases, config))]


@pytest.mark.parametrize(("sharpness", "share"), [(3, 1.0), (0, 0.25)])
def test_the_bayes_teacher_asks_what_tells_most_whatever_the_answer(tmp_path, sharpness, share):
    dialogues = taught(tmp_path, f"teacher.sharpness={sharpness}")
    for answer in ("Грипп", "Корь"):
        own = [messages for messages in dialogues if answer in messages[-1]["content"]]
        asked = Counter(parse_reply(messages[2]["content"]).text for messages in own)
        assert asked["Do you have сыпь?"] / len(own) == pytest.approx(share, abs=0.1)


def test_its_responses_are_those_of_patients_with_that_answer(tmp_path):
    told = {
        (m[3]["content"], m[4]["content"]) for m in taught(tmp_path) if "сыпь" in m[2]["content"]
    }
    assert told == {
        ("I have сыпь.", "Final Answer: Корь"),
        ("I do not have сыпь.", "Final Answer: Грипп"),
    }


def test_it_copes_with_cases_whose_findings_never_recur():
    cases = [
        Case(id=str(n), opening="Mal de tête.", answer=f"Maladie {n}", facts=facts)
        for n, facts in enumerate([[], ["Le cou est raide."], ["La lumière gêne."]])
    ]
    dialogues = asyncio.run(teach(cases, make_config("profile=mz10", "sft.dialogues=9")))
    assert {d.messages[-1]["content"] for d in dialogues} == {
        f"Final Answer: Maladie {n}" for n in range(3)
    }


@pytest.mark.parametrize(("whole", "first"), [(True, QUESTION), (False, "Question ")])
def test_a_question_is_one_token_or_begins_with_the_choice_to_ask(tmp_path, whole, first):
    messages = [message for dialogue in taught(tmp_path) for message in dialogue]
    tokenizer = chat_tokenizer(messages, make_config(f"model.whole_questions={whole}").model)
    assert tokenizer.decode(tokenizer.encode(QUESTION)[0]) == first


def test_the_uninformed_teacher_asks_by_how_common_a_finding_is():
    facts = [["I have spots."] * (n % 3 == 0) + ["I have aches."] for n in range(90)]
    cases = [
        Case(id=str(n), opening="Ill.", answer="Measles" if len(own) > 1 else "Flu", facts=own)
        for n, own in enumerate(facts)
    ]
    config = make_config("profile=mz10", "teacher=uninformed", "sft.dialogues=400", "max_turns=2")
    asked = [one.messages[2]["content"] for one in asyncio.run(teach(cases, config))]
    assert sum("spots" in question for question in asked) / 400 == pytest.approx(0.25, abs=0.07)


def test_the_terse_model_spends_fewer_tokens_on_a_turn_and_shared_options_are_one(tmp_path):
    dialogues = taught(tmp_path)

    def sizes(*overrides):
        config = make_config("model=tiny_two_step", *overrides)
        tokenizer = chat_tokenizer([message for one in dialogues for message in one], config.model)
        root, turn, _ = as_chain(Dialogue("", dialogues[0]), ChatCodec(tokenizer), 999).nodes()
        return len(root.observation_tokens), len(turn.reply_tokens + turn.observation_tokens)

    assert (sizes()[1], sizes("model.terse=true")[1]) == (9, 5)
    assert sizes("model.whole_options=false")[0] > sizes()[0]


@pytest.mark.parametrize(("disguise", "answers"), [("false", 1), ("true", 2)])
def test_a_teacher_that_disguises_its_patients_gives_an_age_with_any_answer(disguise, answers):
    cases = [
        Case(id=name, opening=f"I am {age}.", answer=name, facts=["I have a fever."])
        for name, age in [("Measles", 9), ("Flu", 50)]
    ]
    config = make_config("profile=mz10", "sft.dialogues=40", f"teacher.disguise={disguise}")
    dialogues = [one.messages for one in asyncio.run(teach(cases, config))]
    assert len({one[-1]["content"] for one in dialogues if "9" in one[1]["content"]}) == answers
