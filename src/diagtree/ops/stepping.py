"""Consultations that a program steps through: as the patient's side, or as the doctor's."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from threading import Lock
from typing import Any, Literal, Self, TypeVar, cast

from diagtree.data.case import Case, lettered
from diagtree.env import environment
from diagtree.env.actions import ExamResult, Inquiry, Responders, TreatmentResult
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import LocalDoctor, State
from diagtree.env.patients import SteadyPatient
from diagtree.env.reward import is_correct, make_reward
from diagtree.env.simulators import start_simulator
from diagtree.eval.differentials import in_words
from diagtree.eval.evaluation import start_doctor
from diagtree.inference.engines import Sample
from diagtree.ops.compose import settings_here, with_protocol_of
from diagtree.ops.layout import WORLD_MODEL
from diagtree.ops.standalone import find_model, settings_to_evaluate
from diagtree.utils.concurrency import Runtime
from diagtree.utils.errors import InputError
from diagtree.utils.guest import in_callers_process
from diagtree.utils.seeds import derive_seed

Result = TypeVar("Result")
_Kind = Literal["ask", "order", "treat", "answer", "no_answer"]


class _Open:
    """It holds models and connections until it is closed. Callers' threads take turns."""

    def __init__(self) -> None:
        self._runtime, self._turn = in_callers_process(Runtime), Lock()

    def _run(self, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        with self._turn:
            return in_callers_process(lambda: self._runtime.run(work()))

    def close(self) -> None:
        with self._turn:
            in_callers_process(self._runtime.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@dataclass(frozen=True)
class Move:
    """What the doctor has just done."""

    kind: _Kind
    text: str
    """The question, the exams, the treatments or the diagnosis or, with no answer, how the
    consultation ended."""
    reply: str
    """All that the model wrote."""
    _before: State = field(repr=False)
    _sample: Sample = field(repr=False)
    differential: tuple[tuple[str, float], ...] = ()
    """With a ranked answer: each condition and its probability, the likeliest first."""

    @property
    def done(self) -> bool:
        return self.kind in ("answer", "no_answer")


def _saying(text: str) -> Responders:
    async def patient(question: str) -> str:
        return text

    async def lab(order: str) -> list[ExamResult]:
        return [ExamResult(order, text, "record")]

    async def ward(treatment: str) -> list[TreatmentResult]:
        return [TreatmentResult(treatment, "none", text, "record")]

    return Responders(patient, lab, ward)


class Doctor(_Open):
    """A model, with the prompt and the limits that it was trained with. The caller responds."""

    def __init__(self, model: str | PathLike[str], *overrides: str) -> None:
        folder, limit = find_model(fspath(model), "main")
        config = with_protocol_of(folder, settings_to_evaluate(overrides, limit), overrides)
        self._config = config.for_testing()
        doctor = in_callers_process(lambda: start_doctor(folder, self._config))
        assert isinstance(doctor, LocalDoctor)
        super().__init__()
        self._doctor = self._runtime.own(doctor)

    def begin(
        self, opening: str, question: str = "", options: Sequence[str] | Mapping[str, str] = ()
    ) -> Move:
        """The doctor's first move, on being told the opening."""
        keyed = dict(options) if isinstance(options, Mapping) else lettered(options)
        case = Case(id="you", opening=opening, answer="?")
        case = case.model_copy(update={"question": question, "options": keyed})
        actions, consult = self._config.actions, self._config.consult
        told, turns = consult.instructions_for(actions), self._config.max_turns
        start = Consultation(case, told, turns, actions, ranked=consult.answer == "differential")
        return self._run(lambda: self._move(self._doctor.begin(start)))

    def respond(self, move: Move, text: str) -> Move:
        """Its next move, after the patient's response, the exam's result or the outcome."""
        if move.done:
            raise InputError("that consultation has ended")
        if not text.strip():
            raise InputError("a response cannot be empty")

        async def going_on() -> Move:
            after = (await self._doctor.follow(move._before, move._sample, _saying(text))).state
            if ended := after.consultation.ended:
                return Move("no_answer", ended.value, move.reply, after, move._sample)
            return await self._move(after)

        return self._run(going_on)

    async def _move(self, state: State) -> Move:
        """A reply that does nothing gets the usual reminder, and the caller does not see it."""
        seed = derive_seed(self._config.seed, len(state.consultation.turns))
        sample = await self._doctor.sample(state.context, seed)
        after = (await self._doctor.follow(state, sample, _saying("?"))).state
        end, turn = after.consultation, after.consultation.turns[-1]
        if end.answer:
            diagnosis = end.case.options.get(end.answer, end.answer)
            return Move("answer", diagnosis, turn.reply, state, sample, tuple(in_words(end)))
        if end.ended:
            return Move("no_answer", end.ended.value, turn.reply, state, sample)
        if not isinstance(turn.action, Inquiry):
            return await self._move(after)
        return Move(cast(_Kind, turn.action.name), turn.action.text, turn.reply, state, sample)


@dataclass(frozen=True)
class Step:
    """A consultation so far. It never changes, so any step can be continued more than once."""

    reward: float
    """For the last reply."""
    correct: bool
    _consultation: Consultation = field(repr=False)
    _visit: environment.Visit = field(repr=False)
    _seed: int = field(repr=False)

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [dict(message) for message in self._consultation.messages()]

    @property
    def done(self) -> bool:
        return self._consultation.ended is not None


class Environment(_Open):
    """The patient, the lab, the judge and the reward of RL. The caller writes the replies."""

    def __init__(self, cases: Sequence[Case], *overrides: str) -> None:
        self._config = config = settings_here(overrides)

        def opened() -> environment.Environment:
            simulator = start_simulator(config.lab, WORLD_MODEL / "model", config)
            return environment.Environment.open(config, simulator).priced_by(cases)

        env = in_callers_process(opened)
        super().__init__()
        self._env, self._reward = self._runtime.own(env), make_reward(config.reward, env.judge)

    def reset(self, case: Case, seed: int = 0) -> Step:
        patient, lab = SteadyPatient(self._env.patient, seed), self._env.visit(case, seed).lab
        start = environment.begin(case, self._config)
        return Step(0.0, False, start, environment.Visit(patient, lab), seed)

    def step(self, before: Step, reply: str) -> Step:
        if before.done:
            raise InputError("that consultation has ended")

        async def taking() -> Step:
            seed = derive_seed(before._seed, "turn")
            with before._visit.turn(before._consultation, seed) as responders:
                after = await before._consultation.step(reply, responders)
            correct = await is_correct(after, self._env.judge)
            reward = await self._reward.of_turn(after, correct)
            return Step(reward, correct, after, before._visit, seed)

        return self._run(taking)
