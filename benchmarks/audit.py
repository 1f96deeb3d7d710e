"""What a run's saved trees say about its values and its search, early and late in training.

    python benchmarks/audit.py outputs/train/trees

It is for ATPO's presets. Train with a larger `train.saved_trees` for steadier figures.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pvariance
from typing import Any

import numpy as np
import typer

from diagtree.rl.tree import Decision
from diagtree.utils.files import read_jsonl

Record = dict[str, Any]


@dataclass(frozen=True)
class State:
    node: Record
    replies: list[Record]


def states_of(tree: Record) -> list[State]:
    states: dict[int | None, State] = {}
    for node in tree["nodes"]:
        if parent := states.get(node["parent"]):
            parent.replies.append(node)
        if node["kept"] and not node["terminal"]:
            states[node["id"]] = State(node, [])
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
    decisions = [state.node["decision"] for state in states]
    figures |= {f"states: {name}": decisions.count(name) / len(states) for name in Decision}
    return figures


def main(folder: Path) -> None:
    rounds = [[tree for _, tree in read_jsonl(path)] for path in sorted(folder.glob("*.jsonl"))]
    if len(rounds) < 3 or "decision" not in rounds[0][0]["nodes"][0]:
        raise typer.BadParameter(f"{folder} does not hold three rounds of ATPO's trees")
    thirds = np.array_split(range(len(rounds)), 3)
    columns = [audit([tree for place in third for tree in rounds[place]]) for third in thirds]
    print(f"{'third of the rounds':24}", *(f"{place:>6}" for place in (1, 2, 3)))
    for name in columns[0]:
        print(f"{name:24}", *(f"{column[name]:6.2f}" for column in columns))


if __name__ == "__main__":
    typer.run(main)
