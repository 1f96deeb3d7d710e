"""A client for OpenAI-compatible endpoints, with bounded retries and concurrency."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, Field, ValidationError
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_attempt,
    wait_random_exponential,
)
from typing_extensions import TypedDict
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from diagtree.inference.config import EndpointConfig
from diagtree.utils.errors import InputError, OutageError

MAX_WAIT_SECONDS = 60
_BACKOFF = wait_random_exponential(multiplier=0.5, max=MAX_WAIT_SECONDS)
Result = TypeVar("Result")


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True)
class Reply:
    text: str
    cut_short: bool


class UnusableReplyError(Exception):
    """Raised by the reader of a reply, to have it asked for again."""


class _Completion(BaseModel):
    class Choice(BaseModel):
        class Content(BaseModel):
            content: str | None

        message: Content | None = None
        text: str | None = None
        finish_reason: str | None = None

    choices: list[Choice] = Field(min_length=1)


class _PassingError(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.wait = 0.0
        with suppress(InvalidHeader):  # it may be in seconds, or a date
            self.wait = min(Retry().parse_retry_after(retry_after), MAX_WAIT_SECONDS)


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), error.wait if isinstance(error, _PassingError) else 0)


class Endpoint:
    """Errors never quote the server's reply, which may echo the key or a patient's data."""

    def __init__(self, config: EndpointConfig) -> None:
        key = os.environ.get(config.api_key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"${config.api_key_env} holds a character that no key has")
        self._config = config
        self._slots = asyncio.Semaphore(config.concurrency)
        self._client = httpx.AsyncClient(
            base_url=config.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=None,
            limits=httpx.Limits(max_connections=config.concurrency),
        )

    async def chat(
        self, messages: list[Message], seed: int, read: Callable[[Reply], Result], **options: Any
    ) -> Result:
        return await self._ask("chat/completions", {"messages": messages, **options}, seed, read)

    async def say(
        self, messages: list[Message], seed: int, clean: Callable[[str], str] = str.strip
    ) -> str:
        """The model's reply, after `clean`. One that is cut short or left empty is retried."""

        def read(reply: Reply) -> str:
            if reply.cut_short:
                limit = self._config.max_tokens
                raise UnusableReplyError(f"the reply did not fit in max_tokens={limit}")
            return _not_empty(clean(reply.text))

        return await self.chat(messages, seed, read)

    async def continue_text(self, prompt: str, stop: str, seed: int) -> str:
        """What follows the prompt, up to `stop` or `max_tokens`. An empty text is retried."""
        request = {"prompt": prompt, "stop": [stop]}
        return await self._ask(
            "completions",
            request,
            seed,
            lambda reply: _not_empty(reply.text.split(stop)[0].strip()),
        )

    async def _ask(
        self, route: str, request: dict[str, Any], seed: int, read: Callable[[Reply], Result]
    ) -> Result:
        attempts = self._config.retries + 1
        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type((_PassingError, UnusableReplyError)),
                stop=stop_after_attempt(attempts),
                wait=_wait,
                reraise=True,
            ):
                with attempt:
                    # The same seed would bring the same unusable reply again.
                    number = attempt.retry_state.attempt_number
                    result = read(await self._call(route, request, seed + number))
        except (_PassingError, UnusableReplyError) as error:
            raise OutageError(f"{self._config.url}: {error} ({attempts} attempts)") from None
        return result

    async def _call(self, route: str, request: dict[str, Any], seed: int) -> Reply:
        config = self._config
        request = {
            "model": config.model,
            "temperature": config.temperature,
            "max_tokens": config.max_tokens,
            "seed": seed % 2**31,
            **request,
        }
        try:
            async with self._slots, asyncio.timeout(config.timeout):
                response = await self._client.post(route, json=request)
        except (httpx.RequestError, TimeoutError) as error:
            raise _PassingError(type(error).__name__) from None
        status = (
            f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
        )
        if response.is_server_error or response.status_code in (408, 409, 429):
            raise _PassingError(status, response.headers.get("Retry-After", ""))
        advice = (
            f"Check the address, the model name {config.model!r}, max_tokens, and the key in "
            f"${config.api_key_env}"
        )
        if response.status_code in (400, 413, 422):
            # This case may be at fault: too long, or caught by a filter. If not, all will fail.
            raise OutageError(f"{config.url}: {status}. If it is not this case's fault: {advice}")
        if not response.is_success:
            raise InputError(f"{config.url}: {status}. {advice}")
        try:
            choice = _Completion.model_validate_json(response.content).choices[0]
        except ValidationError:
            choice = None
        if choice is None or (choice.message is None and choice.text is None):
            raise _PassingError("the reply is not a completion")
        text = choice.message.content if choice.message else choice.text
        return Reply(text or "", cut_short=choice.finish_reason == "length")

    async def aclose(self) -> None:
        await self._client.aclose()


def _not_empty(text: str) -> str:
    if not text:
        raise UnusableReplyError("an empty reply")
    return text
