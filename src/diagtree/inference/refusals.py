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

_OVERFLOW = re.compile(
    r"context[ _](?:length|window|limit|overflow)|max(?:imum)?[ _]model[ _]len"
    r"|(?:available|maximum|model'?s?|exceeds?(?: the)?)[ _]context\b|exceed_context"
    r"|(?:prompt|input|messages?|conversation|request)[ _](?:is |are |was )?too[ _]long"
    r"|too many (?:input |prompt )?tokens|input token count|`inputs` (?:tokens|must have less)"
    r"|(?:prompt|input)\b[^.]{0,60}\b(?:exceed|longer than)[^.]{0,60}(?:tokens|length)",
    re.IGNORECASE,
)
# Not the bare word "quota", which a limit by the minute uses too.
_NO_CREDIT = re.compile(
    r"insufficient[ _](?:quota|balance|credit|funds)|billing_(?:hard_limit|not_active)"
    r"|credit[ _]balance|out of credit|exceeded_current_quota|PerDay",
    re.IGNORECASE,
)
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
    return status not in (401, 403, 404, 429) and bool(_OVERFLOW.search(words))


def is_out_of_credit(status: int, words: str) -> bool:
    return status == 402 or bool(_NO_CREDIT.search(words))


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
