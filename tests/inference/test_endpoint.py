"""The endpoint client, as an LLM patient uses it."""

import asyncio
import json
import socket
import threading

import pytest

from diagtree.env.patients import Chart
from diagtree.utils.errors import InputError, OutageError
from helpers import CASE, completion, with_patient

CHART = Chart(CASE.opening, CASE.facts)


def ask(server, **settings):
    return with_patient(server, lambda patient: patient.respond(CHART, "Fever?", 7), **settings)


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
    completion(refusal="I cannot help with that."),
    completion(reasoning_content="I should say no."),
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
    with pytest.raises(OutageError, match="APITimeoutError"):
        ask(server, timeout=0.05, retries=0)
    released.set()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(OutageError, match="APIConnectionError"):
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
