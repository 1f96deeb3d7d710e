"""Dialogues for SFT: from a file, a scripted teacher, or an LLM's self-play."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from diagtree.cases.case import Case
from diagtree.concurrency import run_each
from diagtree.config import FileTeacherConfig, LlmTeacherConfig, SftStage
from diagtree.consult.consultation import REMINDER, Consultation, Message, Patient
from diagtree.consult.dialogues import Dialogue, read_dialogues
from diagtree.consult.endpoint import ChatEndpoint
from diagtree.consult.keywords import content_words
from diagtree.consult.patients import make_patient
from diagtree.consult.replies import ANSWER_MARKER, QUESTION_MARKER
from diagtree.errors import InputError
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
    scripted = ScriptedTeacher(cases)
    if isinstance(config.teacher, FileTeacherConfig):
        dialogues = read_dialogues(Path(config.teacher.path), instructions)
        if len(dialogues) > config.sft.dialogues:
            notify(f"sft.dialogues: using {config.sft.dialogues} of the file's {len(dialogues)}")
        dialogues = dialogues[: config.sft.dialogues]
    else:
        teacher = SelfPlay(config.teacher) if config.teacher.kind == "llm" else scripted
        dialogues = await _consult(teacher, openings("dialogue", config.sft.dialogues), config)
    return dialogues + [scripted.note(*opening) for opening in openings("note", config.sft.notes)]


async def _consult(
    teacher: "ScriptedTeacher | SelfPlay",
    openings: list[tuple[Consultation, int]],
    config: SftStage,
) -> list[Dialogue]:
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
    """Asks about findings of this patient or of a similar one, at random, then answers rightly.

    It knows the training cases and no medicine. It shows the format, what findings mean and which
    are relevant. Which of them tell the options apart is left to RL.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        counts = Counter(fact for case in cases for fact in case.facts)
        self._usual = {fact for fact, count in counts.items() if 2 * count > len(cases)}
        self._similar = defaultdict(list)
        for case in cases:
            self._similar[self._kind(case)].append(case)

    async def consult(self, state: Consultation, seed: int, patient: Patient) -> Consultation:
        rng = random.Random(seed)
        # Were they always this patient's findings, the questions alone would give the answer away.
        source = rng.choice([state.case, rng.choice(self._similar[self._kind(state.case)])])
        # Without the numbers, a tiny model learns one question and asks it on every turn.
        replies = [
            f"Question {number}: {question_for(fact)}"
            for number, fact in enumerate(self._notable(source, state.max_turns - 1, rng), start=1)
        ]
        for turn, reply in enumerate([*replies, _final_answer(state.case)]):
            state = await state.step(reply, patient, derive_seed(seed, turn))
            if state.ended:
                break
        return state

    def note(self, state: Consultation, seed: int) -> Dialogue:
        """The case with some facts shown, from one to all but mostly few, and answered at once."""
        rng = random.Random(seed)
        shown = self._notable(state.case, round(len(state.case.facts) ** rng.random()), rng)
        reply = Message(role="assistant", content=_final_answer(state.case))
        messages = replace(state, shown_facts=tuple(shown)).messages()
        return Dialogue(state.case.where(), [*messages, reply])

    async def aclose(self) -> None:
        """There is nothing to release."""

    @staticmethod
    def _kind(case: Case) -> frozenset[str] | str:
        return frozenset(case.options.values()) or case.id

    def _notable(self, case: Case, count: int, rng: random.Random) -> list[str]:
        """Facts in random order. One that most cases have, such as a denial, is seldom drawn."""
        drawn = sorted(
            case.facts, key=lambda fact: rng.expovariate(0.01 if fact in self._usual else 1)
        )[:count]
        return rng.sample(drawn, len(drawn))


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
