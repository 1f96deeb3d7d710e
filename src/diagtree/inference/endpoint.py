"""A model behind an OpenAI-compatible endpoint, asked again until its reply can be used."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from tenacity import (
    AsyncRetrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_random_exponential,
)
from typing_extensions import TypedDict

from diagtree.inference.config import EndpointConfig
from diagtree.inference.replies import Reply, UnusableReplyError, read_reply
from diagtree.utils.errors import OutageError

__all__ = ["Endpoint", "Message", "Reply", "UnusableReplyError"]

_BACKOFF = wait_random_exponential(multiplier=0.5, max=60)
Result = TypeVar("Result")


class Message(TypedDict):
    role: str
    content: str


class Endpoint:
    """Errors never quote the server's reply, which may echo the key or a patient's data."""

    def __init__(self, config: EndpointConfig) -> None:
        from diagtree.inference.client import Client  # importing openai takes a second

        self._config, self._client = config, Client(config)
        self._slots = asyncio.Semaphore(config.concurrency)

    @property
    def refused(self) -> list[str]:
        """The parts of a request that this server has been found not to take."""
        return sorted(self._client.refused)

    async def chat(
        self,
        messages: Sequence[Mapping[str, Any]],
        seed: int,
        read: Callable[[Reply], Result],
        **options: Any,
    ) -> Result:
        request = {"messages": list(messages), **_switches(self._config.thinking), **options}
        return await self._ask("chat/completions", request, seed, read)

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
        attempts, reply = self._config.retries + 1, None
        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type(UnusableReplyError),
                stop=stop_after_attempt(attempts),
                wait=_BACKOFF,
                reraise=True,
            ):
                with attempt:
                    # The same seed would bring the same unusable reply again.
                    number = attempt.retry_state.attempt_number
                    result = read(reply := await self._call(route, request, seed + number))
        except UnusableReplyError as error:
            cause = f"{error}{_why_empty(reply) if reply else ''}"
            raise OutageError(f"{self._config.url}: {cause} ({attempts} attempts)") from None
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
        async with self._slots:
            return read_reply(await self._client.post(route, request))

    async def aclose(self) -> None:
        await self._client.aclose()


def _switches(thinking: bool | None) -> dict[str, Any]:
    """OpenAI, Gemini and Ollama read the first; vLLM and llama.cpp the second."""
    if thinking is None:
        return {}
    return {
        "reasoning_effort": "medium" if thinking else "none",
        "chat_template_kwargs": {"enable_thinking": thinking},
    }


def _why_empty(reply: Reply) -> str:
    if reply.refusal:
        return ", as the model declined"
    return f", as it held {reply.void.replace('_', ' ')}" if reply.void else ""


def _not_empty(text: str) -> str:
    if not text:
        raise UnusableReplyError("an empty reply")
    return text
