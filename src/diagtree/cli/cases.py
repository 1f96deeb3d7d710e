"""The commands that read files of cases."""

import json
from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[Path], typer.Argument(help="CSV, Excel, JSON or JSON Lines.", metavar="FILE")
]
RubricField = Annotated[str, typer.Option(help="Where a DiagBench record has its rubrics.")]


def cases(
    files: Files,
    atomize: Annotated[
        bool,
        typer.Option(
            "--atomize", help="Make each vignette into an opening and facts, by sentence."
        ),
    ] = False,
    url: Annotated[
        str | None,
        typer.Option(help="Atomize with the LLM at this endpoint. Any key is in $OPENAI_API_KEY."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="The LLM's name at --url.")] = None,
    rubric_field: RubricField = "rubrics",
) -> None:
    """Print the cases of each file in our format, as JSON Lines."""
    from diagtree.data.readers import read_cases
    from diagtree.data.vignettes import by_sentence

    if (url, model) != (None, None) and not (url and model and atomize):
        raise typer.BadParameter("--url and --model go together, and with --atomize")
    found = [case for path in files for case in read_cases(path, rubric_field)]
    if url and model:
        import asyncio

        from diagtree.env.atomize import by_llm

        found = asyncio.run(by_llm(found, url, model))
    elif atomize:
        found = list(map(by_sentence, found))
    for case in found:
        typer.echo(json.dumps(case.record(), ensure_ascii=False).encode())


def validate(
    files: Files,
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Only report a case that is in two files.")
    ] = False,
    rubric_field: RubricField = "rubrics",
) -> None:
    """Run the data suite, with each file as a split. Exit 1 if it fails."""
    from diagtree.data import validation
    from diagtree.data.readers import read_drafts

    splits = [[(path.stem, str(path), read_drafts(path, None, rubric_field))] for path in files]
    findings = validation.validate(splits, allow_overlap=allow_overlap)
    findings.report()
    for path, size in zip(files, findings.sizes, strict=True):
        typer.echo(f"{path}: {size} cases pass")
