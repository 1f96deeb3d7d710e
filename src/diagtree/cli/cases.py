"""The commands that read files of cases."""

import json
import re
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

_OVERRIDE = re.compile(r"data\.[\w.]+=")

Files = Annotated[
    list[str],
    typer.Argument(
        help="CSV, Excel, JSON, JSON Lines, Parquet, zip, or hf://datasets/OWNER/NAME/PART. "
        "Overrides such as data.fields.answer=Dx may follow.",
        metavar="FILE",
    ),
]
RubricField = Annotated[
    str | None, typer.Option(help="Where a DiagBench record has its rubrics, if not under rubrics.")
]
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


def _files_and_reading(
    arguments: list[str], fields: list[str] | None, **flags: object
) -> tuple[list[Path], "Reading"]:
    """Overrides apply to the project's settings, as in `diagtree run`, and flags win over them."""
    from diagtree.data.config import Reading
    from diagtree.utils.errors import explain

    overrides = [one for one in arguments if _OVERRIDE.match(one) and not Path(one).is_file()]
    if not (files := [Path(one) for one in arguments if one not in overrides]):
        raise typer.BadParameter("name a file, besides the overrides")
    settings = Reading().model_dump()
    if overrides:
        from diagtree.ops.compose import settings_here

        settings = settings_here(overrides).data.part(Reading).model_dump()
    settings |= {name: value for name, value in flags.items() if value is not None}
    names = defaultdict(list)
    for ours, _, yours in (field.partition("=") for field in fields or ()):
        if not yours:
            raise typer.BadParameter(f"--field {ours}: write it as OURS=YOURS")
        names[ours].append(yours)
    mapped = {ours: some[0] if len(some) == 1 else some for ours, some in names.items()}
    try:
        return files, Reading.model_validate(settings | {"fields": settings["fields"] | mapped})
    except ValueError as error:
        raise typer.BadParameter(explain(error)) from None


def cases(
    arguments: Files,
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
    rubric_field: RubricField = None,
) -> None:
    """Print the cases of each file as JSON Lines, or propose the settings that would read it."""
    from diagtree.data.readers import stream_cases
    from diagtree.data.vignettes import untold_warning
    from diagtree.utils.terminal import notify

    if (url, model) != (None, None) and not (url and model and atomize):
        raise typer.BadParameter("--url and --model go together, and with --atomize")
    files, reading = _files_and_reading(
        arguments, fields, index_from=index_from, language=language, rubric_field=rubric_field
    )
    if atomize:
        reading = reading.changed(atomize=not url)
    found: Iterable[Case] = (case for path in files for case in stream_cases(path, reading))
    if url and model:
        import asyncio

        from diagtree.env.atomize import by_llm

        found = asyncio.run(by_llm(list(found), url, model))
    untold = 0
    with TemporaryFile() as lines:  # nothing is printed unless every case can be
        for case in found:
            untold += bool(case.vignette)
            lines.write(f"{json.dumps(case.record(), ensure_ascii=False)}\n".encode())
        lines.seek(0)
        shutil.copyfileobj(lines, sys.stdout.buffer)
    if untold:
        notify(untold_warning(", ".join(map(str, files)), untold))


def validate(
    arguments: Files,
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Only report a case that is in two files.")
    ] = False,
    fields: Fields = None,
    index_from: IndexFrom = None,
    language: Language = None,
    rubric_field: RubricField = None,
) -> None:
    """Run the data suite, with each file as a split. Exit 1 if it fails."""
    from diagtree.data import validation
    from diagtree.data.readers import read_drafts, set_name

    files, reading = _files_and_reading(
        arguments, fields, index_from=index_from, language=language, rubric_field=rubric_field
    )
    splits = [[(set_name(path), str(path), read_drafts(path, None, reading))] for path in files]
    findings = validation.validate(splits, allow_overlap=allow_overlap)
    findings.report()
    for path, size in zip(files, findings.sizes, strict=True):
        typer.echo(f"{path}: {size} cases pass")
