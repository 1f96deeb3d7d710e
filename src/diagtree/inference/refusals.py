"""What a server's error means, and how a request is changed to suit that server.

Servers share no error codes, so their words are read. None is ever shown: they may echo the key,
or a patient's data.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from diagtree.utils.errors import OutageError

Body = dict[str, Any]
BAD_REQUEST = (400, 413, 422)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


def _near(one: str, other: str) -> str:
    """In one sentence, in either order."""
    return rf'(?:{one})[^."]{{0,60}}(?:{other})|(?:{other})[^."]{{0,60}}(?:{one})'


_TEXT = "(?:prompt|input|messages?|conversation|request)"
_SIZE = rf"context|tokens\b|token (?:count|limit)|{_TEXT}[ _]length|length of the {_TEXT}"
_SAYS_TOO_LONG = _any_of(
    _near(_SIZE, "exceed|overflow|too (?:long|large|many)|(?:longer|larger|greater) than"),
    rf"{_TEXT}[ _](?:is |are |was )?(?:too[ _]long|longer than)",
    r"maximum context length is",
)
_NAMES_A_LIMIT = _any_of(
    _near(_SIZE, r"maximum|limit|at most|less than|<=|should be \[|reduce|shorten"),
    r"context[ _](?:length|window|size)|(?:available|model'?s?)[ _]context",
    r"max(?:imum)?[ _]model[ _]len|\bn_ctx\b",
    r"tokens must be at least 1, got (?:-|0)",  # vLLM, of the room that the prompt leaves
)
_OVERLOADED = _any_of(r"rate[ _-]?limit|per[ _]?min|out of memory|deadline|timed? ?out")
_NO_CREDIT = _any_of(
    r"insufficient[ _](?:quota|balance|credit|funds)|billing_(?:hard_limit|not_active)",
    r"credit[ _]balance|out of credit|exceeded_current_quota|PerDay",
)
# A limit by the minute may be worded in the same way, but then says that it will pass.
_SPENT = _any_of(r"quota.{0,100}billing", r"(?<!token.)budget[ _](?:has been )?exceeded")
_WILL_PASS = _any_of(r"minute|second|hour|rate[ _-]?limit|retry|try again|RESOURCE_EXHAUSTED")
_MODERATED = _any_of(r"moderat|flagged|guardrail|content[ _](?:filter|policy|safety)")
_SYSTEM = "the system role"
_SIGNS = {
    name: re.compile(rf"\b{name}\b", re.IGNORECASE)
    for name in ("max_tokens", "temperature", "seed", "stop", "reasoning_effort")
} | {
    "chat_template_kwargs": re.compile("chat_template_kwargs|enable_thinking"),
    _SYSTEM: re.compile(r"system (?:role|message|prompt)|'system'|developer instruction", re.I),
}


class RefusedError(OutageError):
    """The server will not take this request, however often it is sent."""


class ContextOverflowError(RefusedError):
    """The request is longer than the model's context."""


def words_of(body: str) -> str:
    """An error's own words, with the parameter that it names first. Empty for a completion."""
    try:
        error = json.loads(body)
    except ValueError:
        return body
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or ("" if "choices" in error else error)
    return (
        f"{error.get('param') or ''} {json.dumps(error)}" if isinstance(error, dict) else str(error)
    )


def is_overflow(status: int, words: str) -> bool:
    """Where the request is blamed, naming a limit on its length is enough. A server that is itself
    in trouble may mention its context too, so it must say that this was exceeded."""
    if _OVERLOADED.search(words):
        return False
    if status in BAD_REQUEST:
        return status == 413 or bool(_SAYS_TOO_LONG.search(words) or _NAMES_A_LIMIT.search(words))
    return status in (200, 500) and bool(_SAYS_TOO_LONG.search(words))


def is_out_of_credit(status: int, words: str) -> bool:
    if status == 402 or _NO_CREDIT.search(words):
        return True
    return status in (400, 403, 429) and bool(_SPENT.search(words)) and not _WILL_PASS.search(words)


def is_moderated(status: int, words: str) -> bool:
    """Whether it is this request's text that is forbidden, and not the key."""
    return status == 403 and bool(_MODERATED.search(words))


def blamed(words: str, body: Body, fixed: Collection[str]) -> str | None:
    """The first part of the request that the error names, of those that we can do without."""
    sent = set(body) - set(fixed)
    if any(message["role"] == "system" for message in body.get("messages", ())):
        sent.add(_SYSTEM)
    named = {name: sign.search(words) for name, sign in _SIGNS.items() if name in sent}
    places = {name: found.start() for name, found in named.items() if found}
    return min(places, key=places.__getitem__, default=None)


def without(refused: Collection[str], body: Body) -> Body:
    """The limit on tokens goes by its newer name, and the system prompt joins the next message."""
    suited = {name: value for name, value in body.items() if name not in refused}
    if "max_tokens" in refused:
        suited["max_completion_tokens"] = body["max_tokens"]
    if _SYSTEM in refused and body["messages"][0]["role"] == "system":
        system, first, *rest = body["messages"]
        joined = first | {"content": f"{system['content']}\n\n{first['content']}"}
        suited["messages"] = [joined, *rest]
    return suited
