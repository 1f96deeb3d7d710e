"""Lays trees out as one row of tokens, in which each token appears once.

The order is depth first, so a token's descendants are the run of tokens that follows it. A
position id is the depth in tokens. A reply's first token is predicted from its parent's last,
which is why labels are not a shift by one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from diagtree.models.attention import Plan, Planner
from diagtree.models.attention.blocks import plan_blocks
from diagtree.rl.tree import Lesson, Node, Tree
from diagtree.utils.text import common_start


@dataclass(frozen=True)
class Taught:
    """The lessons of a pack. A place that predicts tokens of several is listed once."""

    places: Tensor
    rows: Tensor
    """For each token that counts, which of `places` predicts it. They are in order."""
    tokens: Tensor
    lesson: Tensor
    """For each of those tokens, whose it is."""
    weights: Tensor
    avoid: Tensor

    def gain(self, logprobs: Tensor) -> Tensor:
        """What training raises, given the tokens' log-probs."""
        wholes = logprobs.new_zeros(len(self.weights)).index_add(0, self.lesson, logprobs)
        return (self.weights * torch.where(self.avoid, -wholes.exp(), wholes)).sum()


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
    taught: Taught | None = None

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
    """With those of its lessons, or more than those if the lessons begin alike."""
    lessons = sum(map(len, {lesson.tokens[:-1] for lesson in node.lessons}))
    return len(node.reply_tokens) + len(node.observation_tokens) + lessons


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
    row = _Row(pieces)
    shared = common_start(piece.root.observation_tokens[:-1] for piece in pieces)
    places = row.lay(shared, -1)
    row.lay_siblings([piece.root for piece in pieces], len(shared) - 1, skip=len(shared))
    row.close(places)

    tensor = partial(_indexes, device=device)
    return Pack(
        tensor(row.tokens),
        tensor(row.positions),
        tensor(row.parents),
        planner(tensor(row.ends)),
        row.replies,
        tensor(row.reply_places),
        row.states,
        tensor(row.state_places),
        _taught(row, device) if row.lessons else None,
    )


def _taught(row: "_Row", device: torch.device) -> Taught:
    before, tokens, lesson = np.array(sorted(row.taught), dtype=np.int64).reshape(-1, 3).T
    places, rows = np.unique(before, return_inverse=True)
    return Taught(
        places=_indexes(places, device),
        rows=_indexes(rows, device),
        tokens=_indexes(tokens, device),
        lesson=_indexes(lesson, device),
        weights=torch.tensor([one.weight for one in row.lessons], device=device),
        avoid=torch.tensor([one.avoid for one in row.lessons], device=device),
    )


def _indexes(values: Sequence[int] | np.ndarray, device: torch.device) -> Tensor:
    return torch.as_tensor(np.array(values, dtype=np.int64), device=device)


class _Row:
    """A pack as it is being laid."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._own = set().union(*(piece.own for piece in pieces))
        self._present = self._own.union(*(piece.trunk for piece in pieces))
        self.tokens, self.positions, self.parents = list[int](), list[int](), list[int]()
        self.ends: list[int] = []  # where each token's descendants stop
        self.replies, self.reply_places = list[Node](), list[int]()
        self.states, self.state_places = list[Node](), list[int]()
        self.lessons: list[Lesson] = []
        self.taught: list[tuple[int, int, int]] = []  # a place, its token to be, and whose that is

    def lay(self, new: Sequence[int], parent: int) -> range:
        places = range(len(self.tokens), len(self.tokens) + len(new))
        depth = self.positions[parent] + 1 if parent >= 0 else 0
        self.tokens += new
        self.positions += range(depth, depth + len(new))
        self.parents += [parent, *places][: len(new)]
        self.ends += [0] * len(new)
        return places

    def close(self, places: Iterable[int]) -> None:
        """All that was laid after these descends from them."""
        for place in places:
            self.ends[place] = len(self.tokens)

    def lay_siblings(self, siblings: Iterable[Node], parent: int, skip: int = 0) -> None:
        identical = defaultdict(list)
        for node in filter(self._present.__contains__, siblings):
            identical[node.reply_tokens + node.observation_tokens[skip:]].append(node)
        for new, nodes in identical.items():
            places, lessons = self.lay(new, parent), list[Lesson]()
            for node in filter(self._own.__contains__, nodes):
                if node.reply_tokens:
                    self.replies.append(node)
                    self.reply_places += places[: len(node.reply_tokens)]
                if not node.terminal:
                    self.states.append(node)
                    self.state_places.append(places.stop - 1)
                    lessons += node.lessons
            self._lay_lessons(lessons, places.stop - 1)
            self.lay_siblings([child for node in nodes for child in node.children], places.stop - 1)
            self.close(places)

    def _lay_lessons(self, lessons: Iterable[Lesson], state: int) -> None:
        """Each shares its start with the one before. Its last token is only a label."""
        path, laid = [state], tuple[int, ...]()
        for lesson in sorted(lessons, key=lambda lesson: lesson.tokens[:-1]):
            if (context := lesson.tokens[:-1]) != laid:
                shared, laid = len(common_start([laid, context])), context
                path[shared + 1 :] = self.lay(context[shared:], path[shared])
                self.close(path[1:])
            for at in range(lesson.given, len(lesson.tokens)):
                self.taught.append((path[at], lesson.tokens[at], len(self.lessons)))
            self.lessons.append(lesson)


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
