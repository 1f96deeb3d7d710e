"""The data suite, in Great Expectations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import great_expectations as gx
import pandas as pd
from great_expectations import expectations as gxe
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from diagtree.data.checks import CaseRow, SetRows, Source, tabulate
from diagtree.data.splits import CaseSet
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify

_SHOWN = 20


@dataclass(frozen=True)
class Problem:
    check: str
    where: str
    cause: str

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}"


@dataclass(frozen=True)
class Findings:
    problems: list[Problem]
    tolerated: list[Problem]
    leaks: list[Problem]
    """Cases that give their diagnosis away. Real results often do, so they stop nothing."""

    def report(self) -> None:
        """Tells the user of what was tolerated, and raises the problems."""
        if self.tolerated:
            notify(f"{len(self.tolerated)} cases are in two splits:\n{_listing(self.tolerated)}")
        if self.leaks:
            notify(f"{len(self.leaks)} cases give their diagnosis away:\n{_listing(self.leaks)}")
        if self.problems:
            raise InputError(f"the cases failed validation:\n{_listing(self.problems)}")


def _listing(problems: Sequence[Problem]) -> str:
    lines = [f"  {problem}" for problem in problems[:_SHOWN]]
    if len(problems) > _SHOWN:
        lines.append(f"  and {len(problems) - _SHOWN} more")
    return "\n".join(lines)


def _expectations() -> list[Any]:
    """Each has its check's name, and the cause to give for a row that fails it.

    Checks of rows hold for no rows and skip nulls, so emptiness and nulls have their own.
    """

    def about(check: str, cause: str) -> dict[str, Any]:
        return {"meta": {"check": check, "cause": cause}}

    return [
        gxe.ExpectTableRowCountToBeBetween(min_value=1, **about("empty", "")),
        *(
            gxe.ExpectColumnValuesToNotBeNull(column=name, **about("missing", f"{name} is missing"))
            for name in ("id", "opening", "answer")
        ),
        gxe.ExpectColumnValuesToBeUnique(
            column="id", **about("duplicate_id", "its id is used more than once")
        ),
        gxe.ExpectColumnValuesToBeInSet(
            column="answer_is_an_option",
            value_set=[True],
            **about("answer", "the answer {answer!r} is not one of the options {options}"),
        ),
        gxe.ExpectColumnValuesToBeInSet(
            column="options_differ",
            value_set=[True],
            **about("repeated_option", "an option is repeated"),
        ),
        gxe.ExpectColumnValuesToBeNull(
            column="also_in", **about("overlap", "the same case is in {other}")
        ),
        gxe.ExpectColumnValuesToBeNull(
            column="named_in", severity="warning", **about("leak", "it is named in {leak}")
        ),
    ]


def _context(docs: Path | None) -> Any:
    site = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "store_backend": {
            "class_name": "TupleFilesystemStoreBackend",
            "base_directory": str(docs and docs.resolve()),
        },
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        data_docs_sites={"cases": site} if docs else {},
        progress_bars=ProgressBarsConfig(globally=False),
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def validate(
    splits: Sequence[Sequence[CaseSet]], *, allow_overlap: bool, docs: Path | None = None
) -> Findings:
    """Checks each set, and writes Data Docs into `docs`."""
    sources = [[Source(one.name, one.source, one.drafts) for one in split] for split in splits]
    return run_suite(tabulate(sources), allow_overlap=allow_overlap, docs=docs)


def run_suite(
    sets: Sequence[SetRows], *, allow_overlap: bool, docs: Path | None = None
) -> Findings:
    context = _context(docs)
    source = context.data_sources.add_pandas("cases")
    suite = context.suites.add(gx.ExpectationSuite("cases", expectations=_expectations()))
    found = []
    for number, case_set in enumerate(sets, start=1):
        table = pd.DataFrame(case_set.rows, columns=CaseRow._fields, dtype=object)
        name = re.sub(r"\W", "-", f"{number}-{case_set.name}")
        batch = source.add_dataframe_asset(name).add_batch_definition_whole_dataframe("all")
        definition = context.validation_definitions.add(
            gx.ValidationDefinition(name=name, data=batch, suite=suite)
        )
        outcome = definition.run(
            batch_parameters={"dataframe": table}, result_format={"result_format": "COMPLETE"}
        )
        for result in outcome.results:
            if not result.success:
                found += _problems(result, case_set, table)
    if docs:
        context.build_data_docs()
    findings = Findings([], [], [])
    allowed = {"leak": findings.leaks} | ({"overlap": findings.tolerated} if allow_overlap else {})
    for problem in found:
        allowed.get(problem.check, findings.problems).append(problem)
    return findings


def _problems(result: Any, case_set: SetRows, table: pd.DataFrame) -> list[Problem]:
    meta = result.expectation_config.meta
    if meta["check"] == "empty":
        return [Problem("empty", case_set.source, f"the set {case_set.name!r} has no cases")]
    rows = table.loc[result.result["unexpected_index_list"]].to_dict("records")
    return [Problem(meta["check"], row["where"], meta["cause"].format(**row)) for row in rows]
