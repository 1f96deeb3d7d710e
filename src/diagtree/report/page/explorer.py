"""The saved trees: a sample for the explorer, and every valued state for the calibration."""

from collections import deque
from dataclasses import dataclass, field
from math import ceil, inf
from pathlib import Path
from typing import Any

from diagtree.env.actions import Answer, parse_reply
from diagtree.report.page.calibration import State, states_of
from diagtree.report.page.records import SavedNode, SavedTree, read_trees
from diagtree.report.page.texts import Texts, responder

_LABEL_LENGTH = 90


@dataclass
class Forest:
    shown: list[dict[str, Any]] = field(default_factory=list)
    texts: Texts = field(default_factory=Texts)
    states: list[State] = field(default_factory=list)
    saved: int = 0

    def record(self) -> dict[str, Any]:
        return {"trees": sorted(self.shown, key=lambda tree: tree["round"]), **self.texts.record()}


def read_forest(folder: Path, limit: int) -> Forest:
    """The `limit` is shared among the rounds, and so is the room for text."""
    files = sorted(folder.glob("round-*.jsonl"), key=lambda path: (len(path.name), path.name))
    newest = files[-1] if files else None
    if newest and not any(read_trees(newest, growing=True)):
        files.pop()
    forest = Forest()
    for done, place in enumerate(_spread(len(files))):
        share = ceil((limit - len(forest.shown)) / (len(files) - done))
        for rank, tree in enumerate(read_trees(files[place], growing=files[place] == newest)):
            forest.states += states_of(tree, forest.saved)
            forest.saved += 1
            if rank < share and forest.texts.used < _room_for(rank, done, len(files)):
                forest.shown.append(_tree_record(tree, forest.texts))
    return forest


def _room_for(rank: int, done: int, rounds: int) -> float:
    """The last round and the first always show a tree. A round's further trees must leave room
    for the rounds that are yet to be read."""
    if rank:
        return (done + 1) / rounds
    return inf if done < 2 else 1


def _spread(count: int) -> list[int]:
    """The last place, the first, then ever finer halves, so that any start of it spans them all."""
    order = [count - 1, 0][:count]
    gaps = deque([(0, count - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            order.append(middle := (low + high) // 2)
            gaps += [(low, middle), (middle, high)]
    return order


def _tree_record(tree: SavedTree, texts: Texts) -> dict[str, Any]:
    nodes = [_node_record(*pair, texts) for pair in zip(tree.nodes, tree.returns(), strict=True)]
    return {"case": tree.case, "round": tree.round, "truth": tree.truth, "nodes": nodes}


def _node_record(node: SavedNode, found: float | None, texts: Texts) -> dict[str, Any]:
    action, label = _action(node)
    record = node.model_dump(exclude={"id"}, exclude_defaults=True) | {
        "action": action,
        "label": texts.add(" ".join(label.split())[:_LABEL_LENGTH]),
        "reply": texts.add(node.reply),
        "observation": texts.add(node.observation),
        "responder": responder(node.observation) if node.observation else None,
        "found": found,
        "alpha": _alpha(node),
    }
    return {
        name: round(value, 4) if isinstance(value, float) else value
        for name, value in record.items()
        if value is not None
    }


def _action(node: SavedNode) -> tuple[str, str]:
    """What a reply does, and its gist."""
    if node.parent is None:
        return "opening", node.observation
    action = parse_reply(node.reply)
    return action.name, action.text.partition("\n")[0] if isinstance(
        action, Answer
    ) else action.text


def _alpha(node: SavedNode) -> float | None:
    """The weight of U1 is not saved, but the mix gives it away."""
    if node.uncertainty is None or node.u1 is None or node.u2 is None:
        return None
    gap = node.u1 - node.u2
    return (node.uncertainty - node.u2) / gap if abs(gap) > 1e-6 else None
