"""Rollout workers, each with its own engine and critic. A tree goes to whichever is free."""

import asyncio
import gc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import ray
from ray.exceptions import OutOfMemoryError, RayActorError

from diagtree.cluster.config import RayCluster
from diagtree.cluster.connection import actor_class, as_if_local, gpu_shares, no_room
from diagtree.cluster.files import OnNode, lend
from diagtree.data.case import Case
from diagtree.env.config import LocalLabConfig
from diagtree.models.pieces import Piece, fill
from diagtree.rl.algorithm import Algorithm
from diagtree.rollout.config import RolloutConfig
from diagtree.rollout.side import Worker
from diagtree.rollout.worker import Inputs, Rollout, RolloutWorker, Validation
from diagtree.trainer.networks import Networks, Weights
from diagtree.utils.concurrency import Runtime
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.terminal import notify

_ATTEMPTS = 3  # for each tree, and for a worker to start
_CLOSE_SECONDS = 20
_DEATHS = (RayActorError, OutOfMemoryError)

Publishing = Callable[[], AbstractContextManager[tuple[int, Iterator[Any]]]]


def _with_paths(
    inputs: Inputs, config: RolloutConfig, move: Callable[[Path], Path]
) -> tuple[Inputs, RolloutConfig]:
    """Each file or folder that a worker reads is put through `move`."""
    lab, judge = config.lab, config.judge
    if isinstance(lab, LocalLabConfig):
        lab = lab.changed(path=str(move(Path(lab.path))))
    if judge.synonyms:
        judge = judge.changed(synonyms=str(move(Path(judge.synonyms))))
    inputs = replace(inputs, model=move(inputs.model), world_model=move(inputs.world_model))
    return inputs, config.changed(lab=lab, judge=judge)


class _Worker(OnNode):
    async def start(self, setup: tuple[Inputs, RolloutConfig]) -> dict[str, str]:
        inputs, config = _with_paths(*setup, self.here)
        self._runtime, networks = Runtime(), Networks(inputs.model, config, to_train=False)
        self._worker = RolloutWorker.start(self._runtime, inputs, networks, config)
        self._loading = AsyncExitStack()
        gc.freeze()
        return self._worker.names

    async def begin_loading(self, version: int) -> None:
        await self._loading.enter_async_context(self._worker.loading(version))

    async def take(self, piece: Piece) -> None:
        fill(self._worker.networks.trained, piece)

    async def finish_loading(self) -> None:
        await self._loading.aclose()

    async def call(self, method: str, *arguments: Any) -> Any:
        return await getattr(self._worker, method)(*arguments)

    async def close(self) -> None:
        await self._worker.doctor.aclose()
        self.tidy()


def _send_weights(publishing: Publishing, actors: list[Any]) -> None:
    """A piece goes from the trainer to all the workers before the next is made."""

    def to_all(method: str, *arguments: Any) -> None:
        for one, call in [(one, getattr(one, method).remote(*arguments)) for one in actors]:
            try:
                with as_if_local():
                    ray.get(call)
            except _DEATHS:
                ray.kill(one)  # it may only have missed a piece. Its next tree has it replaced

    with publishing() as (version, pieces):
        to_all("begin_loading", version)
        for piece in pieces:
            to_all("take", piece)
    to_all("finish_loading")


@dataclass
class _Slot:
    """A place for one worker, and for its replacements."""

    actor: Any = None
    ready: bool = False
    trees: int = 0


class WorkerPool(Worker):
    def __init__(
        self, inputs: Inputs, config: RolloutConfig, cluster: RayCluster, publishing: Publishing
    ) -> None:
        calls = cluster.trees_per_worker + 1
        self._kind = actor_class(
            _Worker, config.threads, gpu_shares(cluster)[1], max_concurrency=calls
        )
        self._paths: set[Path] = set()
        self._setup = ray.put(_with_paths(inputs, config, self._noted))
        self._cluster, self._slots = cluster, [_Slot() for _ in range(cluster.rollout_workers)]
        self._publishing, self._sending = publishing, asyncio.Lock()
        self._changed = asyncio.Condition()
        self._starts: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self.names = {}

    async def start(self) -> Self:
        """Waits for all. Later, work goes on without one that is being replaced."""
        try:
            async with asyncio.timeout(self._cluster.wait_seconds):
                await asyncio.gather(*map(self._fill, self._slots))
        except TimeoutError:
            raise no_room(f"{len(self._slots)} rollout workers", self._cluster) from None
        for slot in self._slots:
            slot.ready = True
        return self

    async def load(self, weights: Weights) -> None:
        async with self._sending:
            ready = [slot.actor for slot in self._slots if slot.ready]
            await asyncio.to_thread(_send_weights, self._publishing, ready)

    async def search(self, case: Case, number: int, algorithm: Algorithm) -> Rollout:
        grown: Rollout = await self._call("search", case, number, algorithm)
        return grown

    async def consult(self, case: Case) -> Validation:
        outcome: Validation = await self._call("consult", case)
        return outcome

    async def aclose(self) -> None:
        for task in self._starts:
            task.cancel()
        closing = [slot.actor.close.remote() for slot in self._slots if slot.ready]
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await asyncio.gather(*closing, return_exceptions=True)
        for slot in self._slots:
            if slot.actor:
                ray.kill(slot.actor)

    def _noted(self, path: Path) -> Path:
        self._paths.add(path := path.absolute())
        return path

    async def _fill(self, slot: _Slot) -> None:
        for _ in range(_ATTEMPTS):
            slot.actor = self._kind.remote()
            with suppress(*_DEATHS), as_if_local():
                await slot.actor.__ray_ready__.remote()
                for path in self._paths:
                    await asyncio.to_thread(lend, path, [slot.actor])
                self.names = await slot.actor.start.remote(self._setup)
                return
        raise DiagtreeError(f"a rollout worker died {_ATTEMPTS} times as it started")

    async def _replace(self, slot: _Slot) -> None:
        try:
            await self._fill(slot)
            async with self._sending:
                await asyncio.to_thread(_send_weights, self._publishing, [slot.actor])
                slot.ready = True
        except Exception as error:
            self._failure = error
        await self._announce()

    async def _call(self, method: str, case: Case, *arguments: Any) -> Any:
        for _ in range(_ATTEMPTS):
            actor = (slot := await self._take_slot()).actor
            try:
                with as_if_local():
                    return await actor.call.remote(method, case, *arguments)
            except _DEATHS:
                if slot.ready and slot.actor is actor:
                    notify("warning: a rollout worker has died; its trees are run again")
                    slot.ready = False
                    ray.kill(actor)
                    self._starts.add(task := asyncio.create_task(self._replace(slot)))
                    task.add_done_callback(self._starts.discard)
            finally:
                slot.trees -= 1
                await self._announce()
        raise DiagtreeError(f"{case.where()}: {_ATTEMPTS} rollout workers died on this case")

    async def _take_slot(self) -> _Slot:
        """With the worker that has the fewest trees."""
        async with self._changed:
            while not self._failure:
                ready = [slot for slot in self._slots if slot.ready]
                slot = min(ready, key=lambda slot: slot.trees, default=None)
                if slot and slot.trees < self._cluster.trees_per_worker:
                    slot.trees += 1
                    return slot
                try:
                    async with asyncio.timeout(None if ready else self._cluster.wait_seconds):
                        await self._changed.wait()
                except TimeoutError:
                    raise no_room("a new rollout worker", self._cluster) from None
            raise self._failure

    async def _announce(self) -> None:
        async with self._changed:
            self._changed.notify_all()
