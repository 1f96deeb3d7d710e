"""Dialogues for SFT: from a file, a scripted teacher, or an LLM's self-play."""

import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from diagtree.data.case import Case
from diagtree.env.actions import Unparsed
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import RemoteDoctor
from diagtree.env.environment import Environment, begin
from diagtree.env.reward import is_correct
from diagtree.sft.config import (
    FileTeacherConfig,
    LlmTeacherConfig,
    NaiveBayesTeacherConfig,
    TeachingConfig,
)
from diagtree.sft.dialogues import Dialogue, read_dialogues
from diagtree.sft.naive_bayes import NaiveBayesTeacher
from diagtree.sft.scripted import ScriptedTeacher
from diagtree.utils.concurrency import run_each
from diagtree.utils.errors import InputError
from diagtree.utils.seeds import derive_seed
from diagtree.utils.terminal import notify

Opening = tuple[Consultation, int]
Teacher = Callable[[Consultation, int], Awaitable[Consultation | None]]
"""Holds a consultation, and gives it unless it ended on a wrong answer."""


async def teach(cases: Sequence[Case], config: TeachingConfig) -> list[Dialogue]:
    """The teacher's dialogues, then the case notes."""

    def openings(purpose: str, count: int) -> list[Opening]:
        order = random.Random(derive_seed(config.seed, purpose)).sample(cases, len(cases))
        return [
            (begin(order[number % len(order)], config), derive_seed(config.seed, purpose, number))
            for number in range(count)
        ]

    scripted = (
        NaiveBayesTeacher(cases, config.teacher.sharpness)
        if isinstance(config.teacher, NaiveBayesTeacherConfig)
        else ScriptedTeacher(cases)
    )
    if isinstance(config.teacher, FileTeacherConfig):
        instructions = begin(cases[0], config).instructions
        dialogues = read_dialogues(Path(config.teacher.path), instructions)
        if len(dialogues) > config.sft.dialogues:
            notify(f"sft.dialogues: using {config.sft.dialogues} of the file's {len(dialogues)}")
        dialogues = dialogues[: config.sft.dialogues]
    else:
        starts = openings("dialogue", config.sft.dialogues)
        async with aclosing(Environment.open(config).priced_by(cases)) as env:
            if isinstance(config.teacher, LlmTeacherConfig):
                dialogues = await _self_play(config.teacher, starts, env)
            else:
                dialogues = await _hold(
                    lambda start, seed: scripted.consult(start, env, seed), starts, env
                )
    notes = (scripted.note(*opening) for opening in openings("note", config.sft.notes))
    return dialogues + list(map(_dialogue, notes))


async def _self_play(
    config: LlmTeacherConfig, openings: list[Opening], env: Environment
) -> list[Dialogue]:
    """An LLM sees only what the doctor sees, and its lab is the record."""

    async def consult(start: Consultation, seed: int) -> Consultation | None:
        limit = f"You have {start.max_turns} replies, the answer included."
        briefed = replace(start, instructions=f"{start.instructions}\n{limit}")
        end = await doctor.consult(briefed, env.visit(start.case, seed), seed)
        right = await is_correct(end, env.judge)
        return replace(end, instructions=start.instructions) if right else None

    async with aclosing(RemoteDoctor(config)) as doctor:
        return await _hold(consult, openings, env)


async def _hold(teacher: Teacher, openings: list[Opening], env: Environment) -> list[Dialogue]:
    limits = env.config.consult
    finished = await run_each(lambda opening: teacher(*opening), openings, "teacher", limits)
    kept = [_dialogue(state) for state in finished if state and _is_well_formed(state)]
    if not kept:
        raise InputError(
            f"none of the teacher's {len(finished)} dialogues is well formed and right"
        )
    if len(kept) < len(finished):
        notify(f"teacher: kept the {len(kept)} of {len(finished)} that are well formed and right")
    return kept


def _is_well_formed(state: Consultation) -> bool:
    readable = state.answer == state.case.answer if state.case.options else state.answer
    return bool(readable) and not any(isinstance(turn.action, Unparsed) for turn in state.turns)


def _dialogue(state: Consultation) -> Dialogue:
    return Dialogue(state.case.where(), state.messages())
