"""Patients, who answer the doctor's questions from the facts of a case."""

import asyncio
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol, runtime_checkable

from diagtree.env.config import LlmPatientConfig
from diagtree.env.keywords import content_words, keywords
from diagtree.env.questions import label_of, question_about
from diagtree.inference.endpoint import Endpoint, Message
from diagtree.utils.concurrency import Resource
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import UNSPACED, fold, without_markup, without_thinking

CANNOT_ANSWER = "I cannot answer that."

_ROLE = """You are a patient who is talking to a doctor. You have said: {opening}

These facts are all that you know:
{facts}

Answer the doctor's question briefly, using only the facts that it asks about. Add nothing, and \
never guess at a diagnosis. If no fact answers it, say exactly: {cannot_answer}"""
_OWN_LABEL = re.compile(r"\A\W*patient\W*:[\s*]*", re.IGNORECASE)
_DOCTOR_TURN = re.compile(r"^\W*(?:doctor|final answer)\W*:.*", re.IGNORECASE | re.M | re.DOTALL)


_HAS = re.compile(
    r"(?:I|he|she|(?:the )?(?:patient|man|woman|boy|girl)) (?:do not have|does not have|have"
    r"|am not sure that I have|has no|has(?! been| not| had)|denies(?: having)?|complains of"
    r"|reports(?! that| having)) (.+?)\.?",
    re.IGNORECASE,
)
_QUESTION_AND_RESPONSE = re.compile(r"(.+[?\uff1f])[^?\uff1f]*\w[^?\uff1f]*")
# DDXPlus's one prompt that is no question. Saved models know it by its first words.
_PROMPT = re.compile("Characterize your pain|Caractérisez votre douleur")
_UNSPACED = re.compile(f"[{UNSPACED}]")


@dataclass(frozen=True, slots=True)
class Chart:
    """All that a patient may know. It has no field for the options or the answer."""

    opening: str
    facts: tuple[str, ...]


@runtime_checkable
class Patient(Resource, Protocol):
    async def respond(self, chart: Chart, question: str, seed: int) -> str: ...


class FactsPatient(Patient):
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


class ExactPatient(Patient):
    """Replies only to the plain question for a fact, or for a line of the opening.

    Symptom checkers are scored this way: asking about "fever" does not reveal "high fever".
    """

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        return _by_question(chart).get(fold(question), CANNOT_ANSWER)


@lru_cache(maxsize=4096)
def _by_question(chart: Chart) -> dict[str, str]:
    known = [*chart.opening.splitlines(), *chart.facts]
    return {fold(without_markup(question_for(fact))): fact for fact in known}


class LlmPatient(Patient):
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


class SteadyPatient(Patient):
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


def _spoken(reply: str) -> str:
    return _OWN_LABEL.sub("", _DOCTOR_TURN.sub("", without_thinking(reply))).strip()


@lru_cache(maxsize=65536)
def plain_question(fact: str) -> str | None:
    """For a finding or its denial in English, or a questionnaire's question with its response."""
    if asked := _QUESTION_AND_RESPONSE.fullmatch(fact):
        return asked[1]
    if not (finding := _HAS.fullmatch(fact)):
        return None
    return f"Do you have {finding[1]}?" if fact[0] in "Ii" else question_about(fact)


@lru_cache(maxsize=65536)
def question_for(fact: str) -> str:
    """The question that a fact answers."""
    if plain := plain_question(fact):
        return plain
    if _UNSPACED.search(fact):
        return f"What about {' '.join(fact.rstrip('.。').split())}?"
    if _PROMPT.search(label_of(fact) or ""):
        return f"What about {' '.join([w for w in content_words(fact) if w.isalpha()][:3])}?"
    return question_about(fact)
