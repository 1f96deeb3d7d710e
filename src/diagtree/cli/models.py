"""The commands that put a model to cases. They need no project."""

from pathlib import Path
from typing import Annotated, Any

import typer

from diagtree.cli.projects import Overrides


def _for_each(text: str, metavar: str) -> Any:
    return typer.Option(help=f"{text} Once for all models, or once for each.", metavar=metavar)


def evaluate(
    model: Annotated[
        list[str],
        typer.Option(
            help="A folder, a hub name, or the model's name at --url. May be repeated.",
            metavar="NAME",
        ),
    ],
    cases: Annotated[
        list[Path], typer.Option(help="A file of cases. May be repeated.", metavar="FILE")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")],
    overrides: Overrides = None,
    url: Annotated[
        list[str] | None, _for_each("An OpenAI-compatible endpoint, to /v1, or - for none.", "URL")
    ] = None,
    key_env: Annotated[
        list[str] | None, _for_each("The variable that holds the endpoint's key.", "NAME")
    ] = None,
    revision: Annotated[list[str] | None, _for_each("Of a hub model.", "REVISION")] = None,
    price: Annotated[
        list[str] | None, _for_each("Of a million tokens read and written, as 2.5,10.", "IN,OUT")
    ] = None,
    samples: Annotated[
        int | None, typer.Option(help="How many times to put each case.", min=1, metavar="N")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(help="The most cases to draw from each file.", min=1, metavar="N")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what it would cost.")
    ] = False,
) -> None:
    """Evaluate and compare local models, hub models and endpoints. Needs no project.

    If it is interrupted, or cases meet an outage, the same command continues where it stopped.
    """
    from diagtree.eval.folder import with_seconds
    from diagtree.ops.entrants import entrants
    from diagtree.ops.layout import REPORT
    from diagtree.ops.standalone import Standalone
    from diagtree.report.forecast import print_forecast
    from diagtree.report.table import print_results

    models = entrants(model, url or [], revision or [], key_env or [], price or [])
    flags = {"evaluate.samples": samples, "evaluate.max_cases": limit}
    settings = [*(overrides or []), *(f"{key}={value}" for key, value in flags.items() if value)]
    standalone = Standalone(cases, settings)
    if dry_run:
        print_forecast(*standalone.forecast(), {one.name: one.price for one in models})
        return
    print_results(with_seconds(standalone.evaluate(models, out), out))
    print(f"  report: {out / REPORT.name}")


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
