"""A round's work on a cluster. Files and weights go through Ray's object store, not a disk."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from diagtree.cluster.connection import bundle, unbundle
from diagtree.cluster.trainers import Trainers
from diagtree.cluster.workers import Workers
from diagtree.config import RayCluster, TrainStage
from diagtree.inference.runtime import Runtime
from diagtree.rl.algorithm import Algorithm
from diagtree.rl.factory import make_algorithm
from diagtree.rl.tree import Tree
from diagtree.rollout.worker import Inputs
from diagtree.trainer.checkpoints import Learners
from diagtree.trainer.policy import Updater, UpdateSummary


class RankUpdater(Updater):
    """One rank's, on a node that has none of the project's files."""

    def __init__(self, model: bytes, config: TrainStage) -> None:
        self._scratch = TemporaryDirectory(prefix="diagtree-rank-")
        unbundle(model, Path(self._scratch.name))
        super().__init__(Path(self._scratch.name) / "model", config)

    def update_as(self, algorithm: Algorithm, trees: Sequence[Tree], rate: float) -> UpdateSummary:
        self.algorithm = algorithm
        return self.update(trees, rate)

    def exported(self) -> bytes:
        with TemporaryDirectory(prefix="diagtree-export-") as folder:
            self.export(Path(folder))
            return bundle({path.name: path for path in Path(folder).iterdir()})


class RayCrew:
    def __init__(
        self, runtime: Runtime, inputs: Inputs, config: TrainStage, cluster: RayCluster
    ) -> None:
        trainers = Trainers(cluster, config.threads)
        runtime.on_exit(trainers.close)
        self._updater = trainers.each_make(RankUpdater, bundle({"model": inputs.model}), config)
        self.explorer = runtime.own(Workers(inputs, config, cluster))
        runtime.run(self.explorer.start())
        self.algorithm, self.names = make_algorithm(config), self.explorer.names
        self.publish(actor_changed=True)

    def update(self, trees: Sequence[Tree], actor_rate: float) -> UpdateSummary:
        return self._updater.update_as(self.algorithm, trees, actor_rate)

    def publish(self, *, actor_changed: bool) -> None:
        """The actor's weights go in any case: a worker that is started later needs them all."""
        self.explorer.use(self._updater.weights())

    def export(self, folder: Path) -> None:
        unbundle(self._updater.exported(), folder)

    def state(self) -> Learners:
        return self._updater.state()

    def restore(self, state: Learners) -> None:
        self._updater.restore(state)
