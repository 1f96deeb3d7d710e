"""`diagtree compare`: the runs that it consists of, and bringing their SFT model up to date."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from diagtree.config import Config
from diagtree.ops.compose import compose_settings
from diagtree.ops.inputs import check_inputs, pin_hub_sets
from diagtree.ops.layout import COMPARE, CONF
from diagtree.ops.pipeline import choose_settings, in_project, reproduce, require_project
from diagtree.ops.stage import load_flow, under_prefect
from diagtree.report.table import print_standings
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_json

Split = Literal["test", "valid"]

# All else shapes the SFT model or the evaluation, which the contenders share.
_MAY_DIFFER = ("algorithm", "train", "loss", "reward")
_OVERRIDE = re.compile(r"[^:=]*=")


def _section(override: str) -> str:
    return re.split(r"[.=]", override)[0]


@dataclass(frozen=True)
class Trial:
    """One contender with one seed."""

    name: str
    seed: int
    config: Config
    """Its `seed` is the first trial's, and the evaluation's."""
    tokens: int
    split: Split


@dataclass(frozen=True)
class Comparison:
    contenders: list[str]
    """Each is a preset, perhaps with overrides of its own: `atpo:algorithm.tau=1,loss.kl=0`."""
    overrides: list[str]

    @classmethod
    def of(cls, arguments: Sequence[str]) -> "Comparison":
        contenders = [text for text in arguments if not _OVERRIDE.match(text)]
        if not contenders:
            raise InputError("name at least one algorithm, as in: diagtree compare grpo atpo")
        if twice := {name for name in contenders if contenders.count(name) > 1}:
            raise InputError(f"{min(twice)} is named twice")
        if any(text.startswith("algorithm=") for text in arguments):
            raise InputError("algorithm=: name the algorithms as arguments of their own")
        return cls(contenders, [text for text in arguments if text not in contenders])

    @property
    def project_overrides(self) -> list[str]:
        """Those that stay in force, as a run's do. The rest may not fit the project's algorithm."""
        return [text for text in self.overrides if _section(text) not in _MAY_DIFFER]

    def trials(self, conf: Path, seeds: int, tokens: int, split: Split) -> list[Trial]:
        """Seed by seed, so that all contenders meet the same load on the machine."""
        configs = {name: self._settings(name, conf) for name in self.contenders}
        return [
            Trial(name, config.seed + place, config, tokens, split)
            for place in range(seeds)
            for name, config in configs.items()
        ]

    def _settings(self, name: str, conf: Path) -> Config:
        preset, _, listed = name.partition(":")
        own = re.split(r",(?=[\w.]+=)", listed) if listed else []
        for override in own:
            if _section(override) not in _MAY_DIFFER:
                raise InputError(f"{name}: a contender may set only {', '.join(_MAY_DIFFER)}")
        try:
            return compose_settings(conf, [*self.overrides, f"algorithm={preset}", *own]).config
        except InputError as error:
            raise InputError(f"{name}: {error}") from None


def compare_algorithms(
    arguments: Sequence[str], seeds: int, tokens: int, split: Split, jobs: int
) -> None:
    require_project()
    comparison = Comparison.of(pin_hub_sets(arguments))
    trials = comparison.trials(CONF, seeds, tokens, split)
    for trial in trials[: len(comparison.contenders)]:
        check_inputs(trial.config)
    with in_project():
        config = choose_settings(comparison.project_overrides).config
        with under_prefect():
            reproduce("world_model", "sft")
            from diagtree.ops.tracking.runs import tracked_run

            with tracked_run(f"compare-{config.profile}", config, alone=True) as tracker:
                load_flow("compare")(trials, jobs, tracker)
    print_standings(read_json(COMPARE / "results.json"), split)
    print(f"  The figures and the learning curves are in {COMPARE}")
