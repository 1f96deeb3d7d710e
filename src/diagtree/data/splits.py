"""The training, validation and test cases of a run: preparing, storing and loading them."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from diagtree.data.case import Case, Draft
from diagtree.data.config import DataConfig
from diagtree.data.formats.questions import offer_every_diagnosis
from diagtree.data.readers import read_drafts
from diagtree.data.recipes import CaseGenerator, Downloads, fetch, is_recipe, read_recipe
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_json, read_jsonl, write_json, write_jsonl
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import fold

Item = TypeVar("Item")

FORMAT_VERSION = 1
MAX_HELD_OUT_SHARE = 0.2
MIN_CASES_TO_SPLIT = 5


def sample_of(cases: Sequence[Item], limit: int | None, name: str) -> list[Item]:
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


class SetReader:
    """Turns sources into sets of cases. No case that it generates repeats another."""

    def __init__(self, config: DataConfig) -> None:
        self.set_aside: list[dict[str, str]] = []
        self._config = config
        self._generated: set[str] = set()

    def sets(self, source: str, split: str = "test") -> list[CaseSet]:
        path = Path(source)
        if not is_recipe(path):
            return [CaseSet(path.stem, source, self._read(path))]
        if isinstance(recipe := read_recipe(path), Downloads):
            return [
                CaseSet(f.name, source, self._read(fetch(f), f.file_name), sample=f.sample)
                for f in recipe.files
            ]
        return [CaseSet(path.stem, source, list(self._generate(recipe, split)), recipe)]

    def _read(self, path: Path, shown_as: str | None = None) -> list[Draft]:
        return list(read_drafts(path, shown_as, self._config.rubric_field, self.set_aside))

    def _generate(self, generator: CaseGenerator, split: str) -> Iterator[Draft]:
        """The first cases that repeat no earlier one, which a generator does by chance."""
        config, before = self._config, len(self._generated)
        counts = {"train": config.clinic_train_cases, "valid": config.valid_cases}
        wanted = counts.get(split, config.clinic_test_cases)
        for case in islice(generator.generate(split, config.seed), 10 * wanted + 100):
            if (fingerprint := case.fingerprint()) not in self._generated:
                self._generated.add(fingerprint)
                yield case
                if len(self._generated) == before + wanted:
                    return
        raise InputError(f"the knowledge base is too small to give {wanted} different cases")


def _held_out_splits(config: DataConfig) -> list[str]:
    """A generator makes its other splits: held-out cases would have partial records."""
    train = Path(config.train)
    if is_recipe(train) and isinstance(read_recipe(train), CaseGenerator):
        return []
    return [s for s in ("test", "valid") if Path(getattr(config, s)).resolve() == train.resolve()]


def prepare(config: DataConfig, folder: Path) -> dict[str, Any]:
    """Writes the cases, each with its origin, and returns the summary written beside them."""
    reader, held = SetReader(config), _held_out_splits(config)

    def joined(split: str) -> CaseSet:
        source = getattr(config, split)
        drafts = [draft for one in reader.sets(source, split) for draft in one.chosen(None)]
        return CaseSet(split, source, drafts)

    train = joined("train")
    valid = CaseSet("valid", train.source, []) if "valid" in held else joined("valid")
    if "test" in held:
        train, valid, test = _split_lone_file(train, valid, config, valid_is_held="valid" in held)
        tests = [test]
    else:
        if held:
            train, valid = _hold_out(train, config.valid_cases, config.seed)
        tests = reader.sets(config.test)
    offer_every_diagnosis([one.drafts for one in (train, valid, *tests)])
    seen = {(draft.fingerprint(), fold(draft.truth)) for draft in train.drafts + valid.drafts}
    for test in tests:
        test.repeats = [d.id for d in test.drafts if (d.fingerprint(), fold(d.truth)) in seen]

    files = {"train": train, "valid": valid} | {f"test/{test.name}": test for test in tests}
    for name, one in files.items():
        records = ({**draft.record(), "read_from": draft.read_from} for draft in one.drafts)
        write_jsonl(folder / f"{name}.jsonl", records)
    about = {
        test.name: {
            "source": test.source,
            "clinic": test.generator and test.generator.model_dump(),
            "sample": test.sample,
            "repeats": test.repeats,
        }
        for test in tests
    }
    write_json(folder / "test/sets.json", about)
    write_jsonl(folder / "set_aside.jsonl", reader.set_aside)
    summary = {
        "version": FORMAT_VERSION,
        "train": {"source": train.source, "cases": len(train.drafts)},
        "valid": {"source": valid.source, "cases": len(valid.drafts)},
        "test": {
            one.name: {"cases": len(one.drafts), "repeats": len(one.repeats)} for one in tests
        },
        "set_aside": len(reader.set_aside),
    }
    write_json(folder / "summary.json", summary)
    return summary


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


def load_cases(path: Path) -> list[Case]:
    """Stored cases that have passed validation."""
    return [Case.model_validate(record) for _, record in read_jsonl(path)]


def stored_drafts(path: Path) -> Iterator[Draft]:
    return (Draft.model_validate(record) for _, record in read_jsonl(path))


def load_tests(folder: Path) -> list[CaseSet]:
    return [
        CaseSet(
            name,
            about["source"],
            list(stored_drafts(folder / f"test/{name}.jsonl")),
            about["clinic"] and CaseGenerator.named_by(about["clinic"]),
            about["sample"],
            about.get("repeats", []),
        )
        for name, about in read_json(folder / "test/sets.json").items()
    ]
