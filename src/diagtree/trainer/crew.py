"""Who does a round's work: this process alone, or workers and ranks on a cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from diagtree.config import TrainStage
from diagtree.inference.runtime import Runtime
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.tree import Tree
from diagtree.rollout.worker import Explorer, Explores, Inputs
from diagtree.trainer.checkpoints import Learners
from diagtree.trainer.policy import Updater, UpdateSummary


class Crew(Protocol):
    algorithm: Algorithm
    names: dict[str, str]
    """Of the judge and the lab."""

    @property
    def explorer(self) -> Explores: ...

    def update(self, trees: Sequence[Tree], actor_rate: float) -> UpdateSummary: ...

    def publish(self, *, actor_changed: bool) -> None:
        """Makes the next search use the new weights."""

    def export(self, folder: Path) -> None: ...

    def state(self) -> Learners: ...

    def restore(self, state: Learners) -> None: ...


class LocalCrew:
    """Search reads the very models that are being trained."""

    def __init__(self, runtime: Runtime, inputs: Inputs, config: TrainStage) -> None:
        runtime.prepare_torch()
        self._runtime, self.updater = runtime, Updater(inputs.model, config)
        self.explorer = Explorer.open(runtime, inputs, self.updater, config)
        self.algorithm, self.names = self.updater.algorithm, self.explorer.names()
        self.update, self.export = self.updater.update, self.updater.export
        self.state, self.restore = self.updater.state, self.updater.restore
        if config.trainer.lora_rank:  # from here on, the embedded engine shares the one base too
            self.publish(actor_changed=True)

    def publish(self, *, actor_changed: bool) -> None:
        actor = self.updater.actor.model if actor_changed else None
        self._runtime.run(self.explorer.refresh(actor))


def start_crew(runtime: Runtime, inputs: Inputs, config: TrainStage) -> Crew:
    if config.cluster.kind == "local":
        return LocalCrew(runtime, inputs, config)
    from diagtree.cluster.crew import RayCrew

    return RayCrew(runtime, inputs, config, config.cluster)
