"""A server's completion, in any of the shapes that servers give it, as one `Reply`."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from diagtree.utils.text import without_thinking

Void = Literal["context_overflow", "only_reasoning", "only_tool_calls"]
_FINISHED = {"", "stop", "stop_sequence", "eos", "eos_token", "end_turn", "complete"}
_CALLED = {"tool_calls", "tool_use", "function_call"}
_OUT_OF_ROOM = {"length", "max_tokens", "model_length", "model_context_window_exceeded"}
_CUT_SHORT = _OUT_OF_ROOM | {"repetition"}  # vLLM stops a loop before it has used all the room


class UnusableReplyError(Exception):
    """Raised by the reader of a reply, to have it asked for again."""


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None

    def tokens(self) -> tuple[int, int] | None:
        """Read and written. Gemini counts its thinking in the total alone."""
        if self.prompt_tokens is None or self.completion_tokens is None:
            return None
        rest = (self.total_tokens or 0) - self.prompt_tokens
        return self.prompt_tokens, max(self.completion_tokens, rest)


class ToolCall(BaseModel):
    """Its other fields are kept, as Gemini wants its signature back."""

    class Function(BaseModel):
        name: str = ""
        arguments: str | dict[str, Any] | None = None

    model_config = ConfigDict(extra="allow")

    id: str | None = None
    function: Function = Function()


@dataclass(frozen=True)
class Reply:
    text: str
    """Without any reasoning that the server gave apart."""
    cut_short: bool
    void: Void | None = None
    """Why there is no text, unless the model simply said nothing."""
    tool_calls: tuple[ToolCall, ...] = ()
    tokens: tuple[int, int] | None = None
    served_by: str = ""
    """What the server calls its model."""
    refusal: str = ""
    """The words in which the model declined. There is then no text."""


class _Part(BaseModel):
    type: str = "text"
    text: str | None = None
    thought: bool | None = None
    refusal: str | None = None

    @property
    def is_said(self) -> bool:
        return self.type in ("text", "output_text") and not self.thought


class _Message(BaseModel):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    reasoning_details: Any = None
    tool_calls: list[ToolCall] | None = None
    function_call: Any = None

    def parts(self) -> list[_Part]:
        given = self.content if isinstance(self.content, list) else [self.content or ""]
        return [_Part(text=part) if isinstance(part, str) else part for part in given]

    def said(self) -> str:
        return "".join(part.text or "" for part in self.parts() if part.is_said)

    def declined(self) -> str:
        parts = (p.refusal or p.text or "I decline." for p in self.parts() if p.type == "refusal")
        return self.refusal or "".join(parts)

    def void(self) -> Void | None:
        if without_thinking(said := self.said()):
            return None
        if self.tool_calls or self.function_call:
            return "only_tool_calls"
        apart = self.reasoning or self.reasoning_content or self.reasoning_details
        thought = apart or said.strip() or not all(part.is_said for part in self.parts())
        return "only_reasoning" if thought else None


class _Choice(BaseModel):
    message: _Message | None = None
    text: str | None = None
    finish_reason: str | None = None
    error: Any = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    usage: Usage | None = None
    error: Any = None


def read_reply(body: str) -> Reply:
    """Only a reply that the model itself ended, or let run on too long, is the model's own."""
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        raise UnusableReplyError("the reply is not a completion") from None
    choice = completion.choices[0]
    reason = (choice.finish_reason or "").lower()
    if reason not in _FINISHED | _CALLED | _CUT_SHORT:
        shown = reason if re.fullmatch("[a-z_]{1,32}", reason) else "unknown"
        raise UnusableReplyError(f"the server broke off the reply, with finish_reason {shown}")
    # Gemini sends no message if thinking has used all the room.
    is_absent = choice.message is None and choice.text is None and reason not in _CUT_SHORT
    if completion.error or choice.error or is_absent:
        raise UnusableReplyError("the reply is not a completion")
    message = choice.message or _Message(content=choice.text)
    if refusal := message.declined():
        message = _Message()
    return Reply(
        message.said(),
        cut_short=reason in _CUT_SHORT,
        void=message.void(),
        tool_calls=tuple(message.tool_calls or ()),
        tokens=completion.usage.tokens() if completion.usage else None,
        served_by=completion.model or "",
        refusal=refusal,
    )
