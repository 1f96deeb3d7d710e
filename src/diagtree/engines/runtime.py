"""A doctor that lives through a stage, for callers that are not asynchronous."""

import asyncio
from collections.abc import Coroutine
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

from diagtree.config import EvaluateStage, TrainStage
from diagtree.consult.chat import ChatCodec
from diagtree.consult.patients import make_patient
from diagtree.engines.doctor import Doctor
from diagtree.engines.factory import start_sampler
from diagtree.models.loading import check_model, load_tokenizer, prepare_torch

Result = TypeVar("Result")


class Runtime:
    """Owns the engine, the patient, and the one event loop to which both are bound."""

    def __init__(self, model: Path, config: TrainStage | EvaluateStage) -> None:
        prepare_torch(config.threads)
        check_model(model, config.consult.context_tokens)
        self.tokenizer = load_tokenizer(model)
        codec = ChatCodec(self.tokenizer)
        with ExitStack() as stack:
            self._loop = stack.enter_context(asyncio.Runner())
            patient = make_patient(config.patient)
            stack.callback(lambda: self.run(patient.aclose()))
            sampler = start_sampler(config.engine, model, config.consult.context_tokens)
            stack.callback(lambda: self.run(sampler.aclose()))
            self._resources = stack.pop_all()
        self.doctor = Doctor(sampler, codec, patient, config)

    def run(self, work: Coroutine[Any, Any, Result]) -> Result:
        return self._loop.run(work)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
