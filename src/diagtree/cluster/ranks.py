"""The trainer side on Ray. Each rank holds a trainer, and every call goes to them all."""

import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
import torch
from ray.exceptions import RayActorError, RayError
from torch.distributed import TCPStore  # type: ignore[attr-defined]
from transformers import PreTrainedModel

from diagtree.cluster.config import RayCluster
from diagtree.cluster.connection import (
    actor_class,
    as_if_local,
    attach,
    bundle,
    gpu_shares,
    no_room,
    unbundle,
)
from diagtree.models.loading import prepare_torch
from diagtree.trainer import ranks
from diagtree.trainer.config import PolicyConfig, TrainerSetup
from diagtree.trainer.networks import Actor, set_weights
from diagtree.trainer.policy import PolicyTrainer
from diagtree.trainer.supervised import SupervisedTrainer
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.terminal import notify

_PROBE_SECONDS = 30


class _Rank:
    def place(self) -> str:
        address: str = ray.util.get_node_ip_address()
        return address

    def listen(self, size: int) -> tuple[str, int]:
        """On this node's address alone. Left to itself, the store listens on all."""
        listener = socket.create_server((host := self.place(), 0))
        port = listener.getsockname()[1]
        self._store = TCPStore(
            host, port, size, True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        return host, port

    def join(self, host: str, port: int, rank: int, size: int, threads: int | None) -> None:
        prepare_torch(threads)
        store = self._store if rank == 0 else TCPStore(host, port, size)
        ranks.join(store, rank, size, on_loopback=ip_address(host).is_loopback)

    def make(self, kind: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._held = kind(*arguments)

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        result = getattr(self._held, method)(*arguments)
        return result if ranks.own() == 0 else None


class Ranks:
    def __init__(self, config: RayCluster, threads: int | None) -> None:
        attach(config)
        size = config.trainer_ranks
        of_rank, of_worker = gpu_shares(config)
        gpus = ray.cluster_resources().get("GPU", 0)
        warning = "warning: " if gpus and not (of_rank and of_worker) else ""
        notify(
            f"{warning}of the cluster's {gpus:g} GPUs, each of {size} trainer ranks gets "
            f"{of_rank:g}, and each rollout worker {of_worker:g}"
        )
        actor = actor_class(_Rank, threads, of_rank)
        self.actors: list[Any] = [actor.remote() for _ in range(size)]
        placed = [one.place.remote() for one in self.actors]
        if ray.wait(placed, num_returns=size, timeout=config.wait_seconds)[1]:
            error = no_room(f"{size} trainer ranks", config)
            self.close()
            raise error
        meeting = self._await([self.actors[0].listen.remote(size)])
        joins = [one.join.remote(*meeting, n, size, threads) for n, one in enumerate(self.actors)]
        self._await(joins)

    def each_make(self, kind: Callable[..., Any], *arguments: Any) -> None:
        shared = ray.put(arguments)
        self._await([one.make.remote(kind, shared) for one in self.actors])

    def call(self, method: str, *arguments: Any) -> Any:
        """Gives what rank 0's did."""
        shared = ray.put(arguments)
        return self._await([one.call.remote(method, shared) for one in self.actors])

    def close(self) -> None:
        for one in self.actors:
            ray.kill(one)

    def _await(self, calls: list[Any]) -> Any:
        """The first error is raised at once: the other ranks may be waiting for that one."""
        waiting = calls
        try:
            with as_if_local():
                while waiting:
                    done, waiting = ray.wait(waiting)
                    ray.get(done)
                return ray.get(calls[0])
        except RayError:
            if self._any_died():
                raise DiagtreeError(
                    "a trainer rank has died; the next run continues from the last checkpoint"
                ) from None
            raise

    def _any_died(self) -> bool:
        """Another rank's broken connection is often the first sign."""
        probes = [one.place.remote() for one in self.actors]
        for probe in ray.wait(probes, num_returns=len(probes), timeout=_PROBE_SECONDS)[0]:
            try:
                ray.get(probe)
            except RayActorError:
                return True
        return False


class RankTrainer(PolicyTrainer):
    """One rank's, on a node that has none of the project's files."""

    def __init__(self, model: bytes, config: PolicyConfig) -> None:
        self._scratch = TemporaryDirectory(prefix="diagtree-rank-")
        unbundle(model, Path(self._scratch.name))
        super().__init__(Path(self._scratch.name) / "model", config)

    def is_read_in_place(self) -> bool:
        return False

    def exported(self) -> bytes:
        with TemporaryDirectory(prefix="diagtree-export-") as folder:
            self.export(Path(folder))
            return bundle({path.name: path for path in Path(folder).iterdir()})


class _OnRanks:
    """Stands in for the trainer that each rank holds."""

    def __init__(self, held: Ranks, kind: Callable[..., Any], *arguments: Any) -> None:
        self._ranks = held
        held.each_make(kind, *arguments)

    def __getattr__(self, method: str) -> Any:
        return partial(self._ranks.call, method)


class RayTrainer(_OnRanks):
    """Files and weights go through Ray's object store, not a disk."""

    def __init__(self, held: Ranks, model: Path, config: PolicyConfig) -> None:
        super().__init__(held, RankTrainer, bundle({"model": model}), config)

    def export(self, folder: Path) -> None:
        unbundle(self.exported(), folder)


@contextmanager
def supervised_on_ray(
    model: PreTrainedModel, setup: TrainerSetup, last_reply_weight: float, cluster: RayCluster
) -> Iterator[Any]:
    """A `SupervisedTrainer` on each rank. At the end, `model` has what they learnt."""
    with closing(Ranks(cluster, setup.threads)) as held:
        model.cpu()
        torch.cuda.empty_cache()  # a rank may be given this process's GPU
        yield (trainer := _OnRanks(held, SupervisedTrainer, model, setup, last_reply_weight))
        set_weights(Actor(model), trainer.weights())
