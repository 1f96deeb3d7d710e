"""`diagtree doctor`: whether a run would work here, and what to do if not."""

from collections.abc import Sequence

import typer

from diagtree.ops.compose import MissingSettingsError, settings_here
from diagtree.utils.terminal import printable

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def check_up(overrides: Sequence[str]) -> bool:
    """Prints each finding as it comes. Gives whether none is a problem."""
    try:
        config, unset = settings_here(overrides), []
    except MissingSettingsError as missing:
        # Missing values get stand-ins, which are never used, so that all else can be checked.
        stand_ins = [f"{key}=http://unset.invalid" for key in missing.keys]
        config, unset = settings_here([*overrides, *stand_ins]), missing.keys

    from diagtree.ops.checkup.checks import check_all  # slow, so bad settings are refused first

    problems = 0
    for topic, text, remedy, level in check_all(config, unset):
        problems += level == "problem"
        said = printable(f"{text}\n-> {remedy}" if remedy else f"{text}", indent=19)
        typer.echo(typer.style(level.ljust(9), fg=_COLOURS[level]) + topic.ljust(10) + said)
    typer.echo(f"\nProblems to mend: {problems}" if problems else "\nReady to run.")
    return not problems
