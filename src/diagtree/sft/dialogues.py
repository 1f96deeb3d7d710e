"""SFT dialogues, and the file that holds them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from diagtree.data.limits import MAX_ITEMS, MAX_RECORD_CHARACTERS
from diagtree.env.consultation import Message
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_jsonl, write_jsonl


@dataclass(frozen=True)
class Dialogue:
    """A system message, the prompt, then replies and observations in turn, ending on a reply."""

    origin: str
    messages: list[Message]


class _DialogueRecord(BaseModel):
    class Entry(BaseModel):
        role: Literal["system", "user", "assistant"]
        content: str

    messages: list[Entry]
    version: Literal[1] = 1
    origin: str = ""


def read_dialogues(path: Path, instructions: str) -> list[Dialogue]:
    """A dialogue without a system message gets `instructions`."""
    dialogues = []
    for line, record in read_jsonl(path, MAX_RECORD_CHARACTERS):
        origin = f"{path}:{line}"
        if isinstance(entries := record.get("messages"), list) and len(entries) > MAX_ITEMS:
            raise InputError(f"{origin}: messages has more than the limit of {MAX_ITEMS:,} items")
        try:
            parsed = _DialogueRecord.model_validate(record)
        except ValidationError as error:
            raise InputError(f"{origin}: {explain(error)}") from None
        messages = [Message(role=entry.role, content=entry.content) for entry in parsed.messages]
        if not messages or messages[0]["role"] != "system":
            messages.insert(0, Message(role="system", content=instructions))
        roles = [message["role"] for message in messages[1:]]
        if not roles or roles != ["user", "assistant"] * (len(roles) // 2):
            raise InputError(f"{origin}: user and assistant must alternate, the assistant last")
        dialogues.append(Dialogue(parsed.origin or origin, messages))
    if not dialogues:
        raise InputError(f"{path}: there are no dialogues")
    return dialogues


def save_dialogues(dialogues: Iterable[Dialogue], path: Path) -> None:
    write_jsonl(path, ({"messages": one.messages, "origin": one.origin} for one in dialogues))
