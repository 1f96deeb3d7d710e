"""Dialogues for SFT: from a file, an LLM's self-play, or a teacher that needs no model."""

import random
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import numpy as np

from diagtree.data.case import Case
from diagtree.env.actions import Ask, Order, Treat, Turn, Unparsed
from diagtree.env.consultation import Consultation
from diagtree.env.differential import TOP, best_list
from diagtree.env.doctors import RemoteDoctor
from diagtree.env.environment import Environment, begin
from diagtree.env.lookalikes import Lookalikes
from diagtree.env.naive_bayes import NaiveBayes
from diagtree.env.patients import question_for
from diagtree.env.reward import is_correct
from diagtree.sft.config import (
    FileTeacherConfig,
    LlmTeacherConfig,
    NaiveBayesTeacherConfig,
    TeacherConfig,
    TeachingConfig,
)
from diagtree.sft.dialogues import Dialogue, read_dialogues
from diagtree.sft.prescribing import Prescriber
from diagtree.utils.concurrency import run_each
from diagtree.utils.errors import InputError
from diagtree.utils.seeds import derive_seed
from diagtree.utils.terminal import notify

_SMOOTHING_TO_ASK = 0.3  # the published recipes were tuned with it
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

    scripted = _without_a_model(config.teacher, cases)
    scripted.caution = config.sft.caution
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


def _without_a_model(config: TeacherConfig, cases: Sequence[Case]) -> "ScriptedTeacher":
    if isinstance(config, NaiveBayesTeacherConfig):
        return NaiveBayesTeacher(cases, config.sharpness, disguise=config.disguise)
    if config.kind == "uninformed":
        return NaiveBayesTeacher(cases, None, disguise=True)
    return ScriptedTeacher(cases)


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
    named = [name for name, _ in state.differential] or [state.answer or ""]
    readable = state.case.answer in named if state.case.options else state.answer
    return bool(readable) and not any(isinstance(turn.action, Unparsed) for turn in state.turns)


def _dialogue(state: Consultation) -> Dialogue:
    return Dialogue(state.case.where(), state.messages())


class ScriptedTeacher:
    """It knows the training cases and no medicine. It shows the format, what findings mean and
    which are relevant. Which of them tell the options apart is left to RL."""

    caution = 0.0

    def __init__(self, cases: Sequence[Case]) -> None:
        counts = Counter(fact for case in cases for fact in case.facts)
        self._usual = {fact for fact, count in counts.items() if 2 * count > len(cases)}
        self._similar = defaultdict(list)
        for case in cases:
            self._similar[self._kind(case)].append(case)
        self._answers = list(dict.fromkeys(case.truth for case in cases))
        self._prescriber = Prescriber(cases)

    async def consult(self, state: Consultation, env: Environment, seed: int) -> Consultation:
        """Questions fill the turns that the reference's orders leave. Where it may, it asks one.
        Where it may treat, it keeps some of the turns for that."""
        turns, rng = state.max_turns - 1, random.Random(derive_seed(seed, "plan"))
        if state.allows(Treat):
            turns = rng.randint(min(turns, 2) // 2, max(turns - 2, turns // 2))
            room = rng.randint(0, (turns + 1) // 2)
        else:
            room = max(turns - state.allows(Ask), 0)
        orders = state.case.trajectory()[:room] if state.allows(Order) else ()
        if state.allows(Ask):
            state = await self._ask(state, turns - len(orders), env, seed)
        if state.ended:
            return state
        for step in orders:
            state = state.follow(step)
        if state.allows(Treat):
            # Were it always for the truth, the first treatment would give the answer away.
            guess, visit = self._source(state.case, rng).truth, env.visit(state.case, seed)
            state = await self._prescriber.treat(state, visit, seed, guess)
        return self._answered(state, rng)

    def note(self, state: Consultation, seed: int) -> Consultation:
        """Some findings shown, from one to all but mostly few, and the answer at once."""
        rng, hidden = random.Random(seed), state.hidden()
        shown = self._notable(hidden, round(len(hidden) ** rng.random()), rng)
        return self._answered(replace(state, shown=state.shown or tuple(shown)), rng)

    def _answered(self, state: Consultation, rng: random.Random) -> Consultation:
        """The truth comes first, even with a lower probability than a rival's. The first name is
        then learnt as it is for one answer, and the probabilities as those of the names."""
        truth, reason = state.right_answer, state.case.rationale
        if not state.ranked:
            return state.conclude(state.write_answer(truth, reason))
        listed = best_list(self._belief(state, rng), truth, state.severe_answers(), self.caution)
        return state.conclude(state.write_ranking(listed, reason))

    def _belief(self, state: Consultation, rng: random.Random) -> dict[str, float]:
        """Drawn at random: it shows the form, and leaves calibration to RL."""
        names = [*map(state.spelling_of, state.case.options)] or self._answers
        drawn = dict.fromkeys([state.right_answer, *rng.sample(names, min(TOP, len(names)))])
        weights = sorted((rng.random() ** 4 for _ in drawn), reverse=True)
        return {name: weight / sum(weights) for name, weight in zip(drawn, weights, strict=True)}

    async def _ask(
        self, state: Consultation, count: int, env: Environment, seed: int
    ) -> Consultation:
        rng, case = random.Random(seed), state.case
        # Were they always this patient's findings, the questions alone would give the answer away.
        source = self._source(case, rng)
        visit = env.visit(case, seed)
        for turn, fact in enumerate(self._notable(source.facts, count, rng)):
            with visit.turn(state, derive_seed(seed, turn)) as responders:
                state = await state.step(Ask(question_for(fact)).written(turn + 1), responders)
            if state.ended:
                break
        return state

    def _source(self, case: Case, rng: random.Random) -> Case:
        return rng.choice([case, rng.choice(self._similar[self._kind(case)])])

    @staticmethod
    def _kind(case: Case) -> frozenset[str] | str:
        return frozenset(case.options.values()) or case.id

    def _notable(self, findings: Sequence[str], count: int, rng: random.Random) -> list[str]:
        """Some, in random order. One that most cases have, such as a denial, is seldom drawn."""
        drawn = sorted(
            findings, key=lambda finding: rng.expovariate(0.01 if finding in self._usual else 1)
        )[:count]
        return rng.sample(drawn, len(drawn))


class NaiveBayesTeacher(ScriptedTeacher):
    """For findings that recur. It never asks by the answer, so its questions give nothing away.

    Each response is that of another case with this answer.
    """

    def __init__(self, cases: Sequence[Case], sharpness: float | None, *, disguise: bool) -> None:
        """Without a `sharpness`, it asks by how common a finding is, whatever it has heard."""
        super().__init__(cases)
        self._model, self._believing = NaiveBayes(cases, _SMOOTHING_TO_ASK), NaiveBayes(cases)
        self._sharpness, self._disguise = sharpness, disguise
        self._lookalikes = Lookalikes(cases)

    async def _ask(
        self, state: Consultation, count: int, env: Environment, seed: int
    ) -> Consultation:
        model, noise, rng = self._model, np.random.default_rng(seed), random.Random(seed)
        scores = model.scores(known := model.volunteered(state.case))
        for turn in range(min(count, len(model.questions) - len(known))):
            draws = self._liking(scores) + noise.gumbel(size=len(model.questions))
            draws[known] = -np.inf
            known.append(place := int(draws.argmax()))
            ask = Ask(model.questions[place])
            response = self._lookalikes.response(state.case, ask.text, rng)
            scores += model.evidence(place, response)
            state = state.add(Turn(ask.written(turn + 1), ask, response))
        if self._disguise:
            return replace(state, case=self._lookalikes.disguised(state.case, rng))
        return state

    def _belief(self, state: Consultation, rng: random.Random) -> dict[str, float]:
        model = self._believing
        scores = model.scores(model.volunteered(state.case))
        heard = [(turn.action.text, turn.observation) for turn in state.turns]
        for question, response in [*heard, *((question_for(one), one) for one in state.shown)]:
            if question in model.places:
                scores += model.evidence(model.places[question], response)
        return {state.right_answer: 0.0} | model.belief(state, scores)

    def _liking(self, scores: np.ndarray) -> np.ndarray:
        if self._sharpness is None:
            return np.asarray(np.log(self._model.frequencies))
        return np.asarray(self._sharpness * np.log(self._model.gains(scores)))
