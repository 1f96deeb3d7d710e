"""The training, validation and test cases of a run: gathering, storing and loading them."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from diagtree.data.case import Case, Draft
from diagtree.data.checks import Source
from diagtree.data.config import DataConfig
from diagtree.data.formats.symptoms import offer_every_diagnosis
from diagtree.data.readers import SetAside, read_drafts
from diagtree.data.recipes import CaseGenerator, Downloads, fetch, is_recipe, read_recipe
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_json, read_jsonl, write_json, write_jsonl
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import fold

AnyCase = TypeVar("AnyCase", bound=Draft)

FORMAT_VERSION = 1
MAX_HELD_OUT_SHARE = 0.2
MIN_CASES_TO_SPLIT = 5


def sample_of(cases: Sequence[AnyCase], limit: int | None, name: str) -> list[AnyCase]:
    """A sample that is the same in every run, in the cases' order."""
    size = min(len(cases), limit or len(cases))
    places = random.Random(derive_seed("sample", name)).sample(range(len(cases)), size)
    return [cases[place] for place in sorted(places)]


@dataclass
class CaseSet:
    name: str
    source: str
    drafts: list[Draft]
    generator: CaseGenerator | None = None
    """What made the set up, if anything did."""
    sample: int | None = None
    """How many of its cases to use, if not all."""
    repeats: list[str] = field(default_factory=list)
    """Of a test set: the ids of the cases that, answer and all, are among those trained on."""

    def chosen(self, limit: int | None) -> list[Draft]:
        return sample_of(sample_of(self.drafts, self.sample, self.name), limit, self.name)


@dataclass
class Splits:
    train: CaseSet
    valid: CaseSet
    tests: list[CaseSet]
    set_aside: list[SetAside] = field(default_factory=list)


class Gatherer:
    """Turns sources into sets of cases. No case that it generates repeats another."""

    def __init__(self, config: DataConfig) -> None:
        self.set_aside: list[SetAside] = []
        self._config = config
        self._generated: set[str] = set()

    def sets(self, source: str, split: str, clinic_cases: int) -> list[CaseSet]:
        path = Path(source)
        if not is_recipe(path):
            return [CaseSet(path.stem, source, self._read(path))]
        if isinstance(recipe := read_recipe(path), Downloads):
            return [
                CaseSet(f.name, source, self._read(fetch(f), f.file_name), sample=f.sample)
                for f in recipe.files
            ]
        cases = _unseen(recipe.generate(split, self._config.seed), clinic_cases, self._generated)
        return [CaseSet(path.stem, source, cases, recipe)]

    def joined(self, source: str, split: str, clinic_cases: int) -> CaseSet:
        parts = self.sets(source, split, clinic_cases)
        drafts = [draft for part in parts for draft in part.chosen(None)]
        return CaseSet(split, source, drafts, parts[0].generator if parts else None)

    def _read(self, path: Path, shown_as: str | None = None) -> list[Draft]:
        reading = read_drafts(path, shown_as, self._config.rubric_field)
        self.set_aside += reading.set_aside
        return reading.drafts


def gather_splits(config: DataConfig) -> Splits:
    gatherer = Gatherer(config)
    train = gatherer.joined(config.train, "train", config.clinic_train_cases)
    # A generator makes its other splits: held-out cases would have partial records.
    valid_is_held, test_is_held = (
        Path(source).resolve() == Path(config.train).resolve() and not train.generator
        for source in (config.valid, config.test)
    )
    valid = CaseSet("valid", train.source, [])
    if not valid_is_held:
        valid = gatherer.joined(config.valid, "valid", config.valid_cases)
    if test_is_held:
        train, valid, test = _split_lone_file(train, valid, config, valid_is_held=valid_is_held)
        tests = [test]
    else:
        if valid_is_held:
            train, valid = _hold_out(train, config.valid_cases, config.seed)
        tests = gatherer.sets(config.test, "test", config.clinic_test_cases)
    offer_every_diagnosis([one.drafts for one in (train, valid, *tests)])
    seen = {(draft.fingerprint(), fold(draft.truth)) for draft in train.drafts + valid.drafts}
    for test in tests:
        test.repeats = [d.id for d in test.drafts if (d.fingerprint(), fold(d.truth)) in seen]
    return Splits(train, valid, tests, gatherer.set_aside)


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
    size = min(wanted, max(int(MAX_HELD_OUT_SHARE * len(distinct)), 1), len(distinct) // 2)
    held = set(random.Random(derive_seed(seed, "valid")).sample(distinct, size))
    held -= _sharing_an_id(pool)
    train, valid = CaseSet("train", pool.source, []), CaseSet("valid", pool.source, [])
    for draft, fingerprint in zip(pool.drafts, fingerprints, strict=True):
        (valid if fingerprint in held else train).drafts.append(draft)
    return train, valid


def _split_lone_file(
    pool: CaseSet, valid: CaseSet, config: DataConfig, *, valid_is_held: bool
) -> tuple[CaseSet, CaseSet, CaseSet]:
    """Each case draws a lot from its content, so the order of the file does not matter.

    The test cases are the lowest lots and the validation cases the highest, so the number of
    either does not move the other.
    """
    fingerprints = [draft.fingerprint() for draft in pool.drafts]
    distinct = set(fingerprints)
    if len(distinct) < MIN_CASES_TO_SPLIT:
        raise InputError(
            f"{pool.source}: holding out test cases takes at least {MIN_CASES_TO_SPLIT} different "
            f"cases, and it has {len(distinct)}; add more, or name another file as data.test"
        )
    free = distinct - _sharing_an_id(pool) - {draft.fingerprint() for draft in valid.drafts}
    drawn = sorted(free, key=lambda fingerprint: derive_seed(config.seed, "lot", fingerprint))
    most = int(MAX_HELD_OUT_SHARE * len(distinct))
    name = "held_out" if "train" in (stem := Path(pool.source).stem).lower() else stem
    train, test = CaseSet("train", pool.source, []), CaseSet(name, pool.source, [])
    sides = dict.fromkeys(drawn[-min(config.valid_cases, most) :] if valid_is_held else (), valid)
    sides |= dict.fromkeys(drawn[: min(config.test_cases, most)], test)
    for draft, fingerprint in zip(pool.drafts, fingerprints, strict=True):
        sides.get(fingerprint, train).drafts.append(draft)
    return train, valid, test


def _sharing_an_id(pool: CaseSet) -> set[str]:
    """Their fingerprints. They stay in training, or the data suite would not see them together."""
    ids = Counter(draft.id for draft in pool.drafts)
    return {draft.fingerprint() for draft in pool.drafts if draft.id and ids[draft.id] > 1}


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
            test.name: {
                "source": test.source,
                "clinic": test.generator and test.generator.model_dump(),
                "sample": test.sample,
                "repeats": test.repeats,
            }
            for test in splits.tests
        },
    )
    write_jsonl(folder / "set_aside.jsonl", map(asdict, splits.set_aside))
    summary = {
        "version": FORMAT_VERSION,
        "train": {"source": splits.train.source, "cases": len(splits.train.drafts)},
        "valid": {"source": splits.valid.source, "cases": len(splits.valid.drafts)},
        "test": {
            test.name: {"cases": len(test.drafts), "repeats": len(test.repeats)}
            for test in splits.tests
        },
        "set_aside": len(splits.set_aside),
    }
    write_json(folder / "summary.json", summary)
    return summary


def load_cases(path: Path) -> list[Case]:
    """Stored cases that have passed validation."""
    return [Case.model_validate(record) for _, record in read_jsonl(path)]


def _stored_drafts(path: Path) -> Iterator[Draft]:
    return (Draft.model_validate(record) for _, record in read_jsonl(path))


def load_tests(folder: Path) -> list[CaseSet]:
    return [
        CaseSet(
            name,
            about["source"],
            list(_stored_drafts(folder / "test" / f"{name}.jsonl")),
            about["clinic"] and CaseGenerator.named_by(about["clinic"]),
            about["sample"],
            about.get("repeats", []),
        )
        for name, about in read_json(folder / "test" / "sets.json").items()
    ]


def stream_splits(folder: Path) -> list[list[Source]]:
    """For the data suite, which need not hold all the cases at once."""
    summary, tests = read_json(folder / "summary.json"), read_json(folder / "test" / "sets.json")

    def source(name: str, about: dict[str, Any], within: Path) -> Source:
        return Source(name, about["source"], _stored_drafts(within / f"{name}.jsonl"))

    learnt_from = [[source(name, summary[name], folder)] for name in ("train", "valid")]
    return [*learnt_from, [source(name, tests[name], folder / "test") for name in tests]]
