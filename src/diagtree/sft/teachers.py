"""Dialogues for SFT: from a file, an LLM's self-play, or a teacher that needs no model."""

import random
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import entr, softmax

from diagtree.data.case import Case
from diagtree.env.actions import Ask, Order, Turn, Unparsed
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import RemoteDoctor
from diagtree.env.environment import Environment, begin
from diagtree.env.patients import CANNOT_ANSWER, question_for
from diagtree.env.reward import is_correct
from diagtree.sft.config import (
    FileTeacherConfig,
    LlmTeacherConfig,
    NaiveBayesTeacherConfig,
    TeachingConfig,
)
from diagtree.sft.dialogues import Dialogue, read_dialogues
from diagtree.utils.concurrency import run_each
from diagtree.utils.errors import InputError
from diagtree.utils.seeds import derive_seed
from diagtree.utils.terminal import notify

Opening = tuple[Consultation, int]
Teacher = Callable[[Consultation, int], Awaitable[Consultation | None]]
"""Holds a consultation, and gives it unless it ended on a wrong answer."""
_QUESTIONS = 150
_RESPONSES = 3  # to each question: yes, no and unsure
_SMOOTHING = 0.3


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


class ScriptedTeacher:
    """It knows the training cases and no medicine. It shows the format, what findings mean and
    which are relevant. Which of them tell the options apart is left to RL."""

    def __init__(self, cases: Sequence[Case]) -> None:
        counts = Counter(fact for case in cases for fact in case.facts)
        self._usual = {fact for fact, count in counts.items() if 2 * count > len(cases)}
        self._similar = defaultdict(list)
        for case in cases:
            self._similar[self._kind(case)].append(case)

    async def consult(self, state: Consultation, env: Environment, seed: int) -> Consultation:
        """Questions fill the turns that the reference's orders leave. Where it may, it asks one."""
        room = max(state.max_turns - (2 if state.allows(Ask) else 1), 0)
        orders = state.case.trajectory()[:room] if state.allows(Order) else ()
        if state.allows(Ask):
            state = await self._ask(state, state.max_turns - 1 - len(orders), env, seed)
        if state.ended:
            return state
        for step in orders:
            state = state.follow(step)
        return _answered(state)

    def note(self, state: Consultation, seed: int) -> Consultation:
        """Some findings shown, from one to all but mostly few, and the answer at once."""
        rng, hidden = random.Random(seed), state.hidden()
        shown = self._notable(hidden, round(len(hidden) ** rng.random()), rng)
        return _answered(replace(state, shown=tuple(shown)))

    async def _ask(
        self, state: Consultation, count: int, env: Environment, seed: int
    ) -> Consultation:
        rng, case = random.Random(seed), state.case
        # Were they always this patient's findings, the questions alone would give the answer away.
        source = rng.choice([case, rng.choice(self._similar[self._kind(case)])])
        visit = env.visit(case, seed)
        for turn, fact in enumerate(self._notable(source.facts, count, rng)):
            with visit.turn(state, derive_seed(seed, turn)) as responders:
                state = await state.step(Ask(question_for(fact)).written(turn + 1), responders)
            if state.ended:
                break
        return state

    @staticmethod
    def _kind(case: Case) -> frozenset[str] | str:
        return frozenset(case.options.values()) or case.id

    def _notable(self, findings: Sequence[str], count: int, rng: random.Random) -> list[str]:
        """Some, in random order. One that most cases have, such as a denial, is seldom drawn."""
        drawn = sorted(
            findings, key=lambda finding: rng.expovariate(0.01 if finding in self._usual else 1)
        )[:count]
        return rng.sample(drawn, len(drawn))


def _answered(state: Consultation) -> Consultation:
    return state.conclude(state.write_answer(state.right_answer, state.case.rationale))


class NaiveBayesTeacher(ScriptedTeacher):
    """It asks by information gain, and never by the answer, so its questions give nothing away.

    Each response is drawn from those of all the cases with this answer. On a few thousand real
    records, a student would otherwise learn the patients by heart.
    """

    def __init__(self, cases: Sequence[Case], sharpness: float) -> None:
        super().__init__(cases)
        self._sharpness = sharpness
        heard: dict[str, Counter[str]] = defaultdict(Counter)
        for case in cases:
            for fact in case.facts:
                heard[question_for(fact)][fact] += 1
        self._questions = sorted(heard, key=lambda question: -heard[question].total())[:_QUESTIONS]
        self._places = {question: place for place, question in enumerate(self._questions)}
        self._responses = [
            [CANNOT_ANSWER, *(fact for fact, _ in heard[question].most_common(_RESPONSES))]
            for question in self._questions
        ]
        totals = Counter(case.truth for case in cases)
        self._answers = {truth: row for row, truth in enumerate(totals)}
        self._counts = self._count(cases)
        sizes = np.array([*totals.values()])[:, None]
        told = (sizes - self._counts.sum(-1) + _SMOOTHING) / (sizes + 2 * _SMOOTHING)
        self._prior = np.log(sizes[:, 0]) + np.log1p(-told).sum(1)
        self._told_odds = np.log(told / (1 - told))
        smoothed = self._counts + _SMOOTHING
        self._chances = smoothed / smoothed.sum(-1, keepdims=True)
        self._entropies = entr(self._chances).sum(-1)

    async def _ask(
        self, state: Consultation, count: int, env: Environment, seed: int
    ) -> Consultation:
        rng, known = np.random.default_rng(seed), self._told(state.case)
        scores = self._prior + self._told_odds[:, known].sum(1)
        for turn in range(min(count, len(self._questions) - len(known))):
            belief = softmax(scores)
            overall = entr(np.tensordot(belief, self._chances, 1)).sum(-1)
            gains = np.maximum(overall - belief @ self._entropies, 1e-9)
            draws = self._sharpness * np.log(gains) + rng.gumbel(size=len(gains))
            draws[known] = -np.inf
            known.append(place := int(draws.argmax()))
            heard = self._counts[self._answers[state.case.truth], place].cumsum()
            outcome = int(heard.searchsorted(rng.random() * heard[-1], "right")) if heard[-1] else 0
            scores = scores + np.log(self._chances[:, place, outcome])
            ask = Ask(self._questions[place])
            state = state.add(Turn(ask.written(turn + 1), ask, self._responses[place][outcome]))
        return state

    def _told(self, case: Case) -> list[int]:
        """The questions that the opening answers."""
        questions = dict.fromkeys(map(question_for, case.opening.splitlines()))
        return [self._places[question] for question in questions if question in self._places]

    def _count(self, cases: Sequence[Case]) -> np.ndarray:
        """By answer, question and response, over the cases whose opening left the question open."""
        counts = np.zeros((len(self._answers), len(self._questions), _RESPONSES + 1))
        cells = {
            fact: (place, outcome)
            for place, responses in enumerate(self._responses)
            for outcome, fact in enumerate(responses)
        }
        for case in cases:
            outcomes = np.zeros(len(self._questions), dtype=int)
            for place, outcome in filter(None, map(cells.get, case.facts)):
                outcomes[place] = outcome
            untold = np.delete(np.arange(len(outcomes)), self._told(case))
            counts[self._answers[case.truth], untold, outcomes[untold]] += 1
        return counts
