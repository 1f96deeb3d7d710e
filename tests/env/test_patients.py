"""Both patients, and the endpoint client behind the LLM one."""

import asyncio
import json
import socket
import threading
from contextlib import aclosing

import pytest

from diagtree.config import Limits
from diagtree.env.consultation import Chart, Consultation
from diagtree.env.patients import CANNOT_ANSWER, FactsPatient, make_patient
from diagtree.toy.clinic import question_about, statement
from diagtree.utils.concurrency import run_each
from diagtree.utils.errors import InputError, OutageError
from helpers import CASE, make_config

CHART = Chart(CASE.opening, CASE.facts)


def with_patient(server, work, **settings):
    async def run():
        config = make_config(*server.overrides("patient", **settings)).patient
        async with aclosing(make_patient(config)) as patient:
            return await work(patient)

    return asyncio.run(run())


def ask(server, **settings):
    return with_patient(server, lambda patient: patient.respond(CHART, "Fever?", 7), **settings)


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
    state = with_patient(
        server, lambda p: Consultation(case, "Diagnose.", 4).step(reply, p, None, 0)
    )

    assert state.turns[0].observation == "No fever."
    assert "GOLD-CANARY" not in json.dumps(state.messages())
    [request] = server.requests
    assert "CANARY" not in json.dumps(request)
    assert all(fact in request["messages"][0]["content"] for fact in case.facts)


def test_the_settings_and_the_key_reach_the_endpoint(server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("CLINIC_KEY", "secret")
    ask(server)
    ask(server, model="other", temperature=0.1, max_tokens=9, api_key_env="CLINIC_KEY")
    sent = [(r["model"], r["temperature"], r["max_tokens"]) for r in server.requests]
    assert sent == [("remote", 0.8, 1024), ("other", 0.1, 9)]
    assert server.keys == [None, "Bearer secret"]


CUT_SHORT = {"choices": [{"message": {"content": "I ha"}, "finish_reason": "length"}]}
FAILURES = [
    (500, "Internal error", {}),
    (429, "Slow down", {"Retry-After": "0"}),
    (200, "<html>", {}),
    (200, json.dumps({"choices": []}), {}),
    (200, json.dumps(CUT_SHORT), {}),
    "<think>only thoughts</think>",
]


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_is_retried_within_bounds_and_never_becomes_dialogue(server, failure):
    server.script(failure, failure, "No fever.")
    assert ask(server, retries=2) == "No fever."
    server.script(failure, failure, "No fever.")
    with pytest.raises(OutageError, match="2 attempts"):
        ask(server, retries=1)


def test_a_slow_or_absent_server_is_an_outage(server):
    released = threading.Event()
    server.reply = lambda request: released.wait(30) and "Late."
    with pytest.raises(OutageError, match="TimeoutError"):
        ask(server, timeout=0.05, retries=0)
    released.set()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(OutageError, match="ConnectError"):
            ask(server, url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1", retries=0)


def test_a_refused_request_costs_only_its_case_even_if_it_is_the_first(server):
    server.script((400, "Filtered", {}))
    with pytest.raises(OutageError, match=r"HTTP 400.*the model name"):
        ask(server)


def test_a_refused_key_is_not_retried_or_repeated(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.script((401, "Incorrect key sk-secret", {}))
    with pytest.raises(InputError, match=r"HTTP 401.*OPENAI_API_KEY") as caught:
        ask(server)
    assert "sk-secret" not in str(caught.value)


@pytest.mark.parametrize("key", ["sk-sécret", "sk-sec\nret"])
def test_a_key_that_cannot_be_sent_is_refused_without_being_shown(server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(InputError, match="OPENAI_API_KEY") as caught:
        ask(server)
    assert "sk-" not in str(caught.value)


@pytest.mark.parametrize("concurrency", [2, 4])
def test_calls_overlap_up_to_the_limit(server, concurrency):
    together, lock, active, seen = threading.Barrier(concurrency), threading.Lock(), [], []

    def reply(request):
        with lock:
            active.append(request)
            seen.append(len(active))
        together.wait(30)
        with lock:
            active.pop()
        return "Yes."

    async def many(patient):
        return await asyncio.gather(*(patient.respond(CHART, "Fever?", n) for n in range(12)))

    server.reply = reply
    assert with_patient(server, many, concurrency=concurrency, retries=0) == ["Yes."] * 12
    assert max(seen) == concurrency


def test_cases_lost_to_an_outage_are_dropped_until_they_pass_the_allowed_share():
    async def work(number):
        if number % 4 == 0:
            raise OutageError("down")
        return number

    def run(share):
        limits = Limits(concurrency=3, max_failed_share=share)
        return asyncio.run(run_each(work, range(8), "round", limits))

    assert run(0.25) == [1, 2, 3, 5, 6, 7]
    with pytest.raises(OutageError, match="2 of 8 cases failed: down"):
        run(0.2)


def test_a_dead_endpoint_is_given_up_on_early_whatever_share_may_fail():
    async def work(number):
        raise OutageError("down")

    with pytest.raises(OutageError, match="stopped after 20 of 1000"):
        asyncio.run(run_each(work, range(1000), "", Limits(concurrency=2, max_failed_share=1.0)))
