"""Responses that are drawn from other cases with the same answer."""

import random
from collections import Counter

import pytest

from diagtree.data.case import Case
from diagtree.env.lookalikes import Lookalikes

RASH, COUGH, NO_COUGH = "I have a rash.", "I have a cough.", "I do not have a cough."
CASES = [
    Case(id="a", opening="I am 9.", answer="Measles", facts=[RASH, COUGH]),
    Case(id="b", opening="I am 4.", answer="Measles", facts=[NO_COUGH]),
    Case(id="c", opening=f"I am 7.\n{RASH}", answer="Measles", facts=[]),
    Case(id="d", opening="I am 50.", answer="Gout", facts=["I have a sore toe."]),
]


def shares(case, draws=3000):
    lookalikes, rng = Lookalikes(CASES), random.Random(0)
    made = [lookalikes.redrawn(case, rng) for _ in range(draws)]
    assert {(one.id, one.truth) for one in made} == {(case.id, case.truth)}
    return {facts: count / draws for facts, count in Counter(one.facts for one in made).items()}


def test_each_response_is_drawn_by_itself_from_the_cases_that_left_its_question_open():
    coughs = [(), (COUGH,), (NO_COUGH,)]
    expected = {rash + cough: 1 / 6 for rash in [(), (RASH,)] for cough in coughs}
    assert shares(CASES[1]) == pytest.approx(expected, abs=0.03)


def test_what_the_opening_says_is_not_drawn_again():
    expected = dict.fromkeys([(), (COUGH,), (NO_COUGH,)], 1 / 3)
    assert shares(CASES[2]) == pytest.approx(expected, abs=0.03)


def test_the_only_case_with_its_answer_keeps_its_facts():
    assert shares(CASES[3]) == {CASES[3].facts: 1}


def test_only_a_rare_line_that_states_no_finding_is_swapped_and_for_that_of_any_case():
    usual = [Case(id=str(n), opening="I smoke.", answer="Gout") for n in range(5)]
    lookalikes, rng = Lookalikes([*CASES, *usual]), random.Random(0)
    openings = {lookalikes.disguised(CASES[2], rng).opening for _ in range(99)}
    assert openings == {f"I am {age}.\n{RASH}" for age in (9, 4, 7, 50)}
    assert lookalikes.disguised(usual[0], rng) == usual[0]
