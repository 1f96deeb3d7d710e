"""What the programs that fit the semantic judge and patient share."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from diagtree.data.recipes import fetch, read_recipe
from diagtree.env.semantic.adapted import Adapted
from diagtree.trainer.networks import trained_parameters
from diagtree.utils.files import read_jsonl, write_jsonl

ROOT = Path(__file__).parent.parent
Rows = list[dict[str, Any]]
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
WARMUP_STEPS = 20


def rows_of(path: Path) -> Rows:
    return [row for _, row in read_jsonl(path)]


def public(recipe: str) -> dict[str, Path]:
    return {one.name: fetch(one) for one in read_recipe(ROOT / f"conf/sets/{recipe}.yaml").files}


def to_fit(name: str, rows: Rows) -> Rows:
    write_jsonl(Path(f"outputs/audit/{name}.jsonl"), (row for row in rows if row["held_out"]))
    return [row for row in rows if not row["held_out"]]


def lot(name: str) -> int:
    return int(hashlib.sha256(name.encode()).hexdigest(), 16)


def schedule(optimizer: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda done: min((done + 1) / WARMUP_STEPS, 1 - done / steps)
    )


def save(model: Adapted) -> None:
    save_file({name: one.half() for name, one in trained_parameters(model).items()}, model.weights)


def show(name: str, chances: list[np.ndarray], right: list[set[int]]) -> None:
    """Of choosing each row's likeliest candidate, if it passes the threshold."""
    best = np.array([one.max(initial=0) for one in chances])
    hit = (
        np.array([len(c) and c.argmax() + 1 in r for c, r in zip(chances, right, strict=True)]) > 0
    )
    some = np.array(list(map(bool, right)))
    for threshold in THRESHOLDS:
        given = best >= threshold
        agreed, wrong = np.where(given, hit, ~some).mean(), (given & ~hit).mean()
        recall, precision = (given & hit)[some].mean(), hit[given].mean()
        print(f"{name} at {threshold}: {agreed=:.3f} {recall=:.3f} {precision=:.3f} {wrong=:.3f}")
