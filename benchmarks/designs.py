"""A round of RL by our design and by the reference's, timed by phase.

A design is a rollout side and a trainer. The training loop drives either.
"""

import asyncio
import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import perf_counter

from benchmarks.arithmetic import NodePath
from benchmarks.flat import FlatTrainer
from benchmarks.workloads import Workload
from diagtree.data.case import Case
from diagtree.inference.engines import Sampler
from diagtree.inference.prefix_cache import PrefixCache
from diagtree.inference.scorers import CriticScorer
from diagtree.loop import Run, TrainerSide, train
from diagtree.models.loading import prepare_torch
from diagtree.rl.algorithm import Algorithm, Level
from diagtree.rl.credit import count_visits
from diagtree.rollout.side import Backlog, Batch, RolloutSide
from diagtree.rollout.worker import Episode, Validation
from diagtree.trainer.policy import PolicyTrainer, UpdateSummary
from diagtree.utils.concurrency import Runtime
from diagtree.utils.seeds import derive_seed


@dataclass(frozen=True)
class Played:
    batch: Batch
    seconds: dict[str, float]
    """`search` includes credit, `scoring` is a part of it, and `round` is the whole."""


@dataclass
class TimedRound(Run):
    """Round 1 alone, on all the cases and at the actor's full rate. It writes nothing."""

    batches: list[Batch] = field(default_factory=list)
    """Take each out, or its trees would count towards the next round's memory."""

    def rounds(self) -> Iterator[int]:
        with self.timing(1, "round"):
            yield 1

    def cases_for(self, number: int) -> list[Case]:
        return list(self.train_cases)

    def actor_rate(self, number: int) -> float:
        return self.config.train.actor_learning_rate

    def record(self, number: int, batch: Batch, update: UpdateSummary) -> None:
        self.batches.append(batch)

    def validation_is_due(self) -> bool:
        return False

    def keep_if_best(self, validation: Validation, trainer: TrainerSide) -> None:
        return

    def finish(self, names: Mapping[str, str]) -> dict[str, float | str]:
        return {}


class Unvalidated(RolloutSide):
    def validate(self, cases: Sequence[Case]) -> Validation:
        """The loop asks for one after its last round."""
        return Validation(0.0, 0.0, 0.0, 0.0)


class Design:
    rollout: RolloutSide

    def __init__(
        self,
        workload: Workload,
        runtime: Runtime,
        kind: type[PolicyTrainer],
        sampler: Sampler | None = None,
    ) -> None:
        config = workload.config
        prepare_torch(config.threads)
        self.trainer = kind(workload.model, config)
        self.worker = workload.start_worker(runtime, self.trainer.networks, sampler)
        self.run = TimedRound(config, workload.cases, [], Path())
        self._scoring = 0.0
        gc.freeze()  # as training does

    @contextmanager
    def scoring(self) -> Iterator[None]:
        start = perf_counter()
        yield
        self._scoring += perf_counter() - start

    def play(self) -> Played:
        """With the weights as the last call left them."""
        self._scoring = 0.0
        train(self.run, self.rollout, self.trainer)
        spent = self.run.progress.seconds[1]
        seconds = {
            "scoring": self._scoring,
            "search": spent["round"] - spent["update"] - spent["publish"],
            "update": spent["update"],
            "round": spent["round"],
        }
        return Played(self.run.batches.pop(), seconds)


class Ours(Design):
    def __init__(
        self, workload: Workload, runtime: Runtime, sampler: Sampler | None = None
    ) -> None:
        super().__init__(workload, runtime, PolicyTrainer, sampler)
        self.rollout = Unvalidated(self.worker, runtime, workload.config.consult)
        scoring = self.scoring

        class TimedScorer(CriticScorer):
            def _step(self, waiting: list) -> list[list[float]]:
                with scoring():
                    return super()._step(waiting)

        if critic := self.trainer.networks.critic:
            cache = PrefixCache(critic.model, workload.config.engine.cache_gb, critic.model.dtype)
            self.worker.value = replace(self.worker.value, critic=TimedScorer(cache))


class Reference(Design):
    def __init__(self, workload: Workload, runtime: Runtime) -> None:
        super().__init__(workload, runtime, FlatTrainer)
        self.worker.value = None
        self.rollout = LevelByLevel(self.worker, runtime, workload.config.consult, self._score)

    def _score(self, states: Iterable[NodePath]) -> None:
        with self.scoring():
            self.trainer.set_values(states)


@dataclass
class LevelByLevel(Unvalidated):
    """On our sampler, with its prefix cache. The trees take each level together: its sampling and
    its patients, who answer at once, and then its scoring."""

    score: Callable[[Iterable[NodePath]], None]

    def collect(self, cases: Sequence[Case], number: int, algorithm: Algorithm) -> Batch:
        self.worker.forget()
        grown = self.runtime.run(self._grow(cases, number, algorithm))
        return Batch.of(grown, len(cases), Backlog())

    async def _grow(
        self, cases: Sequence[Case], number: int, algorithm: Algorithm
    ) -> list[Episode]:
        worker, max_turns = self.worker, self.worker.env.config.max_turns
        growing = [
            Episode(case, derive_seed(worker.seed, number, case.id), worker) for case in cases
        ]
        paths = {one.tree.root: [one.tree.root] for one in growing}
        frontiers = {one: {one.tree.root: one.seed} for one in growing}
        self.score(paths.values())
        for depth in range(max_turns):
            turns = []
            for one, frontier in frontiers.items():
                finished = sum(node.terminal for node in one.tree.nodes())
                level = Level(depth, max_turns - depth, len(frontier), finished)
                turns += [
                    (one, node, derive_seed(seed, place))
                    for node, seed in frontier.items()
                    for place in range(algorithm.width(level))
                ]
            children = await asyncio.gather(
                *(one.take_turn(node, seed) for one, node, seed in turns)
            )
            for (_, node, _), child in zip(turns, children, strict=True):
                node.children.append(child)
                paths[child] = [*paths[node], child]
            self.score(paths[child] for child in children if not child.terminal)
            for frontier in frontiers.values():
                for node, seed in frontier.items():
                    algorithm.select(node, depth, derive_seed(seed, "select"))
                frontier.clear()
            for (one, _, seed), child in zip(turns, children, strict=True):
                if child.kept and not child.terminal:
                    frontiers[one][child] = seed
        for one in growing:
            count_visits(one.tree)
        return growing
