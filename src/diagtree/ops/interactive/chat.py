"""`diagtree chat`: play the patient, or watch the doctor take a case."""

import random
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import typer

from diagtree.config import Config
from diagtree.data.case import Case
from diagtree.data.splits import load_tests
from diagtree.env.keywords import keywords
from diagtree.env.patients import CANNOT_ANSWER
from diagtree.ops.compose import settings_here
from diagtree.ops.interactive.person import UNKNOWN, ask
from diagtree.ops.layout import CASES, TRAIN
from diagtree.ops.standalone import find_model, read_tests
from diagtree.report.card import is_from_scratch
from diagtree.utils.errors import InputError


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
        from diagtree.ops.interactive.session import consult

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


def _own_case(opening: str, cases: Sequence[Case], *, tiny: bool) -> Case:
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
    if not (tiny and nearest):
        return case
    told = "the nearest opening" if words & keywords(nearest.opening) else "an unrelated opening"
    typer.echo(f"This tiny model knows only its cases' wording, so it is told {told}.")
    return case.model_copy(update=nearest.model_dump(include={"opening", "question", "options"}))
