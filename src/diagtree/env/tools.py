"""Acting through tool calls: another way to parse a reply into an action."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from diagtree.env import differential
from diagtree.env.actions import Action, Answer, Ask, Order, Treat, Unparsed
from diagtree.env.consultation import Consultation
from diagtree.inference.replies import ToolCall

INSTRUCTION = "In place of writing such a reply, call the tool that does the same."


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    argument: str
    kind: type[Action]
    marker: str
    """How a reply does the same in words, which is what a transcript holds."""

    def schema(self) -> dict[str, Any]:
        parameters = {
            "type": "object",
            "properties": {self.argument: {"type": "string"}},
            "required": [self.argument],
        }
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


_TOOLS = [
    Tool(
        "ask_patient",
        "Ask the patient one question.",
        "question",
        Ask,
        Ask.marker,
    ),
    Tool(
        "order_exam",
        "Order one examination or test, and get its result.",
        "exam",
        Order,
        "The following investigation should be performed:",
    ),
    Tool(
        "give_treatment",
        'Give one treatment, and learn its outcome. You may add "Prognosis:" and a chance in %.',
        "treatment",
        Treat,
        Treat.marker,
    ),
    Tool(
        "give_answer",
        "End the consultation with one diagnosis or, if there are options, one of them.",
        "answer",
        Answer,
        Answer.marker,
    ),
]


def tools_for(state: Consultation) -> list[dict[str, Any]]:
    *others, answer = _TOOLS
    if state.ranked:
        answer = replace(answer, description=f"End the consultation. {differential.INSTRUCTION}")
    return [tool.schema() for tool in (*(t for t in others if state.allows(t.kind)), answer)]


def parse_call(call: ToolCall) -> tuple[str, Action]:
    """The call in words, and its action."""
    name, arguments = call.function.name, call.function.arguments
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = json.loads(arguments)
    for tool in _TOOLS:
        text = arguments.get(tool.argument) if isinstance(arguments, dict) else None
        if tool.name == name and isinstance(text, str) and (text := text.strip()):
            action = Treat(text).with_prognosis_in(text) if tool.kind is Treat else tool.kind(text)
            return f"{tool.marker} {text}", action
    unread = f"{name}({call.function.arguments})"
    return unread, Unparsed(unread)
