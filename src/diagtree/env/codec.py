"""The one place where text becomes tokens, and tokens text.

The chat template is applied to a dialogue's opening only. Each later turn appends the sampled ids
as they are, then the observation between the template's own separators. So a context always
extends the one before it, even under a template that rewrites history, as Qwen3's does.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING

from diagtree.env.templates import render
from diagtree.env.world_text import END_OF_TEXT, SEPARATOR
from diagtree.inference.endpoint import Message
from diagtree.inference.engines import Tokens
from diagtree.utils.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_REPLY, _OBSERVATION = "REPLY-GOES-HERE", "OBSERVATION-GOES-HERE"


class ChatCodec:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self._tokenizer = tokenizer
        special = {
            token.content: token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special
        }
        self._special = re.compile("|".join(map(re.escape, sorted(special, key=len, reverse=True))))
        probe = self._render(
            [
                Message(role="system", content="Consult."),
                Message(role="user", content="Hello."),
                Message(role="assistant", content=_REPLY),
                Message(role="user", content=_OBSERVATION),
            ]
        )
        self._separator = probe.partition(_REPLY)[2].lstrip()
        end = self._special.match(self._separator)
        if not special or end is None or _OBSERVATION not in self._separator:
            raise InputError(
                f"{tokenizer.name_or_path}: its chat template does not end a reply with a "
                "special token"
            )
        self._end_of_reply: int = special[end[0]]
        self._opens_thinking = probe.rstrip().endswith("<think>")
        self._no_thought = "</think>\n\n" if self._opens_thinking else self._empty_thought()
        self.stop_tokens = frozenset({self._end_of_reply, tokenizer.eos_token_id} - {None})
        self._encode = lru_cache(maxsize=16384)(self._encode_text)
        self._encode_prompt = lru_cache(maxsize=1024)(self._encode_text)
        self.encode_reply = lru_cache(maxsize=16384)(self._encode_reply)
        self._decode = lru_cache(maxsize=16384)(tokenizer.decode)

    def encode_prompt(self, messages: Sequence[Message]) -> Tokens:
        """The opening of a dialogue, up to where the first reply starts."""
        plain = [Message(role=m["role"], content=self._as_text(m["content"])) for m in messages]
        return self._encode_prompt(self._render(plain))

    def encode_observation(self, text: str, after: Tokens) -> Tokens:
        """What goes between the reply `after` and the next one."""
        tokens = self._encode(self._separator.replace(_OBSERVATION, self._as_text(text)))
        start = tokens.index(self._end_of_reply)
        return tokens[start + 1 :] if after[-1] == self._end_of_reply else tokens[start:]

    def _encode_reply(self, text: str, *, finished: bool = True) -> Tokens:
        """A reply that the model did not sample: a teacher's, or the start that it is given."""
        if not text.startswith("<think>"):
            text = self._no_thought + text
        elif self._opens_thinking:
            text = text.removeprefix("<think>").lstrip()
        tokens = self._encode_text(self._as_text(text))
        return (*tokens, self._end_of_reply) if finished else tokens

    def decode_reply(self, tokens: Tokens) -> str:
        text: str = self._decode(tokens[:-1] if tokens[-1] in self.stop_tokens else tokens)
        return f"<think>{text}" if self._opens_thinking else text

    def _empty_thought(self) -> str:
        """What the template writes before a last reply that has no thinking, as Qwen3's does."""
        opening = [Message(role="system", content="Consult."), Message(role="user", content="Hi.")]
        whole = self._render([*opening, Message(role="assistant", content=_REPLY)], to_reply=False)
        before, prompt = whole.partition(_REPLY)[0], self._render(opening)
        return before.removeprefix(prompt) if before.startswith(prompt) else ""

    def _render(self, messages: list[Message], *, to_reply: bool = True) -> str:
        return render(self._tokenizer, messages, to_reply=to_reply)

    def _encode_text(self, text: str) -> Tokens:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False))

    def _as_text(self, text: str) -> str:
        """Breaks up any special token's name, so that a case or a patient cannot end a turn."""
        return self._special.sub(lambda name: f"{name[0][0]} {name[0][1:]}", text)


class WorldCodec:
    """For a world model, which continues plain text."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        added = tokenizer.get_added_vocab()
        if SEPARATOR not in added:
            raise InputError(f"{tokenizer.name_or_path}: not a world model: no {SEPARATOR} token")
        self._tokenizer, self._separator = tokenizer, added[SEPARATOR]
        self.end_of_text: int = added.get(END_OF_TEXT, tokenizer.eos_token_id)
        self.stop_tokens = frozenset({self._separator, self.end_of_text})
        self._encode = lru_cache(maxsize=16384)(self._encode_piece)
        self._decode = lru_cache(maxsize=16384)(tokenizer.decode)

    def encode(self, pieces: Sequence[str]) -> Tokens:
        return tuple(chain.from_iterable(map(self._encode, pieces)))

    def decode_result(self, tokens: Tokens) -> str:
        result = tokens[:-1] if tokens[-1] in self.stop_tokens else tokens
        text: str = self._decode(result, skip_special_tokens=True)
        return text.strip()

    def _encode_piece(self, text: str) -> Tokens:
        if text == SEPARATOR:
            return (self._separator,)
        return tuple(
            self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        )
