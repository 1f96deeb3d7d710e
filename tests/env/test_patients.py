"""The patients, and what reaches them."""

import asyncio
import json

import pytest

from diagtree.env.consultation import Consultation
from diagtree.env.patients import CANNOT_ANSWER, Chart, FactsPatient, question_for
from diagtree.toy.clinic import question_about, statement
from helpers import CASE, take_turn, with_patient

CHART = Chart(CASE.opening, CASE.facts)


def look_up(chart, question):
    return asyncio.run(FactsPatient().respond(chart, question, 0))


@pytest.mark.parametrize(
    ("question", "response"),
    [
        ("Have you had any fevers?", "He denies having a fever."),
        ("Is the pain worse on EXERTION?", "The pain comes on exertion."),
        ("Do you smoke?", CANNOT_ANSWER),
        ("Do you have any?", CANNOT_ANSWER),
        ("pain exertion fever cough rash nausea smoking travel", "He denies having a fever."),
    ],
)
def test_the_facts_patient_gives_one_fact_or_says_that_it_cannot(question, response):
    assert look_up(CHART, question) == response


def test_the_facts_patient_answers_every_question_of_the_clinic_truly(clinic, cases):
    for case in cases[:5]:
        for name in clinic.symptoms:
            present = clinic.evidence(case)[name] == "yes"
            words = clinic.symptoms[name]
            response = look_up(Chart(case.opening, case.facts), question_about(words))
            assert response == statement(words, present)


def test_the_answer_and_the_patients_thoughts_stay_private(server):
    case = CASE.model_copy(update={"options": {}, "answer": "GOLD-CANARY"})
    server.script("<think>THOUGHT-CANARY</think>\n**Patient:** No fever.\nDoctor: It is angina.")
    reply = "<think>DOCTOR-CANARY</think>Question: Any fever?"
    state = with_patient(server, lambda p: take_turn(Consultation(case, "Diagnose.", 4), reply, p))

    assert state.turns[0].observation == "No fever."
    assert "GOLD-CANARY" not in json.dumps(state.messages())
    [request] = server.requests
    assert "CANARY" not in json.dumps(request)
    assert all(fact in request["messages"][0]["content"] for fact in case.facts)


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("I have a fever.", "Do you have a fever?"),
        ("I do not have a fever.", "Do you have a fever?"),
        ("The patient denies having chills.", "Do you have chills?"),
        ("Her blood pressure is 120/80 mm Hg.", "What is your blood pressure?"),
        ("She uses salbutamol more than usual.", "Do you use salbutamol more than usual?"),
        ("Smokes a pipe; drinks little.", "Do you smoke a pipe?"),
        ("He has lost his appetite.", "Have you lost your appetite?"),
        ("He has increased thirst.", "Do you have increased thirst?"),
        ("She has a cough and takes codeine.", "Do you have a cough?"),
        ("She has never smoked.", "Have you ever smoked?"),
        ("He isn't short of breath.", "Are you short of breath?"),
        ("She took aspirin.", "Did you take aspirin?"),
        ("It hurts when he breathes in.", "Does it hurt when you breathe in?"),
        ("The cough is worse at night.", "Is the cough worse at night?"),
        ("There is no rash.", "Is there any rash?"),
        ("Patient's pulse is 90/min.", "What is your pulse?"),
        ("An ECG shows a short QT interval.", "What did an ECG show?"),
        ("He stopped his tablets.", "Is it true that you stopped your tablets?"),
        ("No recent travel.", "Any recent travel?"),
        ("Family history: Asthma", "What about family history?"),
        ("Antacids relieve it.", 'What about "Antacids relieve it"?'),
        ("Characterize your pain: sharp.", "What about characterize pain sharp?"),
    ],
)
def test_a_fact_becomes_a_question(fact, question):
    assert question_for(fact) == question
    assert look_up(Chart("", ("He keeps pigeons.", fact)), question) == fact
