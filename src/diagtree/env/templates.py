"""Chat templates that write a dialogue as it is trained on: each turn only adds to the last.

Some rewrite history. Qwen3's drops the thinking block of every reply but the last, even an empty
one, so a server would show the model dialogues that it never met in training.
"""

import json
from typing import TYPE_CHECKING

from jinja2 import TemplateError

from diagtree.inference.endpoint import Message
from diagtree.utils.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_SYSTEM, _PROMPT, _REPLY, _OBSERVATION = "SYSTEM-HERE", "PROMPT-HERE", "REPLY-HERE", "RESULT-HERE"
_OPEN, _CLOSE = "<think>", "</think>\n\n"
# Anything but a consultation, such as a dialogue with tools, is left to the model's own template.
_WRAPPER = """\
{%- if tools or messages[0].role != 'system' or messages[1:2] | selectattr('role', 'eq', 'user') \
| list | length == 0 -%}OWN{%- else -%}
{{- BEFORE_SYSTEM + messages[0].content + BEFORE_PROMPT + messages[1].content -}}
{%- for message in messages[2:] -%}
{%- if message.role != 'assistant' -%}{{- BEFORE_RESULT + message.content -}}
{%- else -%}{%- set thought = message.reasoning_content or message.reasoning -%}{{- BEFORE_REPLY -}}
{%- if '</think>' in message.content -%}{{- '' if '<think>' in message.content else OPENER -}}
{%- elif thought -%}{{- OPENER + thought.strip() + '\\n</think>\\n\\n' -}}
{%- else -%}{{- NO_THOUGHT -}}{%- endif -%}{{- message.content -}}{%- endif -%}
{%- endfor -%}
{%- if messages[-1].role == 'assistant' -%}{{- AFTER_REPLY -}}
{%- elif add_generation_prompt -%}
{{- BEFORE_REPLY + (NO_THOUGHT if enable_thinking is false else GIVEN) -}}{%- endif -%}
{%- endif -%}"""


def render(tokenizer: "PreTrainedTokenizerBase", messages: list[Message], *, to_reply: bool) -> str:
    try:
        # Without a date, Llama 3's template writes today's, and no run would repeat.
        text: str = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=to_reply, date_string="26 Jul 2024"
        )
    except TemplateError as error:
        raise InputError(f"{tokenizer.name_or_path}: its chat template failed: {error}") from None
    return text


def fix_template(tokenizer: "PreTrainedTokenizerBase", *, thinking: bool) -> None:
    """Replaces the template of a model that can think. Without `thinking`, each reply is begun with
    an empty block. A template that was replaced keeps that choice, unless it is now turned off."""
    roles = ("system", "user", "assistant", "user")
    texts = (_SYSTEM, _PROMPT, _REPLY, _OBSERVATION)
    messages = [Message(role=role, content=text) for role, text in zip(roles, texts, strict=True)]
    opening = render(tokenizer, messages[:2], to_reply=True)
    answered = render(tokenizer, messages[:3], to_reply=False)
    before_system, _, rest = opening.partition(_SYSTEM)
    before_prompt, _, to_reply = rest.partition(_PROMPT)
    before_reply, opens, given = to_reply.partition(_OPEN)
    no_thought = answered.partition(_PROMPT)[2].partition(_REPLY)[0].removeprefix(before_reply)
    if opens:
        no_thought = opens + given if _CLOSE in given else opens + given + _CLOSE
    if not no_thought.startswith(_OPEN):
        return
    whole = render(tokenizer, messages, to_reply=True)
    pieces = {
        "BEFORE_SYSTEM": before_system,
        "BEFORE_PROMPT": before_prompt,
        "BEFORE_REPLY": before_reply,
        "NO_THOUGHT": no_thought,
        "OPENER": f"{_OPEN}\n",
        "AFTER_REPLY": answered.partition(_REPLY)[2],
        "BEFORE_RESULT": whole.partition(_REPLY)[2].partition(_OBSERVATION)[0],
        "GIVEN": opens + given if thinking else no_thought,
    }
    own, (start, _, end) = tokenizer.get_chat_template(), _WRAPPER.partition("OWN")
    for name, text in pieces.items():
        end = end.replace(name, json.dumps(text, ensure_ascii=False))
    if not (thinking and own.startswith(start)):
        tokenizer.chat_template = start + own + end
