"""`diagtree doctor`: whether a run would work here, and what to do if not."""

from collections.abc import Iterator, Sequence

import typer

from diagtree.config import Config
from diagtree.ops.checkup.finding import Finding, problem
from diagtree.ops.compose import MissingSettingsError, settings_here
from diagtree.utils.terminal import printable

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def check_up(overrides: Sequence[str]) -> bool:
    """Prints each finding as it comes. Gives whether none is a problem."""
    problems = 0
    for finding in findings(overrides):
        problems += finding.level == "problem"
        level = typer.style(finding.level.ljust(9), fg=_COLOURS[finding.level])
        text = "\n".join(filter(None, [finding.text, finding.remedy and f"-> {finding.remedy}"]))
        typer.echo(level + finding.topic.ljust(10) + printable(text, indent=19))
    typer.echo(f"\nProblems to mend: {problems}" if problems else "\nReady to run.")
    return not problems


def findings(overrides: Sequence[str]) -> Iterator[Finding]:
    config, unset = _settings(overrides)
    yield Finding("profile", f"{config.profile}, with the {config.engine.kind} engine")
    if unset:
        given = " ".join(f"{key}=..." for key in unset)
        yield problem("settings", f"there is no value for {', '.join(unset)}", f"add {given}")

    from diagtree.ops.checkup import machine, sources

    yield from machine.check_programs(config)
    yield from machine.check_room(config, unset)
    yield from sources.check_files(config, unset)
    yield from sources.check_endpoints(config, unset)
    yield from sources.check_servers()


def _settings(overrides: Sequence[str]) -> tuple[Config, list[str]]:
    """Missing values get stand-ins, which are never used, so that all else can be checked."""
    try:
        return settings_here(overrides), []
    except MissingSettingsError as missing:
        stand_ins = [f"{key}=http://unset.invalid" for key in missing.keys]
        return settings_here([*overrides, *stand_ins]), missing.keys
