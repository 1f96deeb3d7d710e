"""`diagtree chat`: play the patient, or watch the doctor take a case."""

import random
import re
import signal
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import typer

from diagtree.config import Config
from diagtree.data.case import Case, Exam, Treatment
from diagtree.data.splits import load_tests
from diagtree.env.actions import Treat, responder_of
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import LocalDoctor
from diagtree.env.keywords import keywords
from diagtree.env.lab import UNAVAILABLE, Simulator
from diagtree.env.patients import CANNOT_ANSWER, Chart, FactsPatient, Patient, question_for
from diagtree.env.treatments import OUTCOME_OF, entry_of
from diagtree.eval.differentials import differential_now
from diagtree.inference.engines import Sample, Tokens
from diagtree.ops.compose import settings_here, with_protocol_of
from diagtree.ops.layout import CASES, TRAIN
from diagtree.ops.standalone import find_model, read_tests
from diagtree.report.card import is_from_scratch
from diagtree.rl.tree import Node, known
from diagtree.utils.concurrency import Runtime
from diagtree.utils.errors import InputError
from diagtree.utils.seeds import derive_seed
from diagtree.utils.terminal import printable
from diagtree.utils.text import fold

UNKNOWN = "?"
"""The answer to a complaint of the person's own."""
_SUGGESTIONS = 4
_SPEAKERS = {"lab": "Lab", "ward": "Outcome"}
_DENIAL = re.compile(r"\b(?:do not|does not|has no|denies)\b")


def talk(
    model: str | None,
    file: Path | None,
    case_id: str | None,
    overrides: Sequence[str],
    *,
    watch: bool,
) -> None:
    config = settings_here(overrides)
    if not (model or (TRAIN / "model/config.json").is_file()):
        raise InputError("there is no trained model here; use `diagtree run`, or give --model")
    cases = _cases(file, config)
    case = _pick(cases, case_id) if cases or watch or case_id else None
    folder, _ = find_model(model or str(TRAIN / "model"), "main")
    config = with_protocol_of(folder, config, overrides)
    typer.secho("Research software, not medical advice.", bold=True)
    if case and case.labelled_by:
        typer.secho(printable(f"The case's labels: {case.labelled_by}."), dim=True)
    with suppress(typer.Abort):  # the end of the input, or Ctrl-C
        if not watch:
            typer.echo(
                "You are the patient. Reply in words or with a #number. Enter takes the [default]."
            )
        if not (watch or case_id):
            opening = ask("What brings you in?", case.opening if case else "I feel unwell.")
            if not (case and opening == case.opening):
                case = _own_case(opening, cases, from_scratch=is_from_scratch(folder))
        assert case
        consult(folder, case, cases, config, watch=watch)


def _cases(file: Path | None, config: Config) -> list[Case]:
    """The file's, or else the project's test cases."""
    prepared = (CASES / "test/sets.json").is_file()
    sets = read_tests([file], config) if file else load_tests(CASES) if prepared else []
    return [Case.from_draft(draft) for one in sets for draft in one.drafts]


def _pick(cases: Sequence[Case], case_id: str | None) -> Case:
    if not cases:
        raise InputError("there are no cases here; give --cases")
    if not (found := [case for case in cases if case_id in (None, case.id)]):
        raise InputError(f"--case: there is no case {case_id!r}; the first is {cases[0].id!r}")
    return random.choice(found)


def _own_case(opening: str, cases: Sequence[Case], *, from_scratch: bool) -> Case:
    """It allows what the most similar case does, so that the doctor has its usual instructions."""
    words = keywords(opening)
    nearest = max(cases, key=lambda one: len(words & keywords(one.opening)), default=None)
    case = Case(
        id="you",
        opening=opening,
        answer=UNKNOWN,
        facts=() if nearest and not nearest.facts else (CANNOT_ANSWER,),
        key_exams=() if nearest and not nearest.has_exams else (UNKNOWN,),
    )
    if nearest and nearest.treatment_effects:
        unlisted = (Treatment(name=UNKNOWN, effect="none"),)
        case = case.model_copy(update={"treatment_effects": unlisted})
    if not (from_scratch and nearest):
        return case
    told = "the nearest opening" if words & keywords(nearest.opening) else "an unrelated opening"
    typer.echo(f"This model knows only its cases' wording, so it is told {told}.")
    return case.model_copy(update=nearest.model_dump(include={"opening", "question", "options"}))


def consult(model: Path, case: Case, cases: Sequence[Case], config: Config, *, watch: bool) -> None:
    """Turn by turn. The rules and the decoding are evaluation's."""
    from diagtree.ops.saved_model import critic_beside, start_worker  # torch takes seconds
    from diagtree.rollout.worker import Episode

    # A belief is in the true answer, so it needs a case that has one.
    shown = ["belief"] * (config.has_belief and case.answer != UNKNOWN)
    shown += ["critic"] * bool(critic_beside(model, config))
    with Runtime() as runtime:
        worker = start_worker(runtime, model, case, config.for_testing())
        worker.env, doctor = worker.env.priced_by(cases), worker.doctor
        if not watch:
            worker.env = replace(worker.env, patient=(person := Person(cases)), simulator=person)
        doctor = doctor.at_temperature(config.evaluate.temperature)
        worker.doctor = _Aloud(doctor.sampler, doctor.codec, doctor.limits, doctor.temperature)
        seed = derive_seed(config.seed, "evaluate", case.id)
        episode = runtime.run(Episode(case, seed, worker).begin())
        node = episode.tree.root
        while not node.terminal:
            _say(_SPEAKERS.get(responder_of(node.observation), "Patient"), node.observation)
            _show_value(node, shown)
            if (state := episode.states[node].consultation).ranked:
                now = runtime.run(differential_now(state, doctor, seed))
                listed = "; ".join(f"{name} {chance:.0%}" for name, chance in now)
                typer.secho(printable(f"  (differential now: {listed or 'none'})"), dim=True)
            node = runtime.run(episode.take_turn(node, seed := derive_seed(seed, "turn")))
    if (end := episode.states[node].consultation).allows(Treat):
        _say("Result", _outcome_of(end))
    if not end.answer:
        _say("Result", "The doctor gave no diagnosis that could be read.")
    if case.answer != UNKNOWN:
        verdict = "Right" if node.correct else "Wrong"
        _say("Result", f"{verdict}. The answer to {case.id} is {case.truth}.")


def _outcome_of(end: Consultation) -> str:
    if harmful := [one for one in end.treatments if one.is_harmful]:
        fault = "was contraindicated" if harmful[0].contraindicated else "did harm"
        return f"A bad outcome: {harmful[0].treatment} {fault}."
    if end.has_good_outcome:
        return "A good outcome."
    return "No treatment helped." if end.treatments else "The doctor gave no treatment."


def _show_value(node: Node, parts: Sequence[str]) -> None:
    if parts:
        amounts = {"belief": node.belief, "critic": known(node.value) - node.belief}
        terms = " + ".join(f"{part} {amounts[part]:.2f}" for part in parts)
        whole = f"value {node.value:.2f} = " if len(parts) > 1 else ""
        typer.secho(f"  ({whole}{terms})", dim=True)


class _Aloud(LocalDoctor):
    """Shows a reply before anyone responds to it."""

    async def sample(self, prompt: Tokens, seed: int) -> Sample:
        sample = await super().sample(prompt, seed)
        _say("Doctor", self.codec.decode_reply(sample.tokens))
        return sample


def _say(speaker: str, text: str) -> None:
    typer.echo(typer.style(f"{speaker}:".ljust(9), bold=True) + printable(text, indent=9))


def ask(label: str, default: str) -> str:
    # An event loop's own handler would leave Ctrl-C waiting for the end of the line.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        typed: str = typer.prompt(f"{label} [{printable(default)}]", default, show_default=False)
    finally:
        signal.signal(signal.SIGINT, before)
    return typed.strip() or default


class Person(Patient, Simulator):
    """Offers what other patients said, since a model from scratch knows no other wording."""

    name, use_record = "you", True

    def __init__(self, cases: Sequence[Case]) -> None:
        self._said: dict[str, Counter[str]] = defaultdict(Counter)
        for case in cases:
            for fact in case.facts:
                self._said[fold(question_for(fact))][fact] += 1
            for exam in (*case.exams, *map(entry_of, case.treatment_effects)):
                self._said[fold(exam.name)][exam.result] += 1

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        return self._choose("You", question, await FactsPatient().respond(chart, question, seed))

    async def simulate(self, case: Case, known: Sequence[Exam], exam: str, seed: int) -> str:
        if exam.startswith(OUTCOME_OF):
            return self._choose("The outcome", exam, "Effect: none. The patient is no better.")
        return self._choose("The result", exam, UNAVAILABLE)

    def _choose(self, label: str, topic: str, default: str) -> str:
        usual = sorted(text for text, _ in self._said[fold(topic)].most_common(_SUGGESTIONS))
        offered = {f"#{number}": text for number, text in enumerate(usual, start=1)}
        for key, text in offered.items():
            typer.echo(f"  {key} {printable(text)}")
        typed = ask(label, default)
        meant = [text for text in usual if fold(typed) == ("no" if _DENIAL.search(text) else "yes")]
        return meant[0] if len(meant) == 1 else offered.get(typed, typed)
