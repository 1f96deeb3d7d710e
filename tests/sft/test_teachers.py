"""Where SFT dialogues come from."""

import asyncio

import pytest

from diagtree.env.actions import Answer, Ask, Order
from diagtree.env.consultation import Consultation
from diagtree.env.parsing import parse_reply
from diagtree.env.patients import CANNOT_ANSWER, FactsPatient
from diagtree.sft.dialogues import read_dialogues, save_dialogues
from diagtree.sft.teachers import teach
from diagtree.utils.errors import InputError
from helpers import CASE, EXAM_CASE, make_config, take_turn, write_lines

EXCHANGE = [
    {"role": "user", "content": "A cough."},
    {"role": "assistant", "content": "Final Answer: Flu"},
]


def taught(cases, *overrides):
    config = make_config("sft.dialogues=20", "sft.notes=0", "actions=ask", *overrides)
    return asyncio.run(teach(cases, config))


def contents(dialogue, role):
    return [message["content"] for message in dialogue.messages if message["role"] == role]


@pytest.mark.parametrize("max_turns", [1, 3])
def test_scripted_dialogues_are_right_consultations_within_the_turn_limit(cases, max_turns):
    by_origin = {case.where(): case for case in cases}
    dialogues = taught(cases, f"max_turns={max_turns}")
    assert len(dialogues) == 20
    for dialogue in dialogues:
        state = Consultation(by_origin[dialogue.origin], dialogue.messages[0]["content"], max_turns)
        for reply in contents(dialogue, "assistant"):
            state = asyncio.run(take_turn(state, reply, FactsPatient()))
        assert state.answer == state.case.answer
        assert state.messages() == dialogue.messages
        assert len(state.turns) == max_turns
        assert CANNOT_ANSWER not in contents(dialogue, "user")


@pytest.mark.parametrize("actions", ["order", "both"])
def test_with_exams_the_teacher_follows_the_reference_after_any_questions(cases, actions):
    for case in cases[:10]:
        [dialogue] = taught([case], f"actions={actions}", "sft.dialogues=1", "max_turns=5")
        *steps, last = map(parse_reply, contents(dialogue, "assistant"))
        asked = len(steps) - len(case.reference)
        assert asked == (4 - len(case.reference) if actions == "both" else 0)
        assert steps[asked:] == [Order(step.exam) for step in case.reference]
        assert contents(dialogue, "user")[-1].endswith(case.reference[-1].result)
        assert last == Answer(case.truth)


def test_a_teacher_that_may_ask_keeps_a_turn_for_a_question(cases):
    [dialogue] = taught(cases[:1], "actions=both", "sft.dialogues=1", "max_turns=3")
    question, first, _ = map(parse_reply, contents(dialogue, "assistant"))
    assert (type(question), first) == (Ask, Order(cases[0].reference[0].exam))


def test_without_a_reference_the_teacher_orders_the_key_exams_that_fit():
    def taught_orders(turns):
        [dialogue] = taught([EXAM_CASE], "actions=both", "sft.dialogues=1", f"max_turns={turns}")
        return [parse_reply(reply).text for reply in contents(dialogue, "assistant")[:-1]]

    assert taught_orders(9) == ["Complete blood count", "Abdominal ultrasound"]
    assert taught_orders(2) == ["Complete blood count"]


def test_notes_show_facts_and_answer_at_once_and_a_seed_fixes_both(cases):
    dialogues = taught(cases, "sft.dialogues=3", "sft.notes=5")
    assert [len(contents(dialogue, "assistant")) for dialogue in dialogues[3:]] == [1] * 5
    assert all("\nI " in contents(note, "user")[0] for note in dialogues[3:])
    assert taught(cases, "sft.dialogues=3", "sft.notes=5") == dialogues
    assert taught(cases, "sft.dialogues=3", "sft.notes=5", "seed=1") != dialogues


def test_self_play_keeps_only_right_dialogues_and_the_teacher_is_not_told_the_facts(server):
    server.script(
        *["Question: Any fever?", "Final Answer: A"],
        "Final Answer: B",
        *["I wonder.", "Final Answer: A"],
    )
    overrides = [*server.overrides("teacher"), "consult.concurrency=1"]
    [dialogue] = taught([CASE], *overrides, "sft.dialogues=3")
    assert contents(dialogue, "user")[1:] == ["He denies having a fever."]
    assert contents(dialogue, "system") == [make_config().consult.instructions["ask"]]
    assert "exertion" not in str(server.requests)

    server.script("Final Answer: B")
    with pytest.raises(InputError, match="none of the teacher's 1 dialogues"):
        taught([CASE], *overrides, "sft.dialogues=1")


def test_dialogues_come_from_a_file_and_read_back_as_saved(tmp_path):
    path = write_lines(tmp_path / "dialogues.jsonl", [{"messages": EXCHANGE}] * 3)
    dialogues = taught([CASE], "teacher=file", f"teacher.path={path}", "sft.dialogues=2")
    system = {"role": "system", "content": make_config().consult.instructions["ask"]}
    assert [dialogue.messages for dialogue in dialogues] == [[system, *EXCHANGE]] * 2
    save_dialogues(dialogues, tmp_path / "saved.jsonl")
    assert read_dialogues(tmp_path / "saved.jsonl", "Other instructions.") == dialogues
