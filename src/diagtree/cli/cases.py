"""The commands that read files of cases."""

import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from diagtree.data.case import Case
    from diagtree.data.config import Reading

Files = Annotated[
    list[Path],
    typer.Argument(
        help="CSV, Excel, JSON, JSON Lines, Parquet, zip, or hf://datasets/OWNER/NAME/PART.",
        metavar="FILE",
    ),
]
RubricField = Annotated[str, typer.Option(help="Where a DiagBench record has its rubrics.")]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field",
        help="What your layout calls one of our fields. Repeat it, also for each option or fact.",
        metavar="OURS=YOURS",
    ),
]
IndexFrom = Annotated[
    int | None, typer.Option(help="The answers are indexes, counted from this.", metavar="0|1")
]
Language = Annotated[str | None, typer.Option(help="Of DDXPlus's patients.", metavar="en|fr")]


def _reading(fields: list[str] | None, **settings: object) -> "Reading":
    from diagtree.data.config import Reading
    from diagtree.utils.errors import explain

    names = defaultdict(list)
    for ours, _, yours in (field.partition("=") for field in fields or ()):
        if not yours:
            raise typer.BadParameter(f"--field {ours}: write it as OURS=YOURS")
        names[ours].append(yours)
    mapped = {ours: some[0] if len(some) == 1 else some for ours, some in names.items()}
    try:
        return Reading.model_validate({"fields": mapped, **settings})
    except ValueError as error:
        raise typer.BadParameter(explain(error)) from None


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
    fields: Fields = None,
    index_from: IndexFrom = None,
    language: Language = None,
    rubric_field: RubricField = "rubrics",
) -> None:
    """Print the cases of each file in our format, as JSON Lines."""
    from diagtree.data.readers import stream_cases
    from diagtree.data.vignettes import by_sentence

    if (url, model) != (None, None) and not (url and model and atomize):
        raise typer.BadParameter("--url and --model go together, and with --atomize")
    reading = _reading(fields, index_from=index_from, language=language, rubric_field=rubric_field)
    found: Iterable[Case] = (case for path in files for case in stream_cases(path, reading))
    if url and model:
        import asyncio

        from diagtree.env.atomize import by_llm

        found = asyncio.run(by_llm(list(found), url, model))
    elif atomize:
        found = map(by_sentence, found)
    with TemporaryFile() as lines:  # nothing is printed unless every case can be
        for case in found:
            lines.write(f"{json.dumps(case.record(), ensure_ascii=False)}\n".encode())
        lines.seek(0)
        shutil.copyfileobj(lines, sys.stdout.buffer)


def validate(
    files: Files,
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Only report a case that is in two files.")
    ] = False,
    fields: Fields = None,
    index_from: IndexFrom = None,
    language: Language = None,
    rubric_field: RubricField = "rubrics",
) -> None:
    """Run the data suite, with each file as a split. Exit 1 if it fails."""
    from diagtree.data import validation
    from diagtree.data.readers import read_drafts, set_name

    reading = _reading(fields, index_from=index_from, language=language, rubric_field=rubric_field)
    splits = [[(set_name(path), str(path), read_drafts(path, None, reading))] for path in files]
    findings = validation.validate(splits, allow_overlap=allow_overlap)
    findings.report()
    for path, size in zip(files, findings.sizes, strict=True):
        typer.echo(f"{path}: {size} cases pass")
