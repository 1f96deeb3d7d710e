"""The rules of a consultation: its turns, and how it ends."""

import asyncio

import pytest

from diagtree.env.actions import REMINDERS
from diagtree.env.consultation import Consultation, Ending
from diagtree.env.patients import FactsPatient
from helpers import CASE, take_turn


def after(*replies, case=CASE, max_turns=4):
    state = Consultation(case, "Diagnose.", max_turns)
    for reply in replies:
        state = asyncio.run(take_turn(state, reply, FactsPatient()))
    return state


def test_a_consultation_asks_then_answers_and_a_fork_leaves_its_parent_alone():
    asked = after("Question: Does the pain come on exertion?")
    assert asked.turns[0].observation == "The pain comes on exertion."
    right, wrong = (
        asyncio.run(take_turn(asked, f"Final Answer: {answer}", FactsPatient()))
        for answer in ("angina", "B")
    )
    assert (right.ended, right.answer) == (Ending.ANSWERED, "A")
    assert (wrong.ended, wrong.answer) == (Ending.ANSWERED, "B")
    assert (asked.ended, len(asked.turns)) == (None, 1)


def test_a_malformed_reply_uses_a_turn_and_the_last_turn_must_answer():
    assert after("Hello.").turns[0].observation == REMINDERS["ask"]
    assert after("Hello.", "Question: Fever?", max_turns=2).ended is Ending.TURN_LIMIT
    assert after("Hello.", "Question: Fever?", max_turns=3).ended is None
    assert after("Hello.", "Final Answer: A", max_turns=2).answer == "A"
    assert after("Final Answer: A or B").ended is Ending.INVALID_ANSWER


def test_without_options_the_answer_is_the_diagnosis():
    case = CASE.model_copy(update={"options": {}, "answer": "Stable angina"})
    assert after("Final Answer: **stable angina**\nIt fits.", case=case).answer == "stable angina"
    for hedge in ("", "...", "angina or reflux", "angina?", "angina\nOr reflux", "1. MI\n2. GERD"):
        assert after(f"Final Answer: {hedge}", case=case).ended is Ending.INVALID_ANSWER


@pytest.mark.parametrize(
    "lead_in",
    [
        "Diagnosis: probably angina.\n",
        "Diagnosis: unclear so far. ",
        "One thing ahead of the final answer: ",
        "Before my final answer: I need to know more.\n",
        "I think the answer is A, but first:\n",
        "Final Answer: not yet.\n",
    ],
)
def test_a_question_beside_a_provisional_answer_is_asked(lead_in):
    asked = after(f"{lead_in}Does the pain come on exertion?")
    assert (asked.ended, asked.turns[0].observation) == (None, "The pain comes on exertion.")


@pytest.mark.parametrize(
    "reply", ["Diagnosis: Angina\nWould you like the reasons?", "Final Answer: A\nDo you smoke?"]
)
def test_a_courtesy_or_a_question_after_the_final_answer_does_not_reopen_it(reply):
    assert after(reply).answer == "A"
