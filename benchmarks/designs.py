"""A round of RL by our design and by the reference's, timed by phase."""

import asyncio
import gc
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter

from benchmarks.flat import FlatUpdater, NodePath
from benchmarks.workloads import Workload
from diagtree.inference.runtime import Runtime
from diagtree.inference.scorers import CriticScorer
from diagtree.rl.algorithm import Level
from diagtree.rl.credit import count_visits
from diagtree.rl.tree import Tree
from diagtree.rollout.episode import Episode
from diagtree.rollout.value import ValueEstimator
from diagtree.rollout.worker import RolloutWorker, roll_out
from diagtree.trainer.policy import PolicyTrainer
from diagtree.utils.seeds import derive_seed


@dataclass(frozen=True)
class Played:
    trees: list[Tree]
    seconds: dict[str, float]
    """`scoring` is a part of `search`, and `round` is the whole."""


class Design:
    def __init__(self, workload: Workload, runtime: Runtime, updater: type[PolicyTrainer]) -> None:
        self.cases, self.config, self._runtime = workload.cases, workload.config, runtime
        self.doctor, self.world = workload.open(runtime)
        self.updater = updater(workload.model, self.config)
        self.algorithm = self.updater.algorithm
        self._seconds: Counter[str] = Counter()
        gc.freeze()  # as training does

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self._seconds[phase] += perf_counter() - start

    def play(self) -> Played:
        """Round 1, with the weights as the last call left them."""
        self._seconds = Counter()
        with self.timing("round"):
            with self.timing("search"):
                trees = self._runtime.run(self.search())
                self.algorithm.give_credit(trees)
            with self.timing("update"):
                self.updater.update(trees, self.config.train.actor_learning_rate)
            self._runtime.run(self.doctor.sampler.load_weights(self.updater.actor.model))
        return Played(trees, dict(self._seconds))

    async def search(self) -> list[Tree]:
        raise NotImplementedError


class Ours(Design):
    def __init__(self, workload: Workload, runtime: Runtime) -> None:
        super().__init__(workload, runtime, PolicyTrainer)
        self._appraiser = None
        if self.updater.critic:
            timing = self.timing

            class TimedScorer(CriticScorer):
                def _step(self, waiting: list) -> list[list[float]]:
                    with timing("scoring"):
                        return super()._step(waiting)

            self._appraiser = ValueEstimator(self.updater, self.config)
            self._appraiser.critic = TimedScorer(
                self.updater.critic.model, self.config.engine.cache_gb
            )

    async def search(self) -> list[Tree]:
        explorer = RolloutWorker(self.doctor, self.world, self._appraiser)
        rollout = await roll_out(explorer, self.cases, 1, self.algorithm, self.config.consult)
        if self._appraiser:
            self._appraiser.forget()
        self.cache_hit_rate = rollout.cache_hit_rate
        return rollout.trees


class Reference(Design):
    """On our sampler, with its prefix cache. The trees take each level together: its sampling and
    its patients, who answer at once, and then its scoring."""

    def __init__(self, workload: Workload, runtime: Runtime) -> None:
        super().__init__(workload, runtime, FlatUpdater)

    async def search(self) -> list[Tree]:
        seeds = {case.id: derive_seed(self.config.seed, 1, case.id) for case in self.cases}
        growing = [Episode(case, seeds[case.id], self.doctor, self.world) for case in self.cases]
        paths = {one.tree.root: [one.tree.root] for one in growing}
        frontiers = {one: {one.tree.root: one.seed} for one in growing}
        self._score(paths.values())
        for depth in range(self.config.max_turns):
            turns = []
            for one, frontier in frontiers.items():
                finished = sum(node.terminal for node in one.tree.nodes())
                level = Level(depth, self.config.max_turns - depth, len(frontier), finished)
                turns += [
                    (one, node, derive_seed(seed, place))
                    for node, seed in frontier.items()
                    for place in range(self.algorithm.width(level))
                ]
            children = await asyncio.gather(
                *(one.take_turn(node, seed) for one, node, seed in turns)
            )
            for (_, node, _), child in zip(turns, children, strict=True):
                node.children.append(child)
                paths[child] = [*paths[node], child]
            self._score(paths[child] for child in children if not child.terminal)
            for frontier in frontiers.values():
                for node, seed in frontier.items():
                    self.algorithm.select(node, depth, derive_seed(seed, "select"))
                frontier.clear()
            for (one, _, seed), child in zip(turns, children, strict=True):
                if child.kept and not child.terminal:
                    frontiers[one][child] = seed
        for one in growing:
            count_visits(one.tree)
        return [one.tree for one in growing]

    def _score(self, states: Iterable[NodePath]) -> None:
        with self.timing("scoring"):
            self.updater.score(states)
