"""What makes up exam results: a world model, here or behind an endpoint, or an instructed LLM."""

import re
from collections.abc import Sequence
from pathlib import Path

from diagtree.data.case import Case, Exam
from diagtree.env import world_text
from diagtree.env.actions import RESULT_MARKER
from diagtree.env.codec import WorldCodec
from diagtree.env.config import (
    HubLabConfig,
    InProcessLab,
    LabConfig,
    RecordLabConfig,
    RemoteLabConfig,
    TrainedLabConfig,
)
from diagtree.env.lab import Simulator
from diagtree.env.treatments import OUTCOME_OF
from diagtree.inference.endpoint import Endpoint, Message
from diagtree.inference.engines import EngineConfig, Request
from diagtree.models.config import Compute
from diagtree.utils.text import without_thinking

_ROLE = """You are a hospital's laboratory and imaging service, in a simulation.

The patient:
{profile}

The true diagnosis, which you must never name: {diagnosis}

Results so far:
{known}

The user's message is the name of an exam. Reply with a realistic result for this patient that \
agrees with those so far, and with nothing else. Give findings, and no interpretation. Write a \
measurement as "Numeric Value:", the number and its unit."""
_OUTCOME = """
This message names a treatment instead. Reply "Effect: helps.", "Effect: none." or "Effect: \
harms.", and then say in one sentence how the patient responds."""
_OWN_LABEL = re.compile(rf"\A{RESULT_MARKER}\s*", re.IGNORECASE)
# The endpoint's tokenizer is not known. Clinical English has about four.
_CHARACTERS_A_TOKEN = 3


class RemoteSimulator(Simulator):
    def __init__(self, config: RemoteLabConfig) -> None:
        self.name, self.use_record = f"{config.kind}:{config.model}", config.use_record
        self._config, self._endpoint = config, Endpoint(config)

    async def simulate(self, case: Case, known: Sequence[Exam], exam: str, seed: int) -> str:
        room = (self._config.context_tokens - self._config.max_tokens) * _CHARACTERS_A_TOKEN
        known = world_text.that_fit(case, known, exam, len, room)
        if self._config.kind == "completions":
            prompt = "".join(world_text.prompt(case, known, exam))
            return await self._endpoint.continue_text(prompt, world_text.SEPARATOR, seed)
        results = "\n".join(f"- {earlier.name}: {earlier.result}" for earlier in known)
        role = _ROLE.format(
            profile=case.patient_profile(), diagnosis=case.truth, known=results or "None."
        )
        role += _OUTCOME if exam.startswith(OUTCOME_OF) else ""
        messages = [Message(role="system", content=role), Message(role="user", content=exam)]
        return await self._endpoint.say(
            messages, seed, clean=lambda reply: _OWN_LABEL.sub("", without_thinking(reply))
        )

    async def aclose(self) -> None:
        await self._endpoint.aclose()


class LocalSimulator(Simulator):
    def __init__(self, name: str, model: Path, config: InProcessLab, compute: Compute) -> None:
        from diagtree.models import loading

        loading.prepare_torch(compute.threads)
        loading.check_model(model, config.context_tokens, "lab.context_tokens")
        self.name, self.use_record = name, config.use_record
        self._config, self._codec = config, WorldCodec(loading.load_tokenizer(model))
        engine = EngineConfig(kind="embedded", cache_gb=config.cache_gb)
        dtype = loading.compute_dtype(compute.precision)
        self._sampler = engine.start(model, config.context_tokens, dtype)

    async def simulate(self, case: Case, known: Sequence[Exam], exam: str, seed: int) -> str:
        config, codec = self._config, self._codec
        room = config.context_tokens - config.max_tokens
        known = world_text.that_fit(case, known, exam, lambda text: len(codec.encode([text])), room)
        prompt = codec.encode(world_text.prompt(case, known, exam))
        request = Request(prompt, config.max_tokens, config.temperature, codec.stop_tokens, seed)
        return codec.decode_result((await self._sampler.sample(request)).tokens)

    def forget(self) -> None:
        self._sampler.forget()


def start_simulator(lab: LabConfig, trained: Path, compute: Compute) -> Simulator | None:
    """None for `lab=record`, and where the training cases had no exams to learn from."""
    if isinstance(lab, RecordLabConfig):
        return None
    if isinstance(lab, RemoteLabConfig):
        return RemoteSimulator(lab)
    if isinstance(lab, TrainedLabConfig):
        exists = (trained / "config.json").is_file()
        return LocalSimulator(lab.kind, trained, lab, compute) if exists else None
    from diagtree.models.loading import model_folder

    name = lab.name if isinstance(lab, HubLabConfig) else lab.path
    return LocalSimulator(f"{lab.kind}:{name}", model_folder(lab), lab, compute)
