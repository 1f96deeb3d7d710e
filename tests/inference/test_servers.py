"""The ways in which servers differ, each scripted from its documented behaviour."""

import asyncio
import json
from contextlib import aclosing

import pytest

from diagtree.env.doctors import RemoteDoctor, ToolDoctor
from diagtree.env.environment import begin
from diagtree.eval.protocols import at_once, end_to_end
from diagtree.inference.config import EndpointConfig
from diagtree.utils.errors import InputError, OutageError
from diagtree.utils.text import without_thinking
from helpers import CASE, EXAM_CASE, completion, http_error, in_env, make_config

ASK, ANSWER = "Question: Any fever?", "Final Answer: A"
SETTINGS = {"api_key_env": "CLINIC_KEY", "timeout": 30.0, "retries": 2, "concurrency": 4}


@pytest.fixture
def consult(server):
    def run(case=CASE, kind=RemoteDoctor, protocol=end_to_end, times=1, **settings):
        settings = {"url": server.url, **SETTINGS, **settings}
        config = EndpointConfig(model="m", temperature=0.0, max_tokens=64, **settings)

        async def work(env):
            async with aclosing(kind(config)) as doctor:
                for _ in range(times):
                    try:
                        [end] = await protocol(begin(case, env.config), doctor, env, 0)
                    except OutageError as error:
                        end = error
                return end

        return in_env(work)

    return run


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client asks to sleep, which then pass at once."""
    asked = []
    monkeypatch.setattr("anyio.sleep", lambda seconds: asked.append(seconds) or asyncio.sleep(0))
    return asked


@pytest.mark.parametrize(
    "error",
    [
        http_error(400, "Too big.", code="context_length_exceeded"),
        http_error(400, "'max_tokens' is too large. This model's maximum context length is 512."),
        http_error(400, "The input token count (9001) exceeds the maximum number allowed."),
        http_error(400, "max_tokens must be at least 1, got -7."),
        http_error(400, "The maximum prompt length is 512, and yours has 600 tokens."),
        http_error(400, "This request exceeded the token limit of 512"),
        http_error(400, "Shorten the length of the conversation."),
        http_error(422, "`inputs` tokens + `max_new_tokens` must be <= 512"),
        (413, "<html>Payload Too Large</html>", {}),
        http_error(200, "prompt is too long: 9001 tokens > 8192"),
    ],
)
def test_an_overflow_is_a_wrong_case_with_its_own_ending(server, consult, error):
    server.script(ASK, error, error)
    for end in (consult(), consult(protocol=at_once)):
        assert (end.ended, end.correct) == ("context_overflow", False)
    assert len(server.requests) == 3


def test_a_servers_own_error_is_an_overflow_only_if_it_outlasts_the_retries(server, consult, waits):
    full = http_error(500, "Context size has been exceeded.")
    server.script(full, full, ANSWER, full, full, full)
    assert [consult().ended for _ in range(2)] == ["answered", "context_overflow"]


@pytest.mark.parametrize(
    "error",
    [
        http_error(429, "Too many tokens, wait."),
        http_error(500, "context deadline exceeded"),
        http_error(503, "Still loading, with a context length of 512"),
        http_error(500, "The worker died. Reduce max_model_len or the context size"),
        http_error(413, "Over the limit of 6000 tokens per minute"),
        http_error(400, "tool_calls[0].id: string too long. Its maximum length is 40"),
        (200, "<html>What is a context window?</html>", {}),
    ],
)
def test_an_outage_in_like_words_is_no_overflow(server, consult, waits, error):
    server.reply = lambda request: error
    assert isinstance(consult(), OutageError)


def call(name, arguments, **fields):
    return {"id": name, "function": {"name": name, "arguments": json.dumps(arguments)}, **fields}


THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Final Answer: B"}]}


@pytest.mark.parametrize(
    ("reply", "ended"),
    [
        (
            completion([{"type": "text", "text": part} for part in ANSWER.partition("A")]),
            "answered",
        ),
        (completion([{"type": "reasoning", "text": "Final Answer: B\n"}, ANSWER]), "answered"),
        (completion(ANSWER, reasoning="Final Answer: B"), "answered"),
        (completion(reasoning=ANSWER), "only_reasoning"),
        (completion([THOUGHT]), "only_reasoning"),
        (completion("<think>Final Answer: A</think>\n"), "only_reasoning"),
        (completion(None, "length", reasoning_content="Well,"), "token_limit"),
        (completion("So so so so", "repetition"), "token_limit"),
        ((200, '{"choices": [{"finish_reason": "length"}]}', {}), "token_limit"),
        (completion(None, "tool_calls", tool_calls=[call("search", {})]), "only_tool_calls"),
    ],
)
def test_only_what_is_said_is_read(server, consult, reply, ended):
    server.script(reply)
    end = consult()
    assert (end.ended, end.correct) == (ended, ended == "answered")
    assert "Answer: B" not in str(end.messages)


@pytest.mark.parametrize(
    "reply",
    [
        completion(refusal="Not for me."),
        completion([{"type": "refusal", "refusal": "Not for me."}]),
    ],
)
def test_a_doctor_who_declines_is_wrong_in_its_own_words(server, consult, reply):
    server.reply = lambda request: reply
    for end in (consult(), consult(protocol=at_once)):
        assert (end.correct, end.messages[2]["content"]) == (False, "Not for me.")


def test_moderation_costs_one_case_and_a_forbidden_key_stops_the_run(server, consult):
    server.script(http_error(403, "This input was flagged."), http_error(403, "No access."))
    assert "moderation" in str(consult())
    with pytest.raises(InputError, match="CLINIC_KEY"):
        consult()


@pytest.mark.parametrize("finish", ["error", "abort", "content_filter", "SAFETY"])
def test_a_reply_that_the_server_broke_off_is_never_scored(server, consult, finish):
    server.reply = lambda request: completion(ANSWER, finish)
    assert f"finish_reason {finish.lower()} (3 attempts)" in str(consult())


def test_refused_parameters_are_learnt_once(server, consult, capsys):
    errors = {
        "max_tokens": http_error(400, "Use max_completion_tokens.", param="max_tokens"),
        "temperature": http_error(400, "Only the default temperature is supported."),
        "seed": (422, json.dumps({"detail": [{"loc": ["body", "seed"], "msg": "extra"}]}), {}),
        "chat_template_kwargs": (400, '[{"error": {"message": "chat_template_kwargs?"}}]', {}),
    }

    def reply(request):
        if request["messages"][0]["role"] == "system":
            return http_error(400, "System role not supported")
        return next((error for name, error in errors.items() if name in request), ANSWER)

    server.reply = reply
    assert consult(times=3, thinking=False).correct
    assert len(server.requests) == 5 + 3
    [message] = (last := server.requests[-1]).pop("messages")
    assert last == {"model": "m", "max_completion_tokens": 64, "reasoning_effort": "none"}
    assert message["content"].startswith("You are a doctor")
    assert CASE.opening in message["content"]
    assert capsys.readouterr().err.count("refuses temperature") == 1


def test_an_error_that_echoes_a_case_teaches_nothing_and_is_not_quoted(server, consult):
    echo = http_error(400, "Blocked: 'Her temperature is 39.'")
    server.script(echo, echo, ANSWER, echo, echo)
    assert consult(times=2).correct
    assert server.requests[-1]["temperature"] == 0
    assert "39" not in str(consult()).partition("/v1")[2]


def test_thinking_and_extra_body_reach_the_server(server, consult):
    server.reply = lambda request: ANSWER
    overrides = ["evaluate.endpoint.extra_body={top_k: 5, reasoning_effort: low}"]
    extra = make_config(*overrides).evaluate.endpoint.extra_body
    for settings in ({}, {"thinking": True}, {"thinking": False, "extra_body": extra}):
        consult(**settings)
    names = ["chat_template_kwargs", "reasoning_effort", "top_k"]
    assert [[request.get(name) for name in names] for request in server.requests] == [
        [None, None, None],
        [{"enable_thinking": True}, "medium", None],
        [{"enable_thinking": False}, "low", 5],
    ]
    server.reply = lambda request: http_error(400, "Unknown: reasoning_effort")
    assert "names reasoning_effort" in str(consult(extra_body=extra))


def test_a_rate_limit_is_waited_out(server, consult, waits):
    limited = http_error(429, "You exceeded your quota for this minute. Check your billing.")
    server.script((429, "", {"Retry-After": "7"}), *[limited] * 3, ANSWER)
    assert consult(retries=4).correct
    assert [round(seconds) for seconds in waits] == [7, 20, 20, 20]


SPENT = "You exceeded your current quota, please check your plan and billing details."


def test_a_quota_that_comes_with_a_delay_is_waited_out(server, consult, waits):
    server.script(
        http_error(429, SPENT, details=[{"retryDelay": "9s"}]),
        http_error(429, "Quota exceeded."),
        ANSWER,
    )
    assert consult().correct


@pytest.mark.parametrize(
    "error",
    [
        http_error(429, "sk-1 is spent", code="insufficient_quota"),
        http_error(402, "sk-1"),
        http_error(429, SPENT),
        http_error(400, "sk-1 has cost 10 of 10", type="budget_exceeded"),
    ],
)
def test_an_account_without_credit_stops_the_run_at_once(server, consult, error):
    server.reply = lambda request: error
    with pytest.raises(InputError, match="quota or credit") as caught:
        consult()
    assert (len(server.requests), "sk-1" in str(caught.value)) == (1, False)


def test_azures_query_follows_the_route_and_its_key_has_its_own_header(
    server, consult, monkeypatch
):
    monkeypatch.setenv("CLINIC_KEY", "secret")
    server.reply, server.route = lambda request: ANSWER, "/v1/deployments/d/{}?api-version=preview"
    assert consult(url=f"{server.url}/deployments/d?api-version=preview").correct
    assert server.last_headers["api-key"] == "secret"
    with pytest.raises(ValueError, match="keys come from the environment"):
        consult(url=f"{server.url}?api-key=secret")


@pytest.mark.parametrize(
    "marked",
    [
        "<thought>{}</thought>{}",
        "<seed:think>{}</seed:think>{}",
        "{}</think>\n{}",
        "[THINK]{}[/THINK]{}",
        "<unused94>thought\n{}<unused95>{}",
        "<|channel>thought\n{}<channel|>{}",
        "\u25c1think\u25b7{}\u25c1/think\u25b7{}",
        "<|begin_of_thought|>{}<|end_of_thought|><|begin_of_solution|>{}<|end_of_solution|>",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
        "analysis{}assistantfinal{}",
        "## Thinking\n\n{}\n\n## Final Response\n\n{}",
    ],
)
def test_thinking_is_dropped_however_it_is_marked(marked):
    assert without_thinking(marked.format("Final Answer: B", ASK)) == ASK
    if opening := marked.partition("{}")[0]:
        assert without_thinking(f"{opening}Final Answer: B") == ""


def test_thinking_is_kept_in_the_transcript_and_not_sent_back(server, consult):
    server.script(first := f"[THINK]Hm.[/THINK]{ASK}", f"Analysis of my reasoning.\n{ANSWER}")
    end = consult()
    assert (end.correct, end.messages[2]["content"]) == (True, first)
    assert server.requests[1]["messages"][2]["content"] == ASK


def test_a_doctor_acts_through_tools(server, consult):
    signed = call("order_exam", {"exam": "Complete blood count"}, extra_content={"signature": "s"})
    server.script(
        completion(None, "tool_calls", tool_calls=[signed, call("order_exam", ["no name"])]),
        "The following investigation should be performed: Abdominal CT",
        completion("So.", "stop", tool_calls=[call("give_answer", {"answer": "Appendicitis"})]),
    )
    end = consult(EXAM_CASE, ToolDoctor)
    assert (end.correct, end.turns) == (True, 4)
    assert [exam.exam for exam in end.exams] == ["Complete blood count", "Abdominal CT"]
    last = server.requests[-1]
    assert [tool["function"]["name"] for tool in last["tools"]] == ["order_exam", "give_answer"]
    called, result, reminder, *in_words = last["messages"][2:]
    assert (called["tool_calls"][0], result["tool_call_id"]) == (signed, "order_exam")
    assert "Leukocytes: 15" in result["content"]
    assert (reminder["role"], reminder["content"][:10]) == ("tool", "Reply with")
    assert [message["role"] for message in in_words] == ["assistant", "user"]
