"""One request to a server, through the `openai` client, which retries what may pass."""

import asyncio
import os
from http.client import responses
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from diagtree.inference import refusals
from diagtree.inference.config import EndpointConfig
from diagtree.inference.refusals import BAD_REQUEST, Body, ContextOverflowError, RefusedError
from diagtree.inference.replies import UnusableReplyError
from diagtree.utils.errors import InputError, OutageError
from diagtree.utils.terminal import notify

# Where a 429 does not say. Limits are by the minute, and the client's own waits sum to seconds.
RATE_LIMIT_SECONDS = 20


class Client:
    def __init__(self, config: EndpointConfig) -> None:
        key = os.environ.get(config.api_key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"${config.api_key_env} holds a character that no key has")
        address = urlsplit(config.url)
        query = dict(parse_qsl(address.query))
        self.refused: set[str] = set()
        self._config = config
        self._headers: dict[str, Any] = {}
        if not key:
            self._headers["Authorization"] = openai.omit
        elif "api-version" in query:  # Azure
            self._headers["api-key"] = key
        self._openai = openai.AsyncOpenAI(
            base_url=address._replace(query="").geturl(),
            default_query=query,
            api_key=key or "none",
            timeout=config.timeout,
            max_retries=config.retries,
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False, event_hooks={"response": [self._before_any_retry]}
            ),
        )

    async def post(self, route: str, request: Body) -> str:
        """The reply's body. What the server refuses is left out, and for good once that has
        helped: an error that echoes a patient's temperature names no parameter."""
        config, refused = self._config, set(self.refused)
        while True:
            body = refusals.without(refused, request) | config.extra_body
            try:
                reply = await self._openai.post(
                    route, cast_to=str, body=body, options={"headers": self._headers}
                )
                break
            except openai.APIConnectionError as error:
                raise self._outage(type(error).__name__) from None
            except openai.APIStatusError as error:
                words = refusals.words_of(error.response.text)
                name = refusals.blamed(words, body, config.extra_body)
                if error.status_code not in BAD_REQUEST or not name:
                    raise self._failure(error.status_code, words) from None
                refused.add(name)
        for name in sorted(refused - self.refused):
            notify(f"{config.url}: {config.model} refuses {name}, so requests go without it")
        self.refused |= refused
        return reply

    async def aclose(self) -> None:
        await self._openai.close()

    async def _before_any_retry(self, response: Any) -> None:
        """Raises for an error that no retry can mend, whatever its status."""
        config, status = self._config, response.status_code
        try:
            async with asyncio.timeout(config.timeout):  # the client's own is for each chunk
                await response.aread()
        except TimeoutError:
            raise UnusableReplyError("the reply did not end in time") from None
        words = refusals.words_of(response.text)
        if refusals.is_out_of_credit(status, words):
            raise InputError(
                f"{config.url}: the account has used up its quota or credit. Check the billing "
                f"of the key in ${config.api_key_env}"
            )
        # A 500 is retried first: llama.cpp says the same when other requests fill its cache.
        if status < 500 and refusals.is_overflow(status, words):
            raise self._overflow()
        if status == 429:
            response.headers.setdefault("Retry-After", str(RATE_LIMIT_SECONDS))

    def _overflow(self) -> ContextOverflowError:
        config = self._config
        return ContextOverflowError(
            f"{config.url}: the request and max_tokens={config.max_tokens} overflow the context "
            f"of {config.model}"
        )

    def _outage(self, cause: str) -> OutageError:
        return OutageError(f"{self._config.url}: {cause} ({self._config.retries + 1} attempts)")

    def _failure(self, status: int, words: str) -> Exception:
        config, cause = self._config, f"HTTP {status} {responses.get(status, '')}".strip()
        if refusals.is_overflow(status, words):
            return self._overflow()
        if refusals.is_moderated(status, words):
            return RefusedError(f"{config.url}: {cause}, as its moderation flagged the request")
        if status >= 500 or status in (408, 409, 429):
            return self._outage(cause)
        advice = (
            f"Check the address, the model name {config.model!r}, max_tokens, and the key in "
            f"${config.api_key_env}"
        )
        if status not in BAD_REQUEST:
            return InputError(f"{config.url}: {cause}. {advice}")
        ours = [*config.extra_body, "content_filter", "response_format", "tool_choice", "tools"]
        if named := [name for name in ours if name in words]:
            cause += f", which names {named[0]}"
        # This case may be at fault. If not, all will fail.
        return RefusedError(f"{config.url}: {cause}. If it is not this case's fault: {advice}")
