"""Simulators behind an endpoint: a world model that continues text, and an instructed LLM."""

import re
from collections.abc import Sequence

from diagtree.config import RemoteLabConfig
from diagtree.data.case import Case, Exam
from diagtree.env import world_text
from diagtree.env.consultation import Message
from diagtree.env.replies import RESULT_MARKER
from diagtree.inference.endpoint import Endpoint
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
_OWN_LABEL = re.compile(rf"\A{RESULT_MARKER}\s*", re.IGNORECASE)
# The endpoint's tokenizer is not known. Clinical English has about four.
_CHARACTERS_A_TOKEN = 3


class RemoteSimulator:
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
        messages = [Message(role="system", content=role), Message(role="user", content=exam)]
        return await self._endpoint.say(
            messages, seed, clean=lambda reply: _OWN_LABEL.sub("", without_thinking(reply))
        )

    def forget(self) -> None:
        """It has no cache."""

    async def aclose(self) -> None:
        await self._endpoint.aclose()
