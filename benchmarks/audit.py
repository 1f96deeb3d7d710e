"""What a run's saved trees say about its values and its search, early and late in training.

    python benchmarks/audit.py outputs/train/trees

Train with a larger `train.saved_trees` first: four trees a round are too few.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pvariance
from typing import Any

import numpy as np
import typer

from diagtree.files import read_jsonl

Record = dict[str, Any]


@dataclass(frozen=True)
class State:
    node: Record
    depth: int
    replies: list[Record]


def states_of(tree: Record) -> list[State]:
    states: dict[int | None, State] = {}
    for node in tree["nodes"]:
        if parent := states.get(node["parent"]):
            parent.replies.append(node)
        if node["kept"] and not node["terminal"]:
            states[node["id"]] = State(node, parent.depth + 1 if parent else 0, [])
    return list(states.values())


def explained(values: Sequence[float], targets: Sequence[float]) -> float:
    """The share of the targets' variance that the values predict."""
    return 1 - pvariance(np.subtract(targets, values).tolist()) / pvariance(targets)


def audit(trees: Sequence[Record]) -> dict[str, float]:
    states = [state for tree in trees for state in states_of(tree)]
    values, targets = ([state.node[name] for state in states] for name in ("value", "target"))
    replies = [reply for state in states for reply in state.replies]
    unused = sum(len(reply["reply_tokens"]) for reply in replies if "advantage" not in reply)
    figures = {
        "value less return": fmean(values) - fmean(targets),
        "variance explained": explained(values, targets),
        "tokens not trained on": unused / sum(len(reply["reply_tokens"]) for reply in replies),
    }
    for depth in sorted({state.depth for state in states}):
        decisions = [state.node["decision"] for state in states if state.depth == depth]
        for decision in ("branch", "budget"):
            figures[f"{decision} at turn {depth + 1}"] = decisions.count(decision) / len(decisions)
    return figures


def main(folder: Path) -> None:
    rounds = [[tree for _, tree in read_jsonl(path)] for path in sorted(folder.glob("*.jsonl"))]
    thirds = np.array_split(range(len(rounds)), 3)
    columns = [audit([tree for place in third for tree in rounds[place]]) for third in thirds]
    print(f"{'third of the rounds':24}", *(f"{place:>6}" for place in (1, 2, 3)))
    for name in columns[0]:
        print(f"{name:24}", *(f"{column.get(name, np.nan):6.2f}" for column in columns))


if __name__ == "__main__":
    typer.run(main)
