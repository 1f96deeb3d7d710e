"""Lays trees out as one row of tokens, in which each token appears once.

The order is depth first, so a token's descendants are the run of tokens that follows it. A
position id is the depth in tokens. A reply's first token is predicted from its parent's last,
which is why labels are not a shift by one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from diagtree.models.attention import Plan, Planner
from diagtree.models.attention.blocks import plan_blocks
from diagtree.rl.tree import Node, Tree
from diagtree.utils.text import common_start


@dataclass(frozen=True)
class Pack:
    tokens: Tensor
    positions: Tensor
    parents: Tensor
    """The place of the token before each token in its own dialogue, or -1."""
    plan: Plan
    replies: list[Node]
    reply_places: Tensor
    """Where the tokens of `replies` are."""
    states: list[Node]
    """The nodes that are not terminal."""
    state_places: Tensor
    """Where the last token of each of `states` is."""

    def per_reply_token(self, value_of: Callable[[Node], float]) -> Tensor:
        values = np.array([value_of(node) for node in self.replies], dtype=np.float32)
        lengths = [len(node.reply_tokens) for node in self.replies]
        return torch.as_tensor(values.repeat(lengths), device=self.tokens.device)

    def joined(self, values_of: Callable[[Node], Sequence[float]]) -> Tensor:
        """For values that each reply has one of for each token."""
        values = np.array([v for node in self.replies for v in values_of(node)], dtype=np.float32)
        return torch.as_tensor(values, device=self.tokens.device)

    def per_state(self, value_of: Callable[[Node], float]) -> Tensor:
        values = [value_of(node) for node in self.states]
        return torch.tensor(values, dtype=torch.float32, device=self.tokens.device)


@dataclass(eq=False)
class Piece:
    """Some neighbouring paths of a tree."""

    root: Node
    trunk: set[Node] = field(default_factory=set)
    """The nodes that an earlier piece has too. Here they are only context."""
    own: set[Node] = field(default_factory=set)
    tokens: int = 0


def node_tokens(node: Node) -> int:
    return len(node.reply_tokens) + len(node.observation_tokens)


def split_tree(tree: Tree, max_tokens: float) -> list[Piece]:
    """Only a piece of one path can pass `max_tokens`."""
    pieces = [Piece(tree.root)]
    path: list[Node] = []
    fork = 0  # the depth at which this path leaves the one before
    for node, _, depth in tree.walk():
        path[depth:], fork = [node], min(fork, depth)
        if not node.kept_children:
            size = sum(map(node_tokens, path[fork:]))
            if pieces[-1].own and pieces[-1].tokens + size > max_tokens:
                trunk = path[:fork]
                pieces.append(Piece(tree.root, set(trunk), tokens=sum(map(node_tokens, trunk))))
            pieces[-1].own.update(path[fork:])
            pieces[-1].tokens += size
            fork = len(path)
    return pieces


def pack_batches(
    trees: Iterable[Tree],
    max_tokens: float,
    device: torch.device,
    planner: Planner = plan_blocks,
    *,
    states_only: bool = False,
    share: Callable[[Sequence[Piece]], Sequence[Piece]] = list,
) -> list[Pack]:
    """The kept nodes of the trees, in order. A tree larger than `max_tokens` is split.

    `states_only` leaves out each path's last reply, which no state follows. `share` picks those of
    the trees and parts of trees that are this process's to train on.
    """
    pieces = [piece for tree in trees for piece in split_tree(tree, max_tokens)]
    if states_only:
        for piece in pieces:
            piece.own = {node for node in piece.own if not node.terminal}
            piece.tokens = sum(map(node_tokens, piece.own | piece.trunk))
    batches: list[list[Piece]] = []
    room = 0.0
    for piece in share([piece for piece in pieces if piece.own]):
        if piece.trunk or piece.tokens > room:
            batches.append([])
            room = max_tokens
        batches[-1].append(piece)
        room -= piece.tokens
    return [_pack(batch, device, planner) for batch in batches]


def _pack(pieces: Sequence[Piece], device: torch.device, planner: Planner) -> Pack:
    """The start that all the prompts share is laid down once, and so are identical siblings."""
    own = set().union(*(piece.own for piece in pieces))
    present = own.union(*(piece.trunk for piece in pieces))
    tokens: list[int] = []
    positions: list[int] = []
    parents: list[int] = []
    ends: list[int] = []  # where each token's descendants stop
    replies: list[Node] = []
    reply_places: list[int] = []
    states: list[Node] = []
    state_places: list[int] = []

    def lay(new: Sequence[int], parent: int) -> None:
        start = len(tokens)
        depth = positions[parent] + 1 if parent >= 0 else 0
        tokens.extend(new)
        positions.extend(range(depth, depth + len(new)))
        parents.extend([parent, *range(start, len(tokens) - 1)][: len(new)])
        ends.extend([0] * len(new))

    def visit(siblings: Iterable[Node], parent: int, skip: int = 0) -> None:
        identical = defaultdict(list)
        for node in filter(present.__contains__, siblings):
            identical[node.reply_tokens + node.observation_tokens[skip:]].append(node)
        for new, nodes in identical.items():
            start = len(tokens)
            lay(new, parent)
            end = len(tokens)
            for node in filter(own.__contains__, nodes):
                if node.reply_tokens:
                    replies.append(node)
                    reply_places.extend(range(start, start + len(node.reply_tokens)))
                if not node.terminal:
                    states.append(node)
                    state_places.append(end - 1)
            visit([child for node in nodes for child in node.children], end - 1)
            ends[start:end] = [len(tokens)] * (end - start)

    shared = common_start(piece.root.observation_tokens[:-1] for piece in pieces)
    lay(shared, -1)
    visit([piece.root for piece in pieces], len(shared) - 1, skip=len(shared))
    ends[: len(shared)] = [len(tokens)] * len(shared)

    def tensor(values: list[int]) -> Tensor:
        return torch.as_tensor(np.array(values, dtype=np.int64), device=device)

    return Pack(
        tensor(tokens),
        tensor(positions),
        tensor(parents),
        planner(tensor(ends)),
        replies,
        tensor(reply_places),
        states,
        tensor(state_places),
    )


def group_by_paths(trees: Iterable[Tree], paths: int) -> Iterator[list[Tree]]:
    """Whole trees, in order. A group closes once it has `paths` paths."""
    group: list[Tree] = []
    for tree in trees:
        group.append(tree)
        if sum(member.root.visits for member in group) >= paths:
            yield group
            group = []
    if group:
        yield group
