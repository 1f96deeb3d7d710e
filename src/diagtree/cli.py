"""The `diagtree` command. Each subcommand imports what it needs, as imports take seconds."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from diagtree.errors import DiagtreeError

app = typer.Typer(
    help="Train language models to diagnose by asking and ordering exams. Research software, not "
    "medical advice.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Files = Annotated[
    list[Path], typer.Argument(help="In our format or a public set's.", metavar="FILE")
]
Overrides = Annotated[
    list[str] | None, typer.Argument(help="Settings, such as seed=1.", metavar="OVERRIDE")
]
RubricField = Annotated[str, typer.Option(help="Where a DiagBench record has its rubrics.")]


@app.command()
def run(
    overrides: Overrides = None,
    until: Annotated[
        str | None, typer.Option(help="Stop after this stage.", metavar="STAGE")
    ] = None,
) -> None:
    """Compose params.yaml, reproduce the stale stages, and print the results.

    Overrides stay in force for later runs, until one names a profile.
    """
    from diagtree.project.pipeline import print_outputs, run_pipeline

    print_outputs(run_pipeline(overrides or [], until), until)


@app.command()
def compare(
    arguments: Annotated[
        list[str],
        typer.Argument(
            help="Presets, such as grpo or atpo:algorithm.tau=1,loss.kl=0, and settings for all.",
            metavar="ALGORITHM... [OVERRIDE...]",
        ),
    ],
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each algorithm.")] = 3,
    tokens: Annotated[
        int, typer.Option(min=1, help="That each run generates, pruned candidates included.")
    ] = 600_000,
    split: Annotated[
        Literal["test", "valid"], typer.Option(help="The cases to report on. Tune on valid.")
    ] = "test",
    jobs: Annotated[int, typer.Option(min=1, help="Runs at once, each in its own process.")] = 1,
) -> None:
    """Train each algorithm from the same SFT model to an equal number of generated tokens.

    If it is stopped, the same command does the runs that had not finished.
    """
    from diagtree.project.compare import compare_algorithms

    compare_algorithms(arguments, seeds, tokens, split, jobs)


@app.command()
def serve(
    cron: Annotated[str, typer.Option(help="When to run, such as '0 2 * * *'.")],
    overrides: Overrides = None,
    timezone: Annotated[str, typer.Option(help="That the schedule is in.")] = "UTC",
) -> None:
    """On a schedule: pull, reproduce what is stale, push, commit and register the model."""
    from diagtree.project.serve import serve_pipeline

    serve_pipeline(cron, timezone, overrides or [])


@app.command()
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
    from diagtree.project.standalone import evaluate_model
    from diagtree.report.table import print_results

    print_results(evaluate_model(model, url, revision, cases, out, overrides or []))


@app.command()
def cases(files: Files, rubric_field: RubricField = "rubrics") -> None:
    """Print the cases of each file in our format, as JSON Lines."""
    from diagtree.cases.readers import read_cases

    for case in [case for path in files for case in read_cases(path, rubric_field)]:
        typer.echo(json.dumps(case.record(), ensure_ascii=False).encode())


@app.command()
def validate(
    files: Files,
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Only report a case that is in two files.")
    ] = False,
    rubric_field: RubricField = "rubrics",
) -> None:
    """Run the data suite, with each file as a split. Exit 1 if it fails."""
    from diagtree.cases.readers import read_drafts
    from diagtree.cases.splits import CaseSet

    sets = [CaseSet(p.stem, str(p), read_drafts(p, None, rubric_field).drafts) for p in files]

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
    except (DiagtreeError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(1)
