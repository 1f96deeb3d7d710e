"""The `diagtree` command. Each subcommand imports what it needs, as imports take seconds."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from diagtree.errors import DiagtreeError

app = typer.Typer(
    help="Train language models to diagnose by asking. Research software, not medical advice.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Files = Annotated[
    list[Path], typer.Argument(help="JSON Lines, in our format, ATPO's or mediQ's.", metavar="FILE")
]


@app.command()
def run(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(help="Such as profile=smol or seed=1.", metavar="OVERRIDE"),
    ] = None,
) -> None:
    """Compose params.yaml, reproduce the stale stages, and print the results.

    Overrides stay in force for later runs, until one names a profile.
    """
    from diagtree.project.layout import EVALUATE
    from diagtree.project.pipeline import run_pipeline
    from diagtree.project.table import print_results

    run_pipeline(overrides or [])
    print_results(EVALUATE / "metrics.json")


@app.command()
def cases(files: Files) -> None:
    """Print the cases of each file in our format, as JSON Lines."""
    from diagtree.cases.readers import read_cases

    for case in [case for path in files for case in read_cases(path)]:
        typer.echo(json.dumps(case.record(), ensure_ascii=False).encode())


@app.command()
def validate(
    files: Files,
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Only report a case that is in two files.")
    ] = False,
) -> None:
    """Run the data suite, with each file as a split. Exit 1 if it fails."""
    from diagtree.cases.readers import read_drafts
    from diagtree.cases.splits import CaseSet

    sets = [CaseSet(path.stem, str(path), read_drafts(path).drafts) for path in files]

    from diagtree.cases import validation

    findings = validation.validate([[one] for one in sets], allow_overlap=allow_overlap)
    findings.report()
    for one in sets:
        typer.echo(f"{one.source}: {len(one.drafts)} cases pass")


@app.command(hidden=True)
def stage(name: str) -> None:
    """Run one stage's flow. This is the command in dvc.yaml."""
    from diagtree.project.stage import run_stage

    run_stage(name)


def main() -> None:
    try:
        app()
    except DiagtreeError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
