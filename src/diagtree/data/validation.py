"""The data suite, in Great Expectations, which is imported only once the cases have been read."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape, unescape
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from diagtree.data.case import LATER_FIELDS, Draft, misspelt
from diagtree.data.lineage import trained_on
from diagtree.data.names import built_in_names
from diagtree.data.splits import Split, stored_splits
from diagtree.data.suite_page import write_suite_page
from diagtree.data.vignettes import untold_warning
from diagtree.utils.errors import InputError
from diagtree.utils.files import write_json, write_jsonl
from diagtree.utils.fingerprint import TRAINED_ON
from diagtree.utils.terminal import notify
from diagtree.utils.text import fold, squeeze

_PROBLEMS_SHOWN = 20
_OPENING_SHOWN = 40
_LIKELY_MEANT = {"treatments": "treatment_effects", "differential": "true_differential"}


class Problem(NamedTuple):
    check: str
    where: str
    cause: str

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}"


@dataclass
class Findings:
    sizes: list[int]
    """How many cases each set has."""
    problems: list[Problem] = field(default_factory=list)
    tolerated: list[Problem] = field(default_factory=list)
    leaks: list[Problem] = field(default_factory=list)
    """Cases that give their diagnosis away. Real results often do, so they stop nothing."""
    nothing_to_learn: int = 0
    """How many cases have neither a fact nor an exam."""
    warnings: list[str] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        return {
            "problems": len(self.problems),
            "overlap_allowed": len(self.tolerated),
            "give_diagnosis_away": len(self.leaks),
            "nothing_to_learn": self.nothing_to_learn,
        }

    def report(self) -> None:
        """Tells the user of what was tolerated, and raises the problems."""
        for warning in self.warnings:
            notify(warning)
        if self.tolerated:
            notify(f"{len(self.tolerated)} cases are in two splits:\n{_listing(self.tolerated)}")
        if self.leaks:
            notify(f"{len(self.leaks)} cases give their diagnosis away:\n{_listing(self.leaks)}")
        if self.problems:
            raise InputError(f"the cases failed validation:\n{_listing(self.problems)}")


def _listing(problems: Sequence[Problem]) -> str:
    lines = [f"  {problem}" for problem in problems[:_PROBLEMS_SHOWN]]
    if len(problems) > _PROBLEMS_SHOWN:
        lines.append(f"  and {len(problems) - _PROBLEMS_SHOWN} more")
    return "\n".join(lines)


def validate_prepared(
    cases: Path, folder: Path, *, allow_overlap: bool, parent: Path | None = None
) -> Findings:
    """Writes the counts, the leaks and the pages, whether the cases pass or not."""
    shutil.rmtree(docs := folder / "great_expectations", ignore_errors=True)
    splits = stored_splits(cases)
    findings = validate(splits, allow_overlap=allow_overlap, docs=docs, parent=parent)
    sizes = list(zip((name for split in splits for name, *_ in split), findings.sizes, strict=True))
    found = {"Problems": findings.problems, "Allowed": findings.tolerated, "Leaks": findings.leaks}
    write_suite_page(folder / "data_docs/index.html", sizes, found, failed=bool(findings.problems))
    write_jsonl(folder / "leaks.jsonl", (problem._asdict() for problem in findings.leaks))
    warnings = {"warnings": findings.warnings} if findings.warnings else {}
    write_json(folder / "metrics.json", {**findings.counts(), **warnings})
    if not findings.problems:
        # Later stages depend on this file. It never differs, so a new test set retrains nothing.
        write_json(folder / "passed.json", {"passed": True})
    return findings


def validate(
    splits: Sequence[Split],
    *,
    allow_overlap: bool,
    docs: Path | None = None,
    parent: Path | None = None,
) -> Findings:
    """Checks each set, and writes Data Docs into `docs`. `parent` is the model to start from."""
    sets = _tabulate(splits, parent)

    import great_expectations as gx
    import pandas as pd

    findings = Findings([len(rows) for *_, rows in sets])
    findings.nothing_to_learn = sum(row.hides_nothing for *_, rows in sets for row in rows)
    findings.warnings += _warnings(sets)
    if parent and (parent / "config.json").is_file() and not (parent / TRAINED_ON).is_file():
        notify(f"{parent} does not say what it was trained on, so no overlap with it can be found")
    allowed = {"leak": findings.leaks} | ({"overlap": findings.tolerated} if allow_overlap else {})
    context = gx.get_context(project_config=_project(docs), mode="ephemeral")
    frames = context.data_sources.add_pandas("cases")
    suite = context.suites.add(gx.ExpectationSuite("cases", expectations=_expectations()))
    for number, (name, source, rows) in enumerate(sets, start=1):
        table = pd.DataFrame(rows, columns=_Row._fields, dtype=object)
        asset = re.sub(r"\W", "-", f"{number}-{name}")
        batch = frames.add_dataframe_asset(asset).add_batch_definition_whole_dataframe("all")
        definition = gx.ValidationDefinition(name=asset, data=batch, suite=suite)
        outcome = context.validation_definitions.add(definition).run(
            batch_parameters={"dataframe": table}, result_format={"result_format": "COMPLETE"}
        )
        for result in outcome.results:
            if not result.success:
                for problem in _problems(result, name, source, rows):
                    allowed.get(problem.check, findings.problems).append(problem)
    if docs:
        context.build_data_docs()
    return findings


class _Row(NamedTuple):
    """What the suite needs to know of a case, which need not be kept.

    Data Docs put the values that fail a check into their page as they are, so those that may
    are escaped: `id`, `also_in`, `named_in` and `contradiction`.
    """

    where: str
    id: str | None
    opening: str | None
    answer: str | None
    options: str
    answer_is_an_option: bool
    options_differ: bool
    also_in: str | None
    named_in: str | None
    hides_nothing: bool
    has_vignette: bool
    contradiction: str | None
    doubt: str


def _warnings(sets: list[tuple[str, str, list[_Row]]]) -> Iterator[str]:
    """Of each file as a whole, which may have been split into several sets."""
    files: dict[str, list[_Row]] = defaultdict(list)
    for _, source, rows in sets:
        files[source] += rows
    for source, rows in files.items():
        if rows and all(row.hides_nothing for row in rows):
            yield (
                f"warning: {source}: no case has a fact or an exam, so the doctor has nothing to "
                "ask or order. Name their columns in data.fields.history, data.fields.facts or "
                "data.fields.exams, or divide each vignette with data.atomize=true"
            )
        if untold := sum(row.has_vignette for row in rows):
            yield untold_warning(source, untold)
        if doubtful := [row for row in rows if row.doubt]:
            more = f". {len(doubtful) - 1:,} more cases are in doubt" * (len(doubtful) > 1)
            yield f"warning: {doubtful[0].where}: {doubtful[0].doubt}{more}"


def _problems(result: Any, name: str, source: str, rows: list[_Row]) -> Iterator[Problem]:
    meta = result.expectation_config.meta
    if meta["check"] == "empty":
        yield Problem("empty", source, f"the set {name!r} has no cases")
        return
    for row in (rows[place] for place in result.result["unexpected_index_list"]):
        texts = {"other": row.also_in, "leak": row.named_in, "contradiction": row.contradiction}
        plain = {name: unescape(text or "") for name, text in texts.items()}
        cause = meta["cause"].format(answer=row.answer, options=row.options, **plain)
        yield Problem(meta["check"], row.where, cause)


def _tabulate(splits: Sequence[Split], parent: Path | None) -> list[tuple[str, str, list[_Row]]]:
    """A case may not be in two splits. It may be in two sets of one split, as in public sets."""
    tables = []
    earlier: dict[str, str] = {}
    learnt = dict.fromkeys(trained_on(parent), f"what the model in {parent} was trained on")
    for split in splits:
        seen = {}
        for name, source, drafts in split:
            rows = []
            for draft in drafts:
                fingerprint = draft.fingerprint() if len(splits) > 1 else ""
                rows.append(_row(draft, earlier.get(fingerprint, "")))
                seen[fingerprint] = rows[-1].where
            tables.append((name, source, rows))
        earlier = learnt | seen | earlier
    return tables


def _row(draft: Draft, also_in: str) -> _Row:
    return _Row(
        where=draft.where(),
        id=escape(draft.id) or None,
        opening=draft.opening[:_OPENING_SHOWN] or None,
        answer=draft.answer or None,
        options=draft.listed_keys(),
        answer_is_an_option=not draft.answer or draft.answer_is_an_option(),
        options_differ=draft.options_differ(),
        also_in=escape(also_in) or None,
        named_in=escape(leak(draft)) or None,
        hides_nothing=not (draft.facts or draft.exams or draft.asks_for == "plan"),
        has_vignette=bool(draft.vignette),
        contradiction=escape(draft.contradiction()) or None,
        doubt=_doubt(draft),
    )


def _doubt(draft: Draft) -> str:
    """What is allowed, but is seldom meant."""
    for key in draft.model_extra or ():
        meant = _LIKELY_MEANT.get(squeeze(key)) or misspelt(key, LATER_FIELDS)
        if meant and meant not in draft.model_fields_set:
            return f"its field {key!r} is kept but not used; diagtree's is {meant!r}"
    for one in draft.treatment_effects:
        findings = chain([draft.opening], draft.facts, (exam.name for exam in draft.exams))
        if (why := fold(one.contraindication)) and not any(why in fold(s) for s in findings):
            return (
                f"the contraindication of {one.name!r} is not in the opening, a fact or an exam's "
                "name, so the doctor may have no way to learn it"
            )
    return ""


def leak(draft: Draft) -> str:
    """The parts of a case that name its diagnosis."""
    names = built_in_names()
    texts = [draft.opening, *(exam.result for exam in draft.exams)]
    if not names.may_hold(" ".join(texts), draft.telling_phrases(names)):
        return ""
    parts = ["the opening", *(f"the result of {exam.name}" for exam in draft.exams)]
    named = zip(parts, texts, strict=True)
    return ", ".join(part for part, text in named if draft.is_given_away_by(text, names))


def _expectations() -> list[Any]:
    """Each has its check's name, and the cause to give for a row that fails it.

    Checks of rows hold for no rows and skip nulls, so emptiness and nulls have their own.
    """
    from great_expectations import expectations as gxe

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
            column="contradiction", **about("contradiction", "{contradiction}")
        ),
        gxe.ExpectColumnValuesToBeNull(
            column="also_in", **about("overlap", "the same case is in {other}")
        ),
        gxe.ExpectColumnValuesToBeNull(
            column="named_in", severity="warning", **about("leak", "it is named in {leak}")
        ),
    ]


def _project(docs: Path | None) -> Any:
    from great_expectations.data_context.types import base

    site = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "store_backend": {
            "class_name": "TupleFilesystemStoreBackend",
            "base_directory": str(docs and docs.resolve()),
        },
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    return base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        data_docs_sites={"cases": site} if docs else {},
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
