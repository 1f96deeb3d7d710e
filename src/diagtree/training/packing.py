"""Lays trees out as one row of tokens, in which each token appears once.

The order is depth first, so a token's descendants are the run of tokens that follows it. A
position id is the depth in tokens. A reply's first token is predicted from its parent's last,
which is why labels are not a shift by one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from diagtree.models.attention import Blocks, Plan
from diagtree.rl.tree import Node, Tree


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

    def per_state(self, value_of: Callable[[Node], float]) -> Tensor:
        values = [value_of(node) for node in self.states]
        return torch.tensor(values, dtype=torch.float32, device=self.tokens.device)


def pack_trees(trees: Sequence[Tree], device: torch.device) -> Pack:
    """Packs the kept nodes. The start that all the prompts share is laid down once."""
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

    def visit(node: Node, parent: int, skip: int = 0) -> None:
        start = len(tokens)
        lay(node.reply_tokens + node.observation_tokens[skip:], parent)
        end = len(tokens)
        if node.reply_tokens:
            replies.append(node)
            reply_places.extend(range(start, start + len(node.reply_tokens)))
        if not node.terminal:
            states.append(node)
            state_places.append(end - 1)
        for child in node.kept_children:
            visit(child, end - 1)
        ends[start:end] = [len(tokens)] * (end - start)

    columns = zip(*(tree.root.observation_tokens[:-1] for tree in trees), strict=False)
    shared = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    lay(shared, -1)
    for tree in trees:
        visit(tree.root, len(shared) - 1, skip=len(shared))
    ends[: len(shared)] = [len(tokens)] * len(shared)

    def tensor(values: list[int]) -> Tensor:
        return torch.as_tensor(np.array(values, dtype=np.int64), device=device)

    plan = _plan(tensor(ends), block=32 if max(positions) < 256 else 128)
    return Pack(
        tensor(tokens),
        tensor(positions),
        tensor(parents),
        plan,
        replies,
        tensor(reply_places),
        states,
        tensor(state_places),
    )


def _plan(ends: Tensor, block: int) -> Plan:
    """Cuts the row into blocks. In depth-first order, all that a block sees outside itself is the
    ancestors of its first token."""
    places = torch.arange(len(ends), device=ends.device)
    starts = places[::block, None]
    queries = (starts + torch.arange(block, device=ends.device)).clamp(max=len(ends) - 1)
    needed = (places < starts + block) & (ends > starts)
    counts = needed.sum(1, keepdim=True)
    real = torch.arange(int(counts.max()), device=ends.device) < counts
    keys = torch.zeros_like(real, dtype=torch.long)
    keys[real] = needed.nonzero()[:, 1]
    first, last = keys[:, None], (ends[keys] * real)[:, None]
    visible = (first <= queries[..., None]) & (queries[..., None] < last)
    return Plan([Blocks(queries, keys, visible)], places)


def tree_tokens(tree: Tree) -> int:
    return sum(len(node.reply_tokens) + len(node.observation_tokens) for node in tree.nodes())


def pack_batches(trees: Iterable[Tree], max_tokens: int, device: torch.device) -> list[Pack]:
    """Whole trees, in order. A tree larger than `max_tokens` is a batch by itself."""
    batches: list[list[Tree]] = []
    room = 0
    for tree in trees:
        size = tree_tokens(tree)
        if size > room:
            batches.append([])
            room = max_tokens
        batches[-1].append(tree)
        room -= size
    return [pack_trees(batch, device) for batch in batches]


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
