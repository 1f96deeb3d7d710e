"""What an exported model's folder says about it: how to talk to it, and how it was made."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from diagtree.env import differential
from diagtree.env.actions import ACTION_SETS, Actions, Answer, Order
from diagtree.env.config import EnvConfig
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_json
from diagtree.utils.fingerprint import ABOUT
from diagtree.utils.provenance import Provenance


class ModelProtocol(BaseModel):
    """The prompt, the actions and the limits that a model was trained with."""

    actions: Actions
    max_turns: int
    instructions: dict[Actions, str]
    reply_tokens: int
    context_tokens: int
    thinking: bool
    answer: Literal["one", "differential"] = "one"
    reply_format: dict[str, str]
    """How it writes each action, for programs other than ours. Any `differential` is the last line
    of the instructions."""

    @classmethod
    def of(cls, config: EnvConfig) -> Self:
        kinds = ACTION_SETS[config.actions]
        answer = Answer.diagnosis_marker if Order in kinds else Answer.marker
        formats = {kind.name: kind.hint for kind in kinds} | {"answer": f'"{answer}" and an answer'}
        if config.consult.answer == "differential":
            formats["differential"] = differential.INSTRUCTION
        own = config.consult.model_dump(include=set(cls.model_fields))
        return cls(actions=config.actions, max_turns=config.max_turns, reply_format=formats, **own)

    def settings(self) -> dict[str, Any]:
        """By their whole keys."""
        limits = self.model_dump(include={"reply_tokens", "context_tokens", "thinking", "answer"})
        texts = {f"instructions.{name}": text for name, text in self.instructions.items()}
        consult = {f"consult.{key}": value for key, value in (texts | limits).items()}
        return {"actions": self.actions, "max_turns": self.max_turns, **consult}


class Parent(BaseModel):
    name: str
    """On the hub, or its folder's."""
    weights: str


class About(BaseModel):
    version: Literal[1] = 1
    protocol: ModelProtocol
    weights: str
    parent: Parent | None
    """The model that it started from, unless that was nothing."""
    made_by: dict[str, Provenance]
    """By stage."""


def read_about(model: Path) -> About | None:
    """None for a model that others made, or that version 1 exported."""
    try:
        return About.model_validate(read_json(path)) if (path := model / ABOUT).exists() else None
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
