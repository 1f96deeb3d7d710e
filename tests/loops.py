"""Runs of the real training loop that a test can steer, and look into afterwards."""

from contextlib import contextmanager
from dataclasses import dataclass, field
from unittest.mock import AsyncMock

from diagtree.loop import Run, TrainerSide, start_sides, train
from diagtree.rollout.side import RolloutSide
from diagtree.rollout.worker import Inputs
from diagtree.utils.concurrency import Runtime


@dataclass(kw_only=True)
class WatchedRun(Run):
    rollout: RolloutSide
    trainer: TrainerSide
    batches: dict = field(default_factory=dict)
    """By round."""

    def train(self, numbers=None):
        """All its rounds, or those of `numbers`. A generator can act between two of them."""
        self._numbers = numbers
        self.summary = train(self, self.rollout, self.trainer)
        return self

    def rounds(self):
        return super().rounds() if self._numbers is None else iter(self._numbers)

    def record(self, number, batch, update):
        super().record(number, batch, update)
        self.batches[number] = batch

    def stop_publishing(self):
        """From now on, the sampler keeps the weights that it has."""
        self.rollout.worker.load = AsyncMock()

    def collect(self, number):
        """That round's trees, which have no credit yet."""
        return self.rollout.collect(self.cases_for(number), number, self.algorithm).trees

    def credited(self, number):
        self.algorithm.give_credit(trees := self.collect(number))
        return trees

    @property
    def last(self):
        """All that was measured in the last round."""
        return self.history()[self.done]


@contextmanager
def started(config, model, train_cases, valid_cases, folder, world_model=None, checkpoints=None):
    """A run with both its sides, before its first round."""
    inputs = Inputs(model, world_model or folder / "absent", [*train_cases, *valid_cases])
    with Runtime() as runtime:
        rollout, trainer = start_sides(runtime, inputs, config, config.cluster)
        yield WatchedRun(
            config, train_cases, valid_cases, folder, checkpoints, rollout=rollout, trainer=trainer
        )
