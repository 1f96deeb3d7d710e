"""The data suite, in Great Expectations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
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

from diagtree.cases.case import Draft
from diagtree.cases.names import built_in_names
from diagtree.cases.splits import CaseSet
from diagtree.errors import InputError
from diagtree.progress import notify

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


def _leak(draft: Draft) -> str | None:
    """The parts of a case that name its diagnosis."""
    parts = [("the opening", draft.opening)]
    parts += [(f"the result of {exam.name}", exam.result) for exam in draft.exams]
    names = built_in_names()
    return ", ".join(part for part, text in parts if draft.is_given_away_by(text, names)) or None


def _row(draft: Draft, also_in: Draft | None) -> dict[str, Any]:
    leak = _leak(draft)
    return {
        "where": draft.where(),
        # Data Docs put the values that fail a check into their page as they are.
        "id": escape(draft.id) or None,
        "opening": draft.opening or None,
        "answer": draft.answer or None,
        "options": draft.option_keys(),
        "answer_is_an_option": not draft.answer or draft.answer_is_an_option(),
        "options_differ": draft.options_differ(),
        "also_in": also_in and escape(also_in.where()),
        "other": also_in and also_in.where(),
        "named_in": leak and escape(leak),
        "leak": leak,
    }


def _tables(splits: Sequence[Sequence[CaseSet]]) -> list[tuple[CaseSet, pd.DataFrame]]:
    tables = []
    earlier: dict[str, Draft] = {}
    for split in splits:
        seen = {}
        for case_set in split:
            rows = []
            for draft in case_set.drafts:
                fingerprint = draft.fingerprint()
                rows.append(_row(draft, earlier.get(fingerprint)))
                seen[fingerprint] = draft
            table = pd.DataFrame(rows, columns=list(_row(Draft(), None)), dtype=object)
            tables.append((case_set, table))
        earlier = seen | earlier
    return tables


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
    """Checks each set, and writes Data Docs into `docs`.

    A case may not be in two splits. It may be in two sets of one split, as in public test sets.
    """
    context = _context(docs)
    source = context.data_sources.add_pandas("cases")
    suite = context.suites.add(gx.ExpectationSuite("cases", expectations=_expectations()))
    found = []
    for number, (case_set, table) in enumerate(_tables(splits), start=1):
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


def _problems(result: Any, case_set: CaseSet, table: pd.DataFrame) -> list[Problem]:
    meta = result.expectation_config.meta
    if meta["check"] == "empty":
        return [Problem("empty", case_set.source, f"the set {case_set.name!r} has no cases")]
    rows = table.loc[result.result["unexpected_index_list"]].to_dict("records")
    return [Problem(meta["check"], row["where"], meta["cause"].format(**row)) for row in rows]
