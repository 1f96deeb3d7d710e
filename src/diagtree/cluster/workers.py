"""Rollout workers, each with its own engine and critic. A tree goes to whichever is free."""

import asyncio
import gc
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import ray
from ray.exceptions import OutOfMemoryError, RayActorError

from diagtree.cluster.config import RayCluster
from diagtree.cluster.connection import (
    actor_class,
    as_if_local,
    bundle,
    gpu_shares,
    no_room,
    unbundle,
)
from diagtree.data.case import Case
from diagtree.env.config import LocalLabConfig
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


def _files_for(inputs: Inputs, config: RolloutConfig) -> bytes:
    paths = {"model": inputs.model, "world_model": inputs.world_model}
    if isinstance(config.lab, LocalLabConfig):
        paths["lab"] = Path(config.lab.path)
    if config.judge.synonyms:
        paths["synonyms"] = Path(config.judge.synonyms)
    return bundle(paths)


def _moved_to(folder: Path, inputs: Inputs, config: RolloutConfig) -> tuple[Inputs, RolloutConfig]:
    lab, judge = config.lab, config.judge
    if isinstance(lab, LocalLabConfig):
        lab = lab.changed(path=str(folder / "lab"))
    if judge.synonyms:
        judge = judge.changed(synonyms=str(folder / "synonyms"))
    inputs = replace(inputs, model=folder / "model", world_model=folder / "world_model")
    return inputs, config.changed(lab=lab, judge=judge)


class _Worker:
    async def start(self, files: bytes, inputs: Inputs, config: RolloutConfig) -> dict[str, str]:
        self._scratch = TemporaryDirectory(prefix="diagtree-worker-")
        unbundle(files, folder := Path(self._scratch.name))
        inputs, config = _moved_to(folder, inputs, config)
        self._runtime, networks = Runtime(), Networks(inputs.model, config, to_train=False)
        self._worker = RolloutWorker.start(self._runtime, inputs, networks, config)
        self._loaded = 0
        self._loading = asyncio.Lock()
        gc.freeze()
        return self._worker.names

    async def call(self, weights: tuple[int, Any], method: str, *arguments: Any) -> Any:
        """Each call names the latest weights, by a count, so none can begin on older ones."""
        async with self._loading:
            if weights[0] > self._loaded:
                await self._worker.load(await weights[1])
                self._loaded = weights[0]
        return await getattr(self._worker, method)(*arguments)

    async def close(self) -> None:
        await self._worker.doctor.aclose()
        self._scratch.cleanup()


@dataclass
class _Slot:
    """A place for one worker, and for its replacements."""

    actor: Any = None
    ready: bool = False
    trees: int = 0


class WorkerPool(Worker):
    def __init__(self, inputs: Inputs, config: RolloutConfig, cluster: RayCluster) -> None:
        calls = cluster.trees_per_worker + 1
        self._kind = actor_class(
            _Worker, config.threads, gpu_shares(cluster)[1], max_concurrency=calls
        )
        self._setup = [ray.put(part) for part in (_files_for(inputs, config), inputs, config)]
        self._cluster, self._slots = cluster, [_Slot() for _ in range(cluster.rollout_workers)]
        self._weights: tuple[int, Any] = 0, None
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
        return self

    async def load(self, weights: Weights) -> None:
        # In a tuple, or Ray would fetch them for every call.
        self._weights = self._weights[0] + 1, ray.put(weights)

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

    async def _fill(self, slot: _Slot) -> None:
        for _ in range(_ATTEMPTS):
            slot.actor = self._kind.remote()
            with suppress(*_DEATHS), as_if_local():
                self.names = await slot.actor.start.remote(*self._setup)
                slot.ready = True
                return
        raise DiagtreeError(f"a rollout worker died {_ATTEMPTS} times as it started")

    async def _replace(self, slot: _Slot) -> None:
        try:
            await self._fill(slot)
        except Exception as error:
            self._failure = error
        await self._announce()

    async def _call(self, method: str, case: Case, *arguments: Any) -> Any:
        for _ in range(_ATTEMPTS):
            actor = (slot := await self._take_slot()).actor
            try:
                with as_if_local():
                    return await actor.call.remote(self._weights, method, case, *arguments)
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
