"""Weights that are replaced while trees grow."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from transformers import PreTrainedModel

from diagtree.inference.engines import Request, Sample, Sampler

_GATHERING_SECONDS = 0.03


class Snapshot(Sampler):
    """A sampler whose every reply comes from one version of the weights, and says which.

    A swap waits only for the calls to the models that are under way, and never for a patient.
    """

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._version, self._users = sampler, 0, 0
        self._steady, self._unused = asyncio.Event(), asyncio.Event()
        self._steady.set()
        self._gathered: asyncio.Event | None = None

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        await self._wait_for_company()
        while not self._steady.is_set():
            await self._steady.wait()
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._unused.set()

    @asynccontextmanager
    async def becoming(self, version: int) -> AsyncIterator[None]:
        self._steady.clear()
        try:
            while self._users:
                self._unused.clear()
                await self._unused.wait()
            yield
            self._version = version
        finally:
            self._steady.set()

    async def sample(self, request: Request) -> Sample:
        async with self.in_use():
            return replace(await self._sampler.sample(request), version=self._version)

    async def load_weights(self, model: PreTrainedModel) -> None:
        await self._sampler.load_weights(model)

    async def aclose(self) -> None:
        await self._sampler.aclose()

    async def _wait_for_company(self) -> None:
        """Patients respond one by one. A pass for each would take the processor from the trainer,
        and trees that run rounds ahead of it are in no hurry."""
        if self._gathered is None or self._gathered.is_set():
            self._gathered = asyncio.Event()
            asyncio.get_running_loop().call_later(_GATHERING_SECONDS, self._gathered.set)
        await self._gathered.wait()
