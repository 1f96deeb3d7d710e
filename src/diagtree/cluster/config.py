"""Where the work is done: in this process, or on Ray."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from diagtree.utils.settings import Count, Positive, Settings, Share


class LocalCluster(Settings):
    kind: Literal["local"]


class RayCluster(Settings):
    kind: Literal["ray"]
    address: Annotated[str, Field(pattern=r"^(auto|[\w.:\[\]-]+:\d+)$")]
    rollout_workers: Count
    gpus_per_worker: Share | None
    trees_per_worker: Count
    trainer_ranks: Count
    gpus_per_rank: Share | None
    wait_seconds: Positive

    @model_validator(mode="after")
    def _ranks_stay_apart(self) -> Self:
        if self.trainer_ranks > 1 and 0 < (self.gpus_per_rank or 0) <= 0.5:
            raise ValueError("gpus_per_rank must be 0 or over 0.5: two ranks cannot share a GPU")
        return self

    def shares_of(self, gpus: float) -> tuple[float, float]:
        """A rank's and a worker's. One that is not set is the largest that has room."""
        rank, worker, ranks = self.gpus_per_rank, self.gpus_per_worker, self.trainer_ranks
        for usual in [(1.0, 1.0), (0.6, 0.4), (1.0, 0.0), (0.0, 0.0)]:
            shares = usual[0] if rank is None else rank, usual[1] if worker is None else worker
            needed = ranks * shares[0] + self.rollout_workers * shares[1]
            if max(needed, ranks * (shares[0] > 0)) <= gpus:
                break
        return shares


ClusterConfig = Annotated[LocalCluster | RayCluster, Field(discriminator="kind")]
