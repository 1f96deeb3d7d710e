"""Patients, who answer the doctor's questions from the facts of a case."""

import asyncio
import re
from functools import lru_cache

from diagtree.config import LlmPatientConfig, PatientConfig
from diagtree.env.consultation import Chart, Message, Patient
from diagtree.env.keywords import keywords
from diagtree.env.questions import question_for
from diagtree.inference.endpoint import Endpoint
from diagtree.utils.seeds import derive_seed
from diagtree.utils.settings import Custom, build
from diagtree.utils.text import fold, without_markup, without_thinking

CANNOT_ANSWER = "I cannot answer that."

_ROLE = """You are a patient who is talking to a doctor. You have said: {opening}

These facts are all that you know:
{facts}

Answer the doctor's question briefly, using only the facts that it asks about. Add nothing, and \
never guess at a diagnosis. If no fact answers it, say exactly: {cannot_answer}"""
_OWN_LABEL = re.compile(r"\A\W*patient\W*:[\s*]*", re.IGNORECASE)
_DOCTOR_TURN = re.compile(r"^\W*(?:doctor|final answer)\W*:.*", re.IGNORECASE | re.M | re.DOTALL)


class FactsPatient:
    """Replies with the one fact that best matches the question's words."""

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        asked = keywords(question)
        best, best_score = CANNOT_ANSWER, 0.0
        for fact in chart.facts:
            stated = keywords(fact)
            shared = len(asked & stated)
            if shared and (2 * shared >= len(asked) or shared == len(stated)):
                score = shared / len(asked | stated)
                if score > best_score:
                    best, best_score = fact, score
        return best

    async def aclose(self) -> None:
        """There is nothing to release."""


class ExactPatient:
    """Replies only to the plain question for a fact, or for a line of the opening.

    Symptom checkers are scored this way: asking about "fever" does not reveal "high fever".
    """

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        return _by_question(chart).get(fold(question), CANNOT_ANSWER)

    async def aclose(self) -> None:
        """There is nothing to release."""


@lru_cache(maxsize=4096)
def _by_question(chart: Chart) -> dict[str, str]:
    known = [*chart.opening.splitlines(), *chart.facts]
    return {fold(without_markup(question_for(fact))): fact for fact in known}


class LlmPatient:
    """An LLM that is told the facts. Only what it says as the patient reaches the doctor."""

    def __init__(self, config: LlmPatientConfig) -> None:
        self._endpoint = Endpoint(config)

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        facts = "\n".join(f"- {fact}" for fact in chart.facts)
        role = _ROLE.format(opening=chart.opening, facts=facts, cannot_answer=CANNOT_ANSWER)
        messages = [Message(role="system", content=role), Message(role="user", content=question)]
        return await self._endpoint.say(messages, seed, clean=_spoken)

    async def aclose(self) -> None:
        await self._endpoint.aclose()


class SteadyPatient:
    """The patient of one tree. A question has one response on every branch, and is asked once."""

    def __init__(self, patient: Patient, seed: int) -> None:
        self._patient, self._seed = patient, seed
        self._responses: dict[str, asyncio.Task[str]] = {}

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        if question not in self._responses:
            # Not with `seed`, which is that of whichever branch happened to ask first.
            asking = self._patient.respond(chart, question, derive_seed(self._seed, question))
            self._responses[question] = asyncio.create_task(asking)
        return await self._responses[question]

    async def aclose(self) -> None:
        """The patient is closed by whoever opened it."""


def _spoken(reply: str) -> str:
    return _OWN_LABEL.sub("", _DOCTOR_TURN.sub("", without_thinking(reply))).strip()


def make_patient(config: PatientConfig | Custom) -> Patient:
    if isinstance(config, Custom):
        custom: Patient = build("patient", config, Patient)
        return custom
    if isinstance(config, LlmPatientConfig):
        return LlmPatient(config)
    return ExactPatient() if config.kind == "exact" else FactsPatient()
