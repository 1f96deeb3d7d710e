"""The dialogue tree. A chain is a tree too, and so is an SFT dialogue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

FORMAT_VERSION = 1


class Decision(StrEnum):
    """What became of a node's candidate replies."""

    BRANCH = "branch"
    PRUNE = "prune"
    BYPASS = "bypass"
    BUDGET = "budget"
    LAST_TURN = "last_turn"


@dataclass(frozen=True, slots=True)
class Uncertainty:
    u1: float
    """The Bellman error."""
    q_variance: float
    u2: float
    """The variance, scaled by earlier rounds."""
    total: float
    tau: float
    """The total above which the search branches."""


@dataclass(frozen=True, slots=True)
class Lesson:
    """The start of a reply that the policy did not sample, and is taught by cross-entropy."""

    tokens: tuple[int, ...]
    given: int
    """How many of the first tokens are only context."""
    weight: float
    avoid: bool = False
    """Whether it is not to be written. The loss is then the probability of the whole."""


@dataclass(eq=False, slots=True)
class Node:
    """One turn, and the state that it leads to. It holds only the tokens that it adds."""

    reply: str = ""
    observation: str = ""
    """At the root, the prompt."""
    reply_tokens: tuple[int, ...] = ()
    observation_tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    """The sampler's, for `reply_tokens`."""
    reward: float = 0.0
    terminal: bool = False
    correct: bool = False
    source: str | None = None
    """Where the result came from, if the reply ordered an exam."""
    price: float = 0.0
    leaked: bool = False
    value: float | None = None
    """A terminal state has none, and counts as 0."""
    belief: float = 0.0
    """The part of `value` that is not the critic's: `answering`, or 0."""
    token_values: tuple[float, ...] = ()
    """For credit by token: the critic's, before each of `reply_tokens`."""

    children: list[Node] = field(default_factory=list, repr=False)
    kept: bool = True
    uncertainty: Uncertainty | None = None
    decision: Decision | None = None

    visits: int = 0
    target: float | None = None
    advantage: float | None = None
    token_targets: tuple[float, ...] = ()
    token_advantages: tuple[float, ...] = ()

    log_belief: float | None = None
    """The policy's log-probability of the true answer, were it made to answer now."""
    answering: float = 0.0
    """What it would then expect to earn."""
    doubt: float = 0.0
    """How much more it would earn if it were sure."""
    lessons: Sequence[Lesson] = ()
    """For the state that it leads to."""
    left_to_lessons: int = 0
    """How many of the reply's first tokens get no advantage."""
    version: int | None = None
    """Of the weights that sampled the reply, where that need not be the tree's."""
    treats: bool = False
    afterword: int = 0
    """In SFT, how many of an answer's last tokens only follow from those before."""

    @property
    def kept_children(self) -> list[Node]:
        return [child for child in self.children if child.kept]

    def advantage_of_each_token(self) -> tuple[float, ...]:
        each = self.token_advantages or (known(self.advantage),) * len(self.reply_tokens)
        return (0.0,) * min(self.left_to_lessons, len(each)) + each[self.left_to_lessons :]

    def add_to_advantage(self, amount: float) -> None:
        self.advantage = known(self.advantage) + amount
        self.token_advantages = tuple(one + amount for one in self.token_advantages)

    def q_value(self, gamma: float) -> float:
        """What the reply that led here is worth, by the value of the state."""
        return self.reward if self.terminal else self.reward + gamma * known(self.value)

    def mean_return(self, gamma: float) -> float:
        """The same, by the rewards that were found below it."""
        return self.reward if self.terminal else self.reward + gamma * known(self.target)


def known(value: float | None) -> float:
    """A number that an earlier phase must have set. Never a silent 0."""
    assert value is not None
    return value


@dataclass(eq=False, slots=True)
class Tree:
    case: str
    root: Node
    version: int = 0
    """Of the weights that began it: how many optimiser steps the actor had taken."""

    def walk(self, *, pruned: bool = False) -> Iterator[tuple[Node, Node | None, int]]:
        """Each kept node with its parent and depth, depth first; `pruned` adds the others."""
        stack: list[tuple[Node, Node | None, int]] = [(self.root, None, 0)]
        while stack:
            node, _, depth = entry = stack.pop()
            yield entry
            stack += [(c, node, depth + 1) for c in reversed(node.children) if c.kept or pruned]

    def nodes(self, *, pruned: bool = False) -> list[Node]:
        return [node for node, _, _ in self.walk(pruned=pruned)]

    def record(self, round_number: int) -> dict[str, Any]:
        """The tree as it is saved, parents before children."""
        ids: dict[Node | None, int] = {}
        nodes = []
        for node, parent, _ in self.walk(pruned=True):
            ids[node] = len(ids)
            nodes.append({"id": ids[node], "parent": ids.get(parent), **_node_record(node)})
        return {"version": FORMAT_VERSION, "case": self.case, "round": round_number, "nodes": nodes}


def _node_record(node: Node) -> dict[str, Any]:
    always = ["kept", "terminal", "reward", "value", "reply", "observation"]
    always += ["reply_tokens", "observation_tokens", "logprobs"]
    record = {name: getattr(node, name) for name in always}
    if node.terminal:
        record["correct"] = node.correct
    if node.source:
        record |= {"source": node.source, "price": node.price, "leaked": node.leaked}
    if unsure := node.uncertainty:
        record |= {"uncertainty": unsure.total, "u1": unsure.u1, "u2": unsure.u2}
        record |= {"q_variance": unsure.q_variance, "tau": unsure.tau}
    if node.visits:
        record["visits"] = node.visits
    if node.token_values:
        record |= {"token_values": node.token_values, "token_advantages": node.token_advantages}
    if node.belief:
        record["belief"] = node.belief
    names = "decision", "target", "advantage", "log_belief", "version"
    return record | {name: value for name in names if (value := getattr(node, name)) is not None}
