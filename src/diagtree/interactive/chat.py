"""`diagtree chat`: play the patient, or watch the doctor take a case."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import typer

from diagtree.cases.case import Case
from diagtree.cases.splits import load_tests
from diagtree.config import Config, RecordLabConfig, TrainStage
from diagtree.consult.codec import Tokens
from diagtree.consult.keywords import keywords
from diagtree.engines.doctor import LocalDoctor
from diagtree.engines.runtime import Runtime
from diagtree.engines.sampler import Sample
from diagtree.errors import InputError
from diagtree.interactive.person import Person, ask
from diagtree.interactive.saved import critic_beside, open_explorer
from diagtree.project.compose import settings_here
from diagtree.project.layout import CASES, TRAIN
from diagtree.project.standalone import find_model, read_tests
from diagtree.report.card import is_from_scratch
from diagtree.rl.tree import known
from diagtree.seeds import derive_seed
from diagtree.terminal import printable
from diagtree.training.encounter import Encounter

_UNKNOWN = "?"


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
    typer.secho("Research software, not medical advice.", bold=True)
    with suppress(typer.Abort):  # the end of the input, or Ctrl-C
        if not watch:
            typer.echo(
                "You are the patient. Reply in words or with a #number. Enter takes the [default]."
            )
        if not (watch or case_id):
            opening = ask("What brings you in?", case.opening if case else "I feel unwell.")
            if not (case and opening == case.opening):
                case = _own_case(opening, cases, tiny=is_from_scratch(folder))
        assert case
        _consult(folder, case, cases, config, watch=watch)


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


def _own_case(opening: str, cases: Sequence[Case], *, tiny: bool) -> Case:
    """A tiny model understands only a known opening, with its options."""
    case = Case(id="you", opening=opening, answer=_UNKNOWN)
    if not (tiny and cases):
        return case
    words = keywords(opening)
    nearest = max(cases, key=lambda one: len(words & keywords(one.opening)))
    typer.echo("This tiny model knows only its cases' wording, so it is told the nearest opening.")
    told = nearest.model_dump(include={"opening", "question", "options"})
    return case.model_copy(update=told)


def _consult(
    model: Path, case: Case, cases: Sequence[Case], config: Config, *, watch: bool
) -> None:
    """The rules and the decoding are evaluation's."""
    lab = config.lab if config.evaluate.use_lab else RecordLabConfig(kind="record")
    rules = {"lab": lab, "max_turns": config.evaluate.max_turns or config.max_turns}
    stage = config.part(TrainStage).model_copy(update=rules)
    with Runtime(stage) as runtime:
        explorer = open_explorer(runtime, model, [case], stage)
        world, doctor = explorer.world.priced_by(cases), explorer.doctor
        if not watch:
            person = Person(cases)
            world = replace(world, patient=person, simulator=person)
        aloud = _Aloud(doctor.sampler, doctor.codec, doctor.limits, config.evaluate.temperature)
        seed = derive_seed(config.seed, "evaluate", case.id)
        encounter = Encounter(case, seed, aloud, world, explorer.appraiser)
        runtime.run(_take_turns(encounter, _parts_of_value(model, case, stage)))


class _Aloud(LocalDoctor):
    """Shows a reply before anyone responds to it."""

    async def sample(self, prompt: Tokens, seed: int) -> Sample:
        sample = await super().sample(prompt, seed)
        _say("Doctor", self.codec.decode_reply(sample.tokens))
        return sample


async def _take_turns(encounter: Encounter, parts: Sequence[str]) -> None:
    case, seed = encounter.case, encounter.seed
    node = await encounter.open()
    while not node.terminal:
        _say("Patient" if node.source is None else "Lab", node.observation)
        if parts:
            amounts = {"belief": node.belief, "critic": known(node.value) - node.belief}
            terms = " + ".join(f"{part} {amounts[part]:.2f}" for part in parts)
            whole = f"value {node.value:.2f} = " if len(parts) > 1 else ""
            typer.secho(f"  ({whole}{terms})", dim=True)
        node = await encounter.take_turn(node, seed := derive_seed(seed, "turn"))
    if not encounter.consultation_at(node).answer:
        _say("Result", "The doctor gave no diagnosis that could be read.")
    if case.answer != _UNKNOWN:
        verdict = "Right" if node.correct else "Wrong"
        _say("Result", f"{verdict}. The answer to {case.id} is {case.truth}.")


def _parts_of_value(model: Path, case: Case, config: TrainStage) -> list[str]:
    """A belief is in the true answer, so it needs a case that has one."""
    known_parts = {
        "belief": config.has_belief and case.answer != _UNKNOWN,
        "critic": critic_beside(model, config),
    }
    return [part for part, is_known in known_parts.items() if is_known]


def _say(speaker: str, text: str) -> None:
    typer.echo(typer.style(f"{speaker}:".ljust(9), bold=True) + printable(text, indent=9))
