"""What lives through a stage, for callers that are not asynchronous.

Torch is imported only for a local model, so that evaluating an endpoint starts at once.
"""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from diagtree import config as settings
from diagtree.env.labs import Simulator
from diagtree.env.remote_labs import RemoteSimulator
from diagtree.utils import stopping

if TYPE_CHECKING:
    from diagtree.env.local_doctor import LocalDoctor


class _Closeable(Protocol):
    async def aclose(self) -> None: ...


Result = TypeVar("Result")
Resource = TypeVar("Resource", bound=_Closeable)


class Runtime:
    """Owns engines and endpoints, and the one event loop to which all are bound."""

    def __init__(self, config: settings.ModelStage) -> None:
        self._threads, self._precision = config.threads, config.precision
        self._resources = ExitStack()
        self._loop = self._resources.enter_context(asyncio.Runner())

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        return stopping.run(self._loop, work)

    def own(self, resource: Resource) -> Resource:
        self.on_exit(lambda: self.run(resource.aclose()))
        return resource

    def on_exit(self, action: Callable[[], None]) -> None:
        self._resources.callback(action)

    def prepare_torch(self) -> None:
        from diagtree.models import loading

        loading.prepare_torch(self._threads)

    def start_doctor(
        self,
        model: Path,
        config: settings.TrainStage | settings.EvaluateStage,
        temperature: float,
        lora_rank: int | None = None,
        *,
        to_evaluate: bool = False,
    ) -> "LocalDoctor":
        """With `lora_rank`, its sampler will be given adapters of that rank."""
        from diagtree.env.codec import ChatCodec
        from diagtree.env.local_doctor import LocalDoctor
        from diagtree.inference.factory import start_sampler
        from diagtree.models import loading

        self.prepare_torch()
        loading.check_model(model, config.consult.context_tokens)
        codec = ChatCodec(loading.load_tokenizer(model))
        if to_evaluate:
            dtype = loading.evaluation_dtype(self._precision, model)
        else:
            dtype = loading.compute_dtype(self._precision)
        context_tokens = config.consult.context_tokens
        sampler = start_sampler(config.engine, model, context_tokens, dtype, lora_rank)
        return LocalDoctor(self.own(sampler), codec, config.consult, temperature)

    def start_simulator(self, lab: settings.LabConfig, trained: Path) -> Simulator | None:
        """None for `lab=record`, and where the training cases had no exams to learn from."""
        if isinstance(lab, settings.RecordLabConfig):
            return None
        if isinstance(lab, settings.RemoteLabConfig):
            return self.own(RemoteSimulator(lab))
        if isinstance(lab, settings.TrainedLabConfig) and not (trained / "config.json").is_file():
            return None
        from diagtree.env.local_simulator import LocalSimulator
        from diagtree.models import loading

        self.prepare_torch()
        dtype = loading.compute_dtype(self._precision)
        if isinstance(lab, settings.TrainedLabConfig):
            return self.own(LocalSimulator(lab.kind, trained, lab, dtype))
        name = lab.name if isinstance(lab, settings.HubLabConfig) else lab.path
        folder = loading.model_folder(lab)
        return self.own(LocalSimulator(f"{lab.kind}:{name}", folder, lab, dtype))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
