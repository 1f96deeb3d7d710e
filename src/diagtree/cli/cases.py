"""The commands that read files of cases."""

import json
from pathlib import Path
from typing import Annotated

import typer

Files = Annotated[
    list[Path], typer.Argument(help="In our format or a public set's.", metavar="FILE")
]
RubricField = Annotated[str, typer.Option(help="Where a DiagBench record has its rubrics.")]


def cases(files: Files, rubric_field: RubricField = "rubrics") -> None:
    """Print the cases of each file in our format, as JSON Lines."""
    from diagtree.cases.readers import read_cases

    for case in [case for path in files for case in read_cases(path, rubric_field)]:
        typer.echo(json.dumps(case.record(), ensure_ascii=False).encode())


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
