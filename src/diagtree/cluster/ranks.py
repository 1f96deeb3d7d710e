"""The trainer ranks on Ray. Each holds an object, and every call goes to them all."""

import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from threading import RLock
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from diagtree.cluster.config import RayCluster
from diagtree.cluster.connection import actor_class, as_if_local, attach, gpu_shares, no_room
from diagtree.cluster.files import OnNode, collecting, lend
from diagtree.models.loading import prepare_torch
from diagtree.models.pieces import Piece, on_host
from diagtree.trainer import ranks
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.terminal import notify

_PROBE_SECONDS, _TIDY_SECONDS = 30, 5


class _Rank(OnNode):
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
        self._held = kind(*self._localised(arguments))

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        result = getattr(self._held, method)(*self._localised(arguments))
        return result if ranks.own() == 0 else None

    def open_stream(self, method: str) -> None:
        self._pieces: Iterator[Piece] = getattr(self._held, method)()

    @ray.method(num_returns=2)  # type: ignore[untyped-decorator]
    def next_piece(self) -> tuple[bool, Piece | None]:
        """Whether there was one comes apart, so that the driver need not fetch the piece."""
        piece = next(self._pieces, None)
        return piece is not None, on_host(piece) if piece and ranks.own() == 0 else None

    def _localised(self, arguments: tuple[Any, ...]) -> list[Any]:
        return [self.here(one) if isinstance(one, Path) else one for one in arguments]


class Ranks:
    def __init__(self, config: RayCluster, threads: int | None) -> None:
        attach(config)
        self.turn = RLock()
        """Threads take turns, as every rank must get the calls in the same order."""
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
        [meeting] = self._await([self.actors[0].listen.remote(size)])
        joins = [one.join.remote(*meeting, n, size, threads) for n, one in enumerate(self.actors)]
        self._await(joins)

    def each_make(self, kind: Callable[..., Any], *arguments: Any) -> None:
        shared = ray.put(arguments)
        self._await([one.make.remote(kind, shared) for one in self.actors])

    def call(self, method: str, *arguments: Any) -> Any:
        """Gives what rank 0's did."""
        shared = ray.put(arguments)
        with self.turn:
            return self._await([one.call.remote(method, shared) for one in self.actors])[0]

    def lent(self, folder: Path) -> Path:
        """What to give as an argument, for the ranks to read that folder."""
        lend(folder := folder.absolute(), self.actors, self._await)
        return folder

    def call_to_read(self, method: str, folder: Path) -> None:
        self.call(method, lent := self.lent(folder))
        self._await([one.drop.remote(lent) for one in self.actors])

    def call_to_write(self, method: str, folder: Path) -> None:
        with collecting(folder := folder.absolute(), self.actors, self._await):
            self.call(method, folder)

    def stream(self, method: str) -> Iterator[Any]:
        """References to the pieces that rank 0's yields. Each is made when it is asked for."""
        self._await([one.open_stream.remote(method) for one in self.actors])
        while True:
            replies = [one.next_piece.remote() for one in self.actors]
            if not self._await([has_more for has_more, _ in replies])[0]:
                return
            yield replies[0][1]

    def close(self) -> None:
        with suppress(RayError):
            ray.get([one.tidy.remote() for one in self.actors], timeout=_TIDY_SECONDS)
        for one in self.actors:
            ray.kill(one)

    def _await(self, calls: list[Any]) -> list[Any]:
        """The first error is raised at once: the other ranks may be waiting for that one."""
        waiting = calls
        try:
            with as_if_local():
                while waiting:
                    done, waiting = ray.wait(waiting)
                    ray.get(done)
                return list(ray.get(calls))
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
