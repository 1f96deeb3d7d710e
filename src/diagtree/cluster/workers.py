"""Rollout workers, each with its own engine and critic. A tree goes to whichever is free."""

import asyncio
import gc
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError

from diagtree.cluster.connection import actor_class, as_if_local, bundle, no_room, unbundle
from diagtree.config import LocalLabConfig, RayCluster, TrainStage
from diagtree.data.case import Case
from diagtree.inference.runtime import Runtime
from diagtree.rl.algorithm import Algorithm
from diagtree.rollout.worker import Explorer, Grown, Inputs, Validation
from diagtree.trainer.checkpoints import Learners
from diagtree.trainer.networks import Networks
from diagtree.trainer.optimizer import set_weights
from diagtree.utils.errors import DiagtreeError
from diagtree.utils.terminal import notify

_ATTEMPTS = 3  # for each tree, and for a worker to start
_CLOSE_SECONDS = 20
_DEATHS = (RayActorError, OutOfMemoryError)


def _files_for(inputs: Inputs, config: TrainStage) -> bytes:
    paths = {"model": inputs.model, "world_model": inputs.world_model}
    if isinstance(config.lab, LocalLabConfig):
        paths["lab"] = Path(config.lab.path)
    if config.judge.synonyms:
        paths["synonyms"] = Path(config.judge.synonyms)
    return bundle(paths)


def _moved_to(folder: Path, inputs: Inputs, config: TrainStage) -> tuple[Inputs, TrainStage]:
    lab, judge = config.lab, config.judge
    if isinstance(lab, LocalLabConfig):
        lab = lab.model_copy(update={"path": str(folder / "lab")})
    if judge.synonyms:
        judge = judge.model_copy(update={"synonyms": str(folder / "synonyms")})
    inputs = replace(inputs, model=folder / "model", world_model=folder / "world_model")
    return inputs, config.model_copy(update={"lab": lab, "judge": judge})


class _Worker:
    async def start(self, files: bytes, inputs: Inputs, config: TrainStage) -> dict[str, str]:
        self._scratch = TemporaryDirectory(prefix="diagtree-worker-")
        unbundle(files, folder := Path(self._scratch.name))
        inputs, config = _moved_to(folder, inputs, config)
        self._runtime = Runtime(config)
        self._runtime.prepare_torch()
        self._networks = Networks(inputs.model, config, to_train=False)
        self._explorer = Explorer.open(self._runtime, inputs, self._networks, config)
        self._loaded: Any = None
        self._loading = asyncio.Lock()
        gc.freeze()
        return self._explorer.names()

    async def call(self, weights: list[Any], method: str, *arguments: Any) -> Any:
        """Each call names the weights that it needs, so none can run on stale ones."""
        async with self._loading:
            if weights != self._loaded:
                arrays: Learners = await weights[0]
                for name, network in self._networks.named():
                    set_weights(network, arrays[name])
                await self._explorer.refresh(self._networks.actor.model)
                self._loaded = weights
        return await getattr(self._explorer, method)(*arguments)

    async def close(self) -> None:
        await self._explorer.doctor.sampler.aclose()
        self._scratch.cleanup()


@dataclass
class _Seat:
    """A place for one worker, and for its replacements."""

    actor: Any = None
    ready: bool = False
    trees: int = 0


class Workers:
    def __init__(self, inputs: Inputs, config: TrainStage, cluster: RayCluster) -> None:
        calls = cluster.trees_per_worker + 1
        self._kind = actor_class(
            _Worker, config.threads, cluster.gpus_per_worker, max_concurrency=calls
        )
        self._setup = [ray.put(part) for part in (_files_for(inputs, config), inputs, config)]
        self._cluster, self._seats = cluster, [_Seat() for _ in range(cluster.rollout_workers)]
        self._weights: list[Any] = []
        self._changed = asyncio.Condition()
        self._starts: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self.names: dict[str, str] = {}

    async def start(self) -> None:
        """Waits for all. Later, work goes on without one that is being replaced."""
        try:
            async with asyncio.timeout(self._cluster.wait_seconds):
                await asyncio.gather(*map(self._fill, self._seats))
        except TimeoutError:
            raise no_room(f"{len(self._seats)} rollout workers", self._cluster) from None

    def use(self, weights: Learners) -> None:
        self._weights = [ray.put(weights)]  # in a list, or Ray would fetch them for every call

    def forget(self) -> None:
        """Which worker has a tree depends on timing in any case."""

    async def search(self, case: Case, number: int, algorithm: Algorithm) -> Grown:
        grown: Grown = await self._call("search", case, number, algorithm)
        return grown

    async def consult(self, case: Case) -> Validation:
        outcome: Validation = await self._call("consult", case)
        return outcome

    async def aclose(self) -> None:
        for task in self._starts:
            task.cancel()
        closing = [seat.actor.close.remote() for seat in self._seats if seat.ready]
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await asyncio.gather(*closing, return_exceptions=True)
        for seat in self._seats:
            if seat.actor:
                ray.kill(seat.actor)

    async def _fill(self, seat: _Seat) -> None:
        for _ in range(_ATTEMPTS):
            seat.actor = self._kind.remote()
            with suppress(*_DEATHS), as_if_local():
                self.names = await seat.actor.start.remote(*self._setup)
                seat.ready = True
                return
        raise DiagtreeError(f"a rollout worker died {_ATTEMPTS} times as it started")

    async def _replace(self, seat: _Seat) -> None:
        try:
            await self._fill(seat)
        except Exception as error:
            self._failure = error
        await self._announce()

    async def _call(self, method: str, case: Case, *arguments: Any) -> Any:
        for _ in range(_ATTEMPTS):
            actor = (seat := await self._take_seat()).actor
            try:
                with as_if_local():
                    return await actor.call.remote(self._weights, method, case, *arguments)
            except _DEATHS:
                if seat.ready and seat.actor is actor:
                    notify("warning: a rollout worker has died; its trees are run again")
                    seat.ready = False
                    ray.kill(actor)
                    self._starts.add(task := asyncio.create_task(self._replace(seat)))
                    task.add_done_callback(self._starts.discard)
            finally:
                seat.trees -= 1
                await self._announce()
        raise DiagtreeError(f"{case.where()}: {_ATTEMPTS} rollout workers died on this case")

    async def _take_seat(self) -> _Seat:
        """With the worker that has the fewest trees."""
        async with self._changed:
            while not self._failure:
                ready = [seat for seat in self._seats if seat.ready]
                seat = min(ready, key=lambda seat: seat.trees, default=None)
                if seat and seat.trees < self._cluster.trees_per_worker:
                    seat.trees += 1
                    return seat
                try:
                    async with asyncio.timeout(None if ready else self._cluster.wait_seconds):
                        await self._changed.wait()
                except TimeoutError:
                    raise no_room("a new rollout worker", self._cluster) from None
            raise self._failure

    async def _announce(self) -> None:
        async with self._changed:
            self._changed.notify_all()
