"""The training, validation and test cases of a run: gathering, storing and loading them."""

import json
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from diagtree.cases.case import Case, Draft
from diagtree.cases.clinic import Clinic
from diagtree.cases.downloads import Downloads, fetch
from diagtree.cases.readers import SetAside, read_drafts
from diagtree.config import DataConfig
from diagtree.errors import InputError, explain
from diagtree.files import read_jsonl, read_text, read_yaml, write_json, write_jsonl
from diagtree.seeds import derive_seed

FORMAT_VERSION = 1
MAX_HELD_OUT_SHARE = 0.2
_RECIPE: TypeAdapter[Clinic | Downloads] = TypeAdapter(
    Annotated[Clinic | Downloads, Field(discriminator="kind")]
)


@dataclass
class CaseSet:
    name: str
    source: str
    drafts: list[Draft]
    clinic: Clinic | None = None
    """The knowledge base that generated the set, if one did."""

    def cases(self) -> list[Case]:
        return [Case.from_draft(draft) for draft in self.drafts]


@dataclass
class Splits:
    train: CaseSet
    valid: CaseSet
    tests: list[CaseSet]
    set_aside: list[SetAside] = field(default_factory=list)


def is_recipe(path: Path) -> bool:
    return path.suffix in (".yaml", ".yml")


def read_recipe(path: Path) -> Clinic | Downloads:
    """A YAML file that stands for cases: a knowledge base, or a list of downloads."""
    try:
        return _RECIPE.validate_python(read_yaml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None


def gather_splits(config: DataConfig) -> Splits:
    set_aside: list[SetAside] = []
    generated: set[str] = set()

    def gather(source: str, split: str, clinic_cases: int) -> list[CaseSet]:
        path = Path(source)
        if not is_recipe(path):
            readings = {path.stem: read_drafts(path)}
        elif isinstance(recipe := read_recipe(path), Downloads):
            readings = {
                file.name: read_drafts(fetch(file), file.file_name) for file in recipe.files
            }
        else:
            cases = _unseen(recipe.generate(split, config.seed), clinic_cases, generated)
            return [CaseSet(path.stem, source, cases, recipe)]
        set_aside.extend(item for reading in readings.values() for item in reading.set_aside)
        return [CaseSet(name, source, reading.drafts) for name, reading in readings.items()]

    def joined(source: str, split: str, clinic_cases: int) -> CaseSet:
        parts = gather(source, split, clinic_cases)
        return CaseSet(split, source, [draft for part in parts for draft in part.drafts])

    train = joined(config.train, "train", config.clinic_train_cases)
    if Path(config.valid).resolve() == Path(config.train).resolve():
        train, valid = _hold_out(train, config.valid_cases, config.seed)
    else:
        valid = joined(config.valid, "valid", config.valid_cases)
    return Splits(train, valid, gather(config.test, "test", config.clinic_test_cases), set_aside)


def _unseen(cases: Iterable[Case], wanted: int, seen: set[str]) -> list[Draft]:
    """The first cases that repeat no earlier one, which a generator does by chance."""
    kept: list[Draft] = []
    for case in islice(cases, 10 * wanted + 100):
        if (fingerprint := case.fingerprint()) not in seen:
            seen.add(fingerprint)
            kept.append(case)
            if len(kept) == wanted:
                return kept
    raise InputError(f"the knowledge base is too small to give {wanted} different cases")


def _hold_out(pool: CaseSet, wanted: int, seed: int) -> tuple[CaseSet, CaseSet]:
    """Splits by content, so that copies of a case stay on one side."""
    fingerprints = [draft.fingerprint() for draft in pool.drafts]
    distinct = list(dict.fromkeys(fingerprints))
    size = min(wanted, ceil(MAX_HELD_OUT_SHARE * len(distinct)), len(distinct) // 2)
    held = set(random.Random(derive_seed(seed, "valid")).sample(distinct, size))
    train, valid = CaseSet("train", pool.source, []), CaseSet("valid", pool.source, [])
    # So do cases that share an id, or the data suite would not see them together.
    ids = Counter(draft.id for draft in pool.drafts)
    held -= {draft.fingerprint() for draft in pool.drafts if draft.id and ids[draft.id] > 1}
    for draft, fingerprint in zip(pool.drafts, fingerprints, strict=True):
        (valid if fingerprint in held else train).drafts.append(draft)
    return train, valid


def save_splits(splits: Splits, folder: Path) -> dict[str, Any]:
    """Writes the cases, each with its origin, and returns the summary written beside them."""
    files = {folder / "train.jsonl": splits.train, folder / "valid.jsonl": splits.valid}
    files |= {folder / "test" / f"{test.name}.jsonl": test for test in splits.tests}
    for path, case_set in files.items():
        write_jsonl(
            path, ({**draft.record(), "read_from": draft.read_from} for draft in case_set.drafts)
        )
    write_json(
        folder / "test" / "sets.json",
        {
            test.name: {"source": test.source, "clinic": test.clinic and test.clinic.model_dump()}
            for test in splits.tests
        },
    )
    write_jsonl(folder / "set_aside.jsonl", map(asdict, splits.set_aside))
    summary = {
        "version": FORMAT_VERSION,
        "train": {"source": splits.train.source, "cases": len(splits.train.drafts)},
        "valid": {"source": splits.valid.source, "cases": len(splits.valid.drafts)},
        "test": {test.name: {"cases": len(test.drafts)} for test in splits.tests},
        "set_aside": len(splits.set_aside),
    }
    write_json(folder / "summary.json", summary)
    return summary


def load_cases(path: Path) -> list[Case]:
    """Stored cases that have passed validation."""
    return [Case.model_validate(record) for _, record in read_jsonl(path)]


def _load_drafts(path: Path) -> list[Draft]:
    return [Draft.model_validate(record) for _, record in read_jsonl(path)]


def load_tests(folder: Path) -> list[CaseSet]:
    return [
        CaseSet(
            name,
            about["source"],
            _load_drafts(folder / "test" / f"{name}.jsonl"),
            about["clinic"] and Clinic.model_validate(about["clinic"]),
        )
        for name, about in json.loads(read_text(folder / "test" / "sets.json")).items()
    ]


def load_splits(folder: Path) -> Splits:
    summary = json.loads(read_text(folder / "summary.json"))
    train, valid = (
        CaseSet(name, summary[name]["source"], _load_drafts(folder / f"{name}.jsonl"))
        for name in ("train", "valid")
    )
    return Splits(train, valid, load_tests(folder))
