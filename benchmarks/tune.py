"""The same small search for every algorithm, on validation cases. It writes `conf/tuned/`.

    python benchmarks/tune.py ALGORITHM... [OVERRIDE...]

Each gets three learning rates at its usual size, and then another size at the best of them.
"""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from omegaconf import OmegaConf

from diagtree.config import Config
from diagtree.ops.compare import Comparison
from diagtree.ops.compose import compose_settings
from diagtree.ops.layout import COMPARE, CONF
from diagtree.utils.files import read_json

Settings = dict[str, Any]

TUNING_SEED = 100  # no result is reported on it
RATE = "train.actor_learning_rate"
# By kind: what sets the size of a group or a tree, its usual value and the other one tried.
SIZES = {
    "atpo": ("train.leaf_budget", 8, 16),
    "atpo_plus": ("algorithm.candidates", 4, 2),
    "belief_tree": ("train.cases_per_round", 128, 64),
    "grpo": ("algorithm.group", 8, 4),
    "ppo": ("train.cases_per_round", 128, 64),
    "treepo": ("train.leaf_budget", 8, 4),
}


def start_of(config: Config) -> Settings:
    """The actor's rate rises slowly only where there is a young critic to wait for."""
    size, usual, _ = SIZES[config.algorithm.kind]
    return {size: usual, "train.paths_per_step": 16, "train.warmup_rounds": 20 * config.has_critic}


def best_of(tries: dict[str, list[Settings]], arguments: list[str]) -> dict[str, Settings]:
    """Of equals, the first. Runs that are already done are not done again."""

    def name(preset: str, settings: Settings) -> str:
        return f"{preset}:" + ",".join(f"{key}={value}" for key, value in settings.items())

    names = [name(preset, settings) for preset in tries for settings in tries[preset]]
    command = [str(Path(sys.executable).with_name("diagtree")), "compare", *names, *arguments]
    subprocess.run([*command, "--split=valid", "--seeds=1"], check=True)
    results = read_json(COMPARE / "results.json")
    return {
        preset: max(own, key=lambda settings: results[name(preset, settings)]["accuracy"])
        for preset, own in tries.items()
    }


def main(
    arguments: list[str],
    rates: Annotated[tuple[float, float, float], typer.Option()] = (0.00025, 0.0006, 0.0015),
    tokens: int = 200_000,
    jobs: int = 1,
) -> None:
    comparison = Comparison.of(arguments)
    shared = [f"seed={TUNING_SEED}", *comparison.overrides, f"--tokens={tokens}", f"--jobs={jobs}"]
    configs = {
        preset: compose_settings(CONF, [*comparison.overrides, f"algorithm={preset}"]).config
        for preset in comparison.contenders
    }
    tries = {p: [start_of(config) | {RATE: r} for r in rates] for p, config in configs.items()}
    for preset, best in best_of(tries, shared).items():
        size, _, other = SIZES[configs[preset].algorithm.kind]
        tries[preset].append(best | {size: other})
    for preset, best in best_of(tries, shared).items():
        chosen = OmegaConf.from_dotlist([f"{key}={value}" for key, value in best.items()])
        path = CONF / "tuned" / f"{configs[preset].profile}-{configs[preset].actions}-{preset}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"# @package _global_\n{OmegaConf.to_yaml(chosen)}", encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
