"""SFT dialogues: the file that holds them, and the chains of tokens that they become."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from diagtree.data.case import MAX_ITEMS, MAX_RECORD_CHARACTERS
from diagtree.env.codec import ChatCodec
from diagtree.env.config import ConsultConfig
from diagtree.env.differential import up_to_first_name
from diagtree.inference.endpoint import Message
from diagtree.rl.tree import Node, Tree
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_jsonl, write_jsonl
from diagtree.utils.terminal import notify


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


def as_chain(dialogue: Dialogue, codec: ChatCodec, context_tokens: int) -> Tree:
    """The dialogue in the very tokens that a consultation would give it.

    One that is too long is cut after a reply, so that it ends on a node that is not terminal.
    """
    opening, rest = dialogue.messages[:2], [m["content"] for m in dialogue.messages[2:]]
    node = root = Node(observation_tokens=codec.encode_prompt(opening))
    length = len(root.observation_tokens)
    for reply, observation in zip(rest[::2], [*rest[1::2], None], strict=True):
        child = Node(reply_tokens=codec.encode_reply(reply), terminal=observation is None)
        if child.terminal and (named := up_to_first_name(reply)) != reply:
            start = codec.encode_reply(named, finished=False)
            child.afterword = len(child.reply_tokens) - len(start)
        if (length := length + len(child.reply_tokens)) > context_tokens:
            if node is root:
                raise InputError(
                    f"{dialogue.origin}: its prompt and first reply have {length} tokens, "
                    f"more than consult.context_tokens={context_tokens}"
                )
            node.observation_tokens = ()
            break
        if observation is not None:
            child.observation_tokens = codec.encode_observation(observation, child.reply_tokens)
            length += len(child.observation_tokens)
        node.children.append(child)
        node = child
    return Tree(dialogue.origin, root)


def as_chains(dialogues: Sequence[Dialogue], codec: ChatCodec, limits: ConsultConfig) -> list[Tree]:
    """It warns of what does not fit."""
    chains = [as_chain(dialogue, codec, limits.context_tokens) for dialogue in dialogues]
    longest = [max(len(node.reply_tokens) for node in chain.nodes()) for chain in chains]
    if too_long := sum(length > limits.reply_tokens for length in longest):
        notify(
            f"warning: {too_long} of {len(chains)} dialogues teach a reply that would be cut off "
            f"and count as unanswered; consult.reply_tokens={max(longest)} would fit them all"
        )
    if cut := count_cut(chains):
        notify(f"warning: {cut} dialogues are cut at a turn, to fit in consult.context_tokens")
    return chains


def count_cut(chains: Sequence[Tree]) -> int:
    return sum(not chain.nodes()[-1].terminal for chain in chains)
