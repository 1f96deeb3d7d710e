"""Dialogues for SFT: from a file, a scripted teacher, or an LLM's self-play."""

import random
import re
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from diagtree.cases.case import Case
from diagtree.concurrency import run_each
from diagtree.config import FileTeacherConfig, LlmTeacherConfig, SftStage
from diagtree.consult.consultation import REMINDER, Consultation, Message, Patient
from diagtree.consult.endpoint import ChatEndpoint
from diagtree.consult.keywords import content_words
from diagtree.consult.patients import make_patient
from diagtree.consult.replies import ANSWER_MARKER, QUESTION_MARKER
from diagtree.errors import InputError, explain
from diagtree.files import read_jsonl
from diagtree.progress import notify
from diagtree.seeds import derive_seed

_HAS = re.compile(
    r"(?:I|he|she|(?:the )?(?:patient|man|woman|boy|girl)) (?:do not have|does not have|have"
    r"|has no|has(?! been| not| had)|denies(?: having)?|complains of|reports(?! that| having)) "
    r"(.+?)\.?",
    re.IGNORECASE,
)
_SELF_PLAY_FORMAT = (
    f'Each of your replies is one line: "{QUESTION_MARKER}" and one question for the patient, or '
    f'"{ANSWER_MARKER}" and one answer. You have {{turns}} replies, the answer included.'
)


@dataclass(frozen=True)
class Dialogue:
    """A system message, the prompt, then replies and observations in turn, ending on a reply."""

    origin: str
    messages: list[Message]


async def teach(cases: Sequence[Case], config: SftStage) -> list[Dialogue]:
    """The teacher's dialogues, then the case notes."""

    def openings(purpose: str, count: int) -> list[tuple[Consultation, int]]:
        order = random.Random(derive_seed(config.seed, purpose)).sample(cases, len(cases))
        return [
            (
                Consultation(order[number % len(order)], instructions, config.max_turns),
                derive_seed(config.seed, purpose, number),
            )
            for number in range(count)
        ]

    instructions = config.consult.instructions
    if isinstance(config.teacher, FileTeacherConfig):
        dialogues = read_dialogues(Path(config.teacher.path), instructions)
        if len(dialogues) > config.sft.dialogues:
            notify(f"sft.dialogues: using {config.sft.dialogues} of the file's {len(dialogues)}")
        dialogues = dialogues[: config.sft.dialogues]
    else:
        dialogues = await _consult(openings("dialogue", config.sft.dialogues), config)
    return dialogues + [_note(*opening) for opening in openings("note", config.sft.notes)]


async def _consult(openings: list[tuple[Consultation, int]], config: SftStage) -> list[Dialogue]:
    teacher = (
        SelfPlay(config.teacher)
        if isinstance(config.teacher, LlmTeacherConfig)
        else ScriptedTeacher()
    )
    async with aclosing(teacher), aclosing(make_patient(config.patient)) as patient:
        finished = await run_each(
            lambda opening: teacher.consult(*opening, patient),
            openings,
            label="teacher",
            concurrency=config.consult.concurrency,
            max_failed_share=config.consult.max_failed_share,
        )
    kept = [
        Dialogue(state.case.where(), state.messages())
        for state in finished
        if state.correct and all(turn.observation != REMINDER for turn in state.turns)
    ]
    if not kept:
        raise InputError(
            f"none of the teacher's {len(finished)} dialogues is well formed and right"
        )
    if len(kept) < len(finished):
        notify(f"teacher: kept the {len(kept)} of {len(finished)} that are well formed and right")
    return kept


class ScriptedTeacher:
    """Uses its turns on facts drawn at random, then answers rightly.

    It shows the format and what the findings mean. Which questions are worth asking is left to RL.
    """

    async def consult(self, state: Consultation, seed: int, patient: Patient) -> Consultation:
        facts = state.case.facts
        asked = random.Random(seed).sample(facts, min(len(facts), state.max_turns - 1))
        replies = [f"{QUESTION_MARKER} {question_for(fact)}" for fact in asked]
        for turn, reply in enumerate([*replies, _final_answer(state.case)]):
            state = await state.step(reply, patient, derive_seed(seed, turn))
            if state.ended:
                break
        return state

    async def aclose(self) -> None:
        """There is nothing to release."""


class SelfPlay:
    """An LLM that sees only what the doctor sees."""

    def __init__(self, config: LlmTeacherConfig) -> None:
        self._endpoint = ChatEndpoint(config)

    async def consult(self, state: Consultation, seed: int, patient: Patient) -> Consultation:
        briefing = f"{state.instructions}\n{_SELF_PLAY_FORMAT.format(turns=state.max_turns)}"
        while not state.ended:
            seed = derive_seed(seed, "turn")
            messages = replace(state, instructions=briefing).messages()
            state = await state.step(await self._endpoint.complete(messages, seed), patient, seed)
        return state

    async def aclose(self) -> None:
        await self._endpoint.aclose()


def question_for(fact: str) -> str:
    """A question that the fact answers. It is the same for a finding and for its denial."""
    if finding := _HAS.fullmatch(fact):
        return f"Do you have {finding[1]}?"
    topic = [word for word in content_words(fact) if word.isalpha()][:3]
    return f"What about {' '.join(topic) or fact.rstrip('.')}?"


def _final_answer(case: Case) -> str:
    # By name: a small model cannot learn to look up the letter of a shuffled option.
    names_a_letter = case.truth.upper() in case.options
    return f"{ANSWER_MARKER} {case.answer if names_a_letter else case.truth}"


def _note(state: Consultation, seed: int) -> Dialogue:
    """The case with between half and all of its facts shown, answered at once."""
    rng = random.Random(seed)
    facts = state.case.facts
    shown = rng.sample(facts, rng.randint(len(facts) // 2, len(facts)))
    reply = Message(role="assistant", content=_final_answer(state.case))
    return Dialogue(
        state.case.where(), [*replace(state, shown_facts=tuple(shown)).messages(), reply]
    )


class _DialogueRecord(BaseModel):
    class Entry(BaseModel):
        role: Literal["system", "user", "assistant"]
        content: str

    messages: list[Entry]


def read_dialogues(path: Path, instructions: str) -> list[Dialogue]:
    """A dialogue without a system message gets `instructions`."""
    dialogues = []
    for line, record in read_jsonl(path):
        origin = f"{path}:{line}"
        try:
            entries = _DialogueRecord.model_validate(record).messages
        except ValidationError as error:
            raise InputError(f"{origin}: {explain(error)}") from None
        messages = [Message(role=entry.role, content=entry.content) for entry in entries]
        if not messages or messages[0]["role"] != "system":
            messages.insert(0, Message(role="system", content=instructions))
        roles = [message["role"] for message in messages[1:]]
        if not roles or roles != ["user", "assistant"] * (len(roles) // 2):
            raise InputError(f"{origin}: user and assistant must alternate, the assistant last")
        dialogues.append(Dialogue(origin, messages))
    if not dialogues:
        raise InputError(f"{path}: there are no dialogues")
    return dialogues
