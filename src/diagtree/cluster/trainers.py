"""Trainer ranks. Each holds an object of the same class, and every call goes to them all."""

import socket
from collections.abc import Callable
from functools import partial
from ipaddress import ip_address
from typing import Any, TypeVar, cast

import ray
from ray.exceptions import RayActorError, RayError
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from diagtree.cluster.connection import actor_class, as_if_local, attach, no_room
from diagtree.config import RayCluster
from diagtree.models.loading import prepare_torch
from diagtree.trainer import ranks
from diagtree.utils.errors import DiagtreeError

Held = TypeVar("Held")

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


class Trainers:
    def __init__(self, config: RayCluster, threads: int | None) -> None:
        attach(config)
        size = config.trainer_ranks
        actor = actor_class(_Rank, threads, config.gpus_per_rank)
        self.actors: list[Any] = [actor.remote() for _ in range(size)]
        placed = [one.place.remote() for one in self.actors]
        if ray.wait(placed, num_returns=size, timeout=config.wait_seconds)[1]:
            error = no_room(f"{size} trainer ranks", config)
            self.close()
            raise error
        meeting = self._await([self.actors[0].listen.remote(size)])
        joins = [one.join.remote(*meeting, n, size, threads) for n, one in enumerate(self.actors)]
        self._await(joins)

    def each_make(self, kind: Callable[..., Held], *arguments: Any) -> Held:
        """Gives a stand-in, whose methods run on every rank and return what rank 0's did."""
        shared = ray.put(arguments)
        self._await([one.make.remote(kind, shared) for one in self.actors])
        return cast(Held, _StandIn(self))

    def call(self, method: str, *arguments: Any) -> Any:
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


class _StandIn:
    def __init__(self, trainers: Trainers) -> None:
        self._trainers = trainers

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._trainers.call, method)
