"""The commands that put a model to cases. They need no project."""

from pathlib import Path
from typing import Annotated

import typer

from diagtree.cli.projects import Overrides


def evaluate(
    model: Annotated[
        str,
        typer.Option(help="A folder, a hub name, or the model's name at --url.", metavar="NAME"),
    ],
    cases: Annotated[
        list[Path], typer.Option(help="A file of cases. May be repeated.", metavar="FILE")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")],
    overrides: Overrides = None,
    url: Annotated[str | None, typer.Option(help="An OpenAI-compatible endpoint, to /v1.")] = None,
    revision: Annotated[str, typer.Option(help="Of a hub model.")] = "main",
) -> None:
    """Evaluate a local model, a hub model or an endpoint. Needs no project.

    If it is interrupted, or cases fail, the same command continues where it stopped.
    """
    from diagtree.ops.standalone import evaluate_model
    from diagtree.report.table import print_results

    print_results(evaluate_model(model, url, revision, cases, out, overrides or []))


def chat(
    overrides: Overrides = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Let the case's own patient respond.")
    ] = False,
    case: Annotated[
        str | None, typer.Option(help="The case to take; by default, any.", metavar="ID")
    ] = None,
    cases: Annotated[
        Path | None, typer.Option(help="By default, the project's test cases.", metavar="FILE")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="A folder or a hub name; by default, the trained one.", metavar="NAME"),
    ] = None,
) -> None:
    """Play the patient, or watch the doctor take a case."""
    from diagtree.ops.chat import talk

    talk(model, cases, case, overrides or [], watch=watch)
