"""The `diagtree` command. Each subcommand imports what it needs, as imports take seconds."""

from importlib.metadata import version
from typing import Annotated

import typer

from diagtree.cli import audit, cases, models, projects
from diagtree.utils.errors import ending_the_process

app = typer.Typer(
    help="Train language models to diagnose by asking and ordering exams. Research software, not "
    "medical advice.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for _command in (
    projects.init,
    projects.doctor,
    projects.settings,
    projects.run,
    projects.report,
    projects.ui,
    models.chat,
    projects.compare,
    projects.serve,
    models.evaluate,
    audit.audit,
    cases.cases,
    cases.validate,
):
    app.command()(_command)
app.command(hidden=True)(projects.stage)
app.command(hidden=True)(projects.fingerprint)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"diagtree {version('diagtree')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    with ending_the_process():
        app()
