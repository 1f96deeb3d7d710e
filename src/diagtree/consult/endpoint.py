"""A client for OpenAI-compatible chat endpoints, with bounded retries and concurrency."""

import asyncio
import os
from collections.abc import Callable

import httpx
from pydantic import BaseModel, Field, ValidationError
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_attempt,
    wait_random_exponential,
)

from diagtree.config import EndpointConfig
from diagtree.consult.consultation import Message
from diagtree.errors import InputError, OutageError

MAX_WAIT_SECONDS = 60
_BACKOFF = wait_random_exponential(multiplier=0.5, max=MAX_WAIT_SECONDS)


class _Completion(BaseModel):
    class Choice(BaseModel):
        class Content(BaseModel):
            content: str

        message: Content
        finish_reason: str | None = None

    choices: list[Choice] = Field(min_length=1)


class _PassingError(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.wait = min(int(retry_after), MAX_WAIT_SECONDS) if retry_after.isdecimal() else 0


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_BACKOFF(state), error.wait if isinstance(error, _PassingError) else 0)


class ChatEndpoint:
    """Errors never quote the server's reply, which may echo the key or a patient's data."""

    def __init__(self, config: EndpointConfig) -> None:
        key = os.environ.get(config.api_key_env, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"${config.api_key_env} holds a character that no key has")
        self._config = config
        self._has_answered = False
        self._slots = asyncio.Semaphore(config.concurrency)
        self._client = httpx.AsyncClient(
            base_url=config.url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=None,
            limits=httpx.Limits(max_connections=config.concurrency),
        )

    async def complete(
        self, messages: list[Message], seed: int, clean: Callable[[str], str] = str.strip
    ) -> str:
        """The model's reply, after `clean`. One that is cut short or left empty is retried."""
        attempts = self._config.retries + 1
        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type(_PassingError),
                stop=stop_after_attempt(attempts),
                wait=_wait,
                reraise=True,
            ):
                with attempt:
                    # The same seed would bring the same unusable reply again.
                    reply = clean(
                        await self._call(messages, seed + attempt.retry_state.attempt_number)
                    )
                    if not reply:
                        raise _PassingError("an empty reply")
        except _PassingError as error:
            raise OutageError(f"{self._config.url}: {error} ({attempts} attempts)") from None
        return reply

    async def _call(self, messages: list[Message], seed: int) -> str:
        config = self._config
        request = {
            "model": config.model,
            "messages": messages,
            "temperature": config.temperature,
            "max_tokens": config.max_tokens,
            "seed": seed % 2**31,
        }
        try:
            async with self._slots, asyncio.timeout(config.timeout):
                response = await self._client.post("chat/completions", json=request)
        except (httpx.RequestError, TimeoutError) as error:
            raise _PassingError(type(error).__name__) from None
        status = (
            f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
        )
        if response.is_server_error or response.status_code in (408, 409, 429):
            raise _PassingError(status, response.headers.get("Retry-After", ""))
        if self._has_answered and response.status_code in (400, 413, 422):
            # The settings work, so this case is at fault: too long, or caught by a filter.
            raise OutageError(f"{config.url}: {status}")
        if not response.is_success:
            raise InputError(
                f"{config.url}: {status}. Check the address, the model name {config.model!r}, "
                f"max_tokens, and the key in ${config.api_key_env}"
            )
        self._has_answered = True
        try:
            choice = _Completion.model_validate_json(response.content).choices[0]
        except ValidationError:
            raise _PassingError("the reply is not a chat completion") from None
        if choice.finish_reason == "length":
            raise _PassingError(f"the reply did not fit in max_tokens={config.max_tokens}")
        return choice.message.content

    async def aclose(self) -> None:
        await self._client.aclose()
