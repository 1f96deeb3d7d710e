"""The commands that make a project, run it and show what it made."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

Overrides = Annotated[
    list[str] | None, typer.Argument(help="Settings, such as seed=1.", metavar="OVERRIDE")
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="On loopback; 0 for any that is free.")]


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Make a project's folder, with git, DVC, the settings and example cases."""
    from diagtree.ops.project import init_project

    init_project(folder)
    print(f"The project is ready. Next: cd {shlex.quote(str(folder))} && diagtree run")


def doctor(overrides: Overrides = None) -> None:
    """Check this machine, the data and the endpoints for a run. Exit 1 on a problem."""
    from diagtree.ops.checkup import check_up

    if not check_up(overrides or []):
        raise typer.Exit(1)


def settings(overrides: Overrides = None) -> None:
    """List the settings that a run would have, and where each value comes from."""
    from diagtree.ops.compose import describe_settings

    print(*describe_settings(overrides or []), sep="\n")


def run(
    overrides: Overrides = None,
    until: Annotated[
        str | None, typer.Option(help="Stop after this stage.", metavar="STAGE")
    ] = None,
) -> None:
    """Compose params.yaml, reproduce the stale stages, and print the results.

    Overrides stay in force for later runs, until one names a profile.
    """
    from diagtree.ops.pipeline import print_outputs, run_pipeline

    print_outputs(run_pipeline(overrides or [], until), until)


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
    from diagtree.ops.compare import compare_algorithms

    compare_algorithms(arguments, seeds, tokens, split, jobs)


def serve(
    cron: Annotated[str, typer.Option(help="When to run, such as '0 2 * * *'.")],
    overrides: Overrides = None,
    timezone: Annotated[str, typer.Option(help="That the schedule is in.")] = "UTC",
) -> None:
    """On a schedule: pull, reproduce what is stale, push, commit and register the model."""
    from diagtree.ops.serve import serve_pipeline

    serve_pipeline(cron, timezone, overrides or [])


def report(
    overrides: Overrides = None,
    results: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            help="An evaluation's folder, a project, or a DVC experiment. Repeat it to compare.",
            metavar="RUN",
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The page to write.", metavar="FILE")] = None,
) -> None:
    """Write the report, as one HTML file. It works in the middle of a run too."""
    from diagtree.ops.reporting import report_on

    print(report_on(results or [], out, overrides or []))


def ui(
    mlflow_port: Port = 5000,
    prefect_port: Port = 4200,
    browser: Annotated[bool, typer.Option(help="Open both in a browser.")] = True,
) -> None:
    """Open MLflow and Prefect on this project's runs."""
    from diagtree.ops.ui import show_ui

    show_ui(mlflow_port, prefect_port, browser=browser)


def stage(name: str) -> None:
    """Run one stage's flow. This is the command in dvc.yaml."""
    from diagtree.ops.stage_server import ask_for_fork

    if (status := ask_for_fork(name)) is not None:
        raise typer.Exit(status)
    from diagtree.ops.stage import run_stage

    run_stage(name)


def fingerprint() -> None:
    """Write the checksums of the installed code, which a project's stages depend on."""
    from diagtree.ops.project import refresh_fingerprints

    refresh_fingerprints()
