"""The command that checks a judge or a patient against labels. It needs no project."""

import json
from pathlib import Path
from typing import Annotated

import typer

from diagtree.cli.projects import Overrides


def audit(
    file: Annotated[Path, typer.Argument(help="Labelled pairs, as JSON Lines.")],
    overrides: Overrides = None,
    out: Annotated[
        Path | None, typer.Option(help="Where to list the disagreements.", metavar="FILE")
    ] = None,
) -> None:
    """Print how well a judge or a patient agrees with labelled pairs. Needs no project."""
    from diagtree.env.environment import Environment
    from diagtree.eval import audit as auditing
    from diagtree.ops.compose import compose_settings
    from diagtree.utils.concurrency import Runtime
    from diagtree.utils.files import write_jsonl

    pairs = auditing.read_pairs(file)
    part = next(iter(pairs.values())).part
    unused = "patient=facts" if part == "judge" else "judge=lexical"  # so that it fetches nothing
    config = compose_settings(None, ["profile=standalone", unused, *(overrides or [])]).config
    with Runtime() as runtime:
        env = runtime.own(Environment.open(config))
        findings = runtime.run(auditing.audit(pairs, env, config.consult))
    if out:
        write_jsonl(out, auditing.disagreements(pairs, findings))
    print(json.dumps({part: env.names[part], **auditing.agreement(findings, len(pairs))}, indent=2))
