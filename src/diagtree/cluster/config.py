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
    gpus_per_worker: Share
    trees_per_worker: Count
    trainer_ranks: Count
    gpus_per_rank: Share
    wait_seconds: Positive

    @model_validator(mode="after")
    def _ranks_stay_apart(self) -> Self:
        if self.trainer_ranks > 1 and 0 < self.gpus_per_rank <= 0.5:
            raise ValueError("gpus_per_rank must be 0 or over 0.5: two ranks cannot share a GPU")
        return self


ClusterConfig = Annotated[LocalCluster | RayCluster, Field(discriminator="kind")]
