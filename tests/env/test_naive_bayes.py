"""The naive Bayes doctor, on records whose right question is known."""

import pytest

from diagtree.data.case import Case
from diagtree.env.environment import begin
from diagtree.env.naive_bayes import NaiveBayes, NaiveBayesDoctor
from diagtree.env.patients import question_for
from helpers import in_env


def patient(number, answer, *facts, opening="I feel ill."):
    return Case(id=str(number), opening=opening, answer=answer, facts=facts)


def consulted(cases, case, turns):
    doctor = NaiveBayesDoctor(NaiveBayes(cases))

    def work(env):
        return doctor.consult(begin(case, env.config), env.visit(case, 0), 0)

    end = in_env(work, "actions=ask", "patient=exact", f"max_turns={turns}")
    return [turn.action.text for turn in end.turns[:-1]], end.answer


def test_it_asks_what_tells_most_however_many_commoner_questions_there_are():
    common = [f"I have sign {number}." for number in range(200)]
    cases = [patient(n, "Flu", *common) for n in range(10)]
    cases += [patient(n, "Measles", *common, "I have spots.") for n in range(10, 20)]
    assert consulted(cases, cases[0], 2) == (["Do you have spots?"], "Flu")
    assert consulted(cases, cases[-1], 2) == (["Do you have spots?"], "Measles")


def test_it_tells_a_questions_responses_apart_and_takes_a_new_one_as_rare():
    cases = [patient(n, "Gout", "Where is it? Toe.") for n in range(6)]
    cases += [patient(n, "Angina", "Where is it? Chest.") for n in range(6)]
    cases += [patient(n, "Shingles", f"Where is it? Rib {n}.") for n in range(6)]
    new = patient(9, "Shingles", "Where is it? Ear.")
    assert [consulted(cases, one, 2)[1] for one in (cases[0], cases[6], new)] == [
        "Gout",
        "Angina",
        "Shingles",
    ]


def test_it_reads_the_opening_and_does_not_ask_about_it():
    cases = [patient(n, "Flu", "I have aches.", opening="I have chills.") for n in range(5)]
    cases += [patient(n, "Cold", "I have chills.", opening="I have aches.") for n in range(9)]
    assert consulted(cases, cases[0], 1) == ([], "Flu")
    assert consulted(cases, cases[0], 9) == (["Do you have aches?"], "Flu")


def test_without_any_facts_it_gives_the_commonest_answer():
    cases = [patient(n, answer) for n, answer in enumerate(["Flu", "Cold", "Cold"])]
    assert consulted(cases, cases[0], 3) == ([], "Cold")


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("Have you been abroad (in 4 weeks)? Asia, Africa.", "Have you been abroad (in 4 weeks)?"),
        ("Avez-vous de la fièvre ? Oui.", "Avez-vous de la fièvre ?"),
    ],
)
def test_a_fact_from_a_questionnaire_has_its_own_question(fact, question):
    assert question_for(fact) == question
