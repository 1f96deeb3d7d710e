"""The training, validation and test cases of a run: preparing, storing and loading them."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from diagtree.data.case import Case, Draft
from diagtree.data.config import DataConfig
from diagtree.data.groups import Member, units_of
from diagtree.data.part import with_answers
from diagtree.data.readers import read_drafts, set_name
from diagtree.data.recipes import CaseGenerator, Downloads, OnHub, fetch, is_recipe, read_recipe
from diagtree.data.spool import Spool
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_json, read_jsonl, write_json, write_jsonl
from diagtree.utils.seeds import derive_seed
from diagtree.utils.settings import Settings
from diagtree.utils.terminal import notify
from diagtree.utils.text import fold

Item = TypeVar("Item")
Split = Sequence[tuple[str, str, Iterable[Draft]]]
"""The name, source and cases of each of its sets. The cases are gone through once."""

FORMAT_VERSION = 1
MIN_CASES_TO_SPLIT = 5
PINNED = Path("conf/sets/splits.json")
"""Lists by fingerprint the cases that keep their side, whatever their lot."""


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
    set_aside: list[dict[str, str]] = field(default_factory=list)
    """The irregular records of a public set, which gave no case."""

    def chosen(self, limit: int | None) -> list[Draft]:
        return sample_of(sample_of(self.drafts, self.sample, self.name), limit, self.name)


class SetReader:
    """Turns sources into sets of cases. No case that it generates repeats another."""

    def __init__(self, config: DataConfig) -> None:
        self._config = config
        self._generated: set[str] = set()
        self._read: list[CaseSet] = []

    @property
    def set_aside(self) -> list[dict[str, str]]:
        return [record for one in self._read for record in one.set_aside]

    def sets(self, source: str, split: str = "test") -> list[CaseSet]:
        return [replace(one, drafts=list(drafts)) for one, drafts in self.stream(source, split)]

    def stream(self, source: str, split: str) -> Iterator[tuple[CaseSet, Iterator[Draft]]]:
        """Each set, still empty, and its cases one at a time."""
        for one, drafts in self._whole(source, split):
            if answers := self._config.answers:
                yield one, with_answers(drafts, answers, source, knows_all=split == "train")
            else:
                yield one, drafts

    def _whole(self, source: str, split: str) -> Iterator[tuple[CaseSet, Iterator[Draft]]]:
        path = Path(source)
        if not is_recipe(path):
            yield self._open(CaseSet(set_name(path), source, []), path)
        elif isinstance(recipe := read_recipe(path), Downloads):
            for f in recipe.files:
                yield self._open(
                    CaseSet(f.name, source, [], sample=f.sample), fetch(f), f.file_name
                )
        elif isinstance(recipe, OnHub):
            yield self._open(CaseSet(set_name(hub := Path(recipe.name)), source, []), hub)
        else:
            yield CaseSet(path.stem, source, [], recipe), self._generate(recipe, split)

    def _open(
        self, one: CaseSet, path: Path, shown_as: str | None = None
    ) -> tuple[CaseSet, Iterator[Draft]]:
        self._read.append(one)
        return one, read_drafts(path, shown_as, self._config, one.set_aside)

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


def held_out_splits(config: DataConfig) -> list[str]:
    """A generator makes its other splits: held-out cases would have partial records."""
    train = Path(config.train)
    if is_recipe(train) and isinstance(read_recipe(train), CaseGenerator):
        return []
    return [s for s in ("test", "valid") if Path(getattr(config, s)).resolve() == train.resolve()]


class _Entry(NamedTuple):
    """All that is kept in memory of a case that is being prepared."""

    offset: int
    id: str
    fingerprint: str
    truth: str
    patient: str | None
    split: str | None
    where: str
    """Only of a row that is pinned."""


def _entry(offset: int, draft: Draft) -> _Entry:
    placing = draft.kept_with, draft.kept_in, draft.read_from if draft.kept_in else ""
    return _Entry(offset, draft.id, draft.fingerprint(), fold(draft.truth), *placing)


def prepare(config: DataConfig, folder: Path) -> dict[str, Any]:
    """Writes the cases, each with its origin, and returns the summary written beside them.

    Nothing is written until every source has been read.
    """
    reader, held = SetReader(config), held_out_splits(config)
    with closing(Spool()) as spool:
        train, valid, tests = _read_splits(reader, spool, held, config)
        files = {"train": train, "valid": valid} | {f"test/{one.name}": e for one, e in tests}
        for name, entries in files.items():
            drafts = spool.read(entry.offset for entry in entries)
            records = ({**draft.record(), "read_from": draft.read_from} for draft in drafts)
            write_jsonl(folder / f"{name}.jsonl", records)
    seen = {(entry.fingerprint, entry.truth) for entry in train + valid}
    about, counts = {}, {}
    for test, entries in tests:
        repeats = [entry.id for entry in entries if (entry.fingerprint, entry.truth) in seen]
        counts[test.name] = {"cases": len(entries), "repeats": len(repeats)}
        about[test.name] = {
            "source": test.source,
            "clinic": test.generator and test.generator.model_dump(),
            "sample": test.sample,
            "repeats": repeats,
            **({"set_aside": test.set_aside} if test.set_aside else {}),
        }
    write_json(folder / "test/sets.json", about)
    write_jsonl(folder / "set_aside.jsonl", reader.set_aside)
    summary = {
        "version": FORMAT_VERSION,
        "train": {"source": config.train, "cases": len(train)},
        "valid": {"source": config.train if "valid" in held else config.valid, "cases": len(valid)},
        "test": counts,
        "set_aside": len(reader.set_aside),
    }
    write_json(folder / "summary.json", summary)
    return summary


def _read_splits(
    reader: SetReader, spool: Spool, held: list[str], config: DataConfig
) -> tuple[list[_Entry], list[_Entry], list[tuple[CaseSet, list[_Entry]]]]:
    def sets(split: str) -> Iterator[tuple[CaseSet, list[_Entry]]]:
        for one, drafts in reader.stream(getattr(config, split), split):
            yield one, [_entry(spool.add(draft), draft) for draft in drafts]

    def joined(split: str) -> list[_Entry]:
        return [e for one, entries in sets(split) for e in sample_of(entries, one.sample, one.name)]

    train = joined("train")
    valid = [] if "valid" in held else joined("valid")
    _check_placing(train, config)
    if held or config.fields.split:
        sides = _hold_out(train, valid, held, config)
    else:
        sides = defaultdict(list, train=train)
    name = "held_out" if "train" in (stem := Path(config.train).stem).lower() else stem
    tests = [(CaseSet(name, config.train, []), sides["test"])] if "test" in held else sets("test")
    tests, valid = list(tests), valid + sides["valid"]
    trained = {entry.patient for entry in sides["train"] if entry.patient}
    for source, entries in [(config.valid, valid), *((one.source, e) for one, e in tests)]:
        if shared := len(trained & {entry.patient for entry in entries}):
            notify(f"warning: {source}: {shared:,} of its patients are also in {config.train}")
    return sides["train"], valid, tests


def _check_placing(pool: list[_Entry], config: DataConfig) -> None:
    """A misspelt title would otherwise let a patient be both trained and tested on."""
    for key, cells in (("group", (e.patient for e in pool)), ("split", (e.split for e in pool))):
        if (title := getattr(config.fields, key)) and all(cell is None for cell in cells):
            raise InputError(
                f"{config.train}: it has no column {title!r}, which data.fields.{key} names"
            )


def _hold_out(
    pool: list[_Entry], valid: list[_Entry], held: list[str], config: DataConfig
) -> dict[str, list[_Entry]]:
    """Splits by unit, so that copies of a case, and a patient's rows, stay on one side."""
    # A case of the validation file is not tested on. Those that share an id stay together, or the
    # data suite would not see them.
    ids = Counter(entry.id for entry in pool)
    kept = {e.fingerprint for e in [*valid, *(e for e in pool if e.id and ids[e.id] > 1)]}
    units, by_column = units_of([Member(e.fingerprint, e.patient, e.split, e.where) for e in pool])
    unit_of = list(zip((entry.fingerprint for entry in pool), units, strict=True))
    stored, pinned = _read_pins() if held else {}, dict[str, str]()
    for side in ("test", "valid", "train"):
        pinned |= {unit: side for case, unit in unit_of if stored.get(case) == side}
    kept = {unit for case, unit in unit_of if case in kept and unit not in by_column}
    if "valid" in held and by_column.keys() == set(units) and "valid" not in by_column.values():
        notify(f"{config.train}: no row is pinned to valid, so some pinned to train are held out")
        by_column = {unit: side for unit, side in by_column.items() if side != "train"}
        drawn = ["valid"]
    else:
        drawn = held
    left_out = {unit for unit, side in by_column.items() if side not in ("train", *held)}
    used = [unit for unit in units if unit not in left_out]
    sides = _draw_sides(used, kept, pinned | by_column, held, drawn, config)
    splits = defaultdict(list)
    for entry, unit in zip(pool, units, strict=True):
        splits[sides.get(unit) or f"unused {by_column[unit]}"].append(entry)
    for split in sorted({by_column[unit] for unit in left_out}):
        notify(
            f"warning: {config.train}: {len(splits[f'unused {split}']):,} rows that are pinned to "
            f"{split} are not used, as data.{split} is another file"
        )
    for split in held:
        if unused := len(splits[f"unused {split}"]):
            notify(
                f"{config.train}: {unused:,} held-out cases are not used, being past "
                f"data.{split}_cases; to train on them, lower data.{split}_share"
            )
    return splits


def _draw_sides(
    units: list[str],
    kept: set[str],
    pins: dict[str, str],
    held: list[str],
    drawn: list[str],
    config: DataConfig,
) -> dict[str, str]:
    """Each case draws a lot in [0, 1) from its content or its patient, so no other can move it.
    Of the splits that are `held` out, those not `drawn` have only what is pinned to them.

    The test band starts at 0 and the validation band at 1. Each counts its lots from its own end,
    so a narrower band gives up the cases past its cap before any that are in use.
    """
    lots = {case: derive_seed(config.seed, "lot", case) / 2**63 for case in units}
    if "test" in held and len(lots) < MIN_CASES_TO_SPLIT and not config.fields.split:
        counted = "patients" if config.fields.group else "cases"
        raise InputError(
            f"{config.train}: holding out test cases takes at least {MIN_CASES_TO_SPLIT} different "
            f"{counted}, and it has {len(lots)}; add more, or name another file as data.test"
        )

    def depth(split: str, case: str) -> float:
        return abs(lots[case] - {"test": 0, "train": 0.5, "valid": 1}[split])

    pinned = {case: split for case, split in pins.items() if case in lots}
    free = [case for case in lots if case not in pinned and case not in kept]
    sides = dict.fromkeys(lots, "train")
    for split in held:
        share = getattr(config, f"{split}_share") if split in drawn else 0
        sides |= {case: split for case in free if depth(split, case) < share}
        sides |= {case: split for case in pinned.keys() - kept if pinned[case] == split}
    for split in [*held, "train"]:
        sizes = Counter(sides.values())
        if sizes[split]:
            continue
        if split in (*drawn, "train") and (spare := [c for c in free if sizes[sides[c]] > 1]):
            sides[min(spare, key=partial(depth, split))] = split
            notify(
                f"{config.train}: no case drew a lot for {split!r}, so one was moved there; it "
                "may move back as the file grows"
            )
        elif title := config.fields.split:
            raise InputError(
                f"{config.train}: the column {title!r} leaves no case for {split!r}; pin some rows "
                "to it, or leave some blank"
            )
        elif pinned:
            raise InputError(f"{PINNED} leaves no case for {split!r}; add cases, or delete it")
    for split in held:
        band = [case for case in sides if sides[case] == split]
        band.sort(key=lambda case: (case not in pinned, depth(split, case)))
        sides |= dict.fromkeys(band[getattr(config, f"{split}_cases") :], f"unused {split}")
    return sides


class _Pins(Settings):
    version: Literal[1]
    train: list[str]
    valid: list[str]
    test: list[str]


def _read_pins() -> dict[str, str]:
    if not PINNED.exists():
        return {}
    try:
        pins = _Pins.model_validate(read_json(PINNED))
    except ValueError as error:
        raise InputError(f"{PINNED}: {explain(error)}") from None
    return {case: split for split in ("train", "valid", "test") for case in getattr(pins, split)}


def pin_splits(config: DataConfig, prepared: Path) -> None:
    """Keeps the cases of a prepared folder on their sides, if any were held out. Pins stand."""
    if PINNED.exists() or not held_out_splits(config):
        return
    splits = dict(zip(("train", "valid", "test"), stored_splits(prepared), strict=True))
    [(_, pool, _)] = splits["train"]
    pins: dict[str, list[str]] = {split: [] for split in splits}
    for split in ["train", *held_out_splits(config)]:
        drafts = (one for _, source, stored in splits[split] if source == pool for one in stored)
        pins[split] = sorted({draft.fingerprint() for draft in drafts})
    if pins["valid"] or pins["test"]:
        write_json(PINNED, {"version": 1, **pins})


def load_cases(path: Path) -> list[Case]:
    """Stored cases that have passed validation."""
    return [Case.model_validate(record) for _, record in read_jsonl(path)]


def stored_drafts(path: Path) -> Iterator[Draft]:
    return (Draft.model_validate(record) for _, record in read_jsonl(path))


def stored_splits(folder: Path) -> list[Split]:
    summary, tests = read_json(folder / "summary.json"), read_json(folder / "test/sets.json")
    splits = [(folder, {name: summary[name]}) for name in ("train", "valid")]
    return [
        [(name, sets[name]["source"], stored_drafts(within / f"{name}.jsonl")) for name in sets]
        for within, sets in [*splits, (folder / "test", tests)]
    ]


def load_tests(folder: Path) -> list[CaseSet]:
    return [
        CaseSet(
            name,
            about["source"],
            list(stored_drafts(folder / f"test/{name}.jsonl")),
            about["clinic"] and CaseGenerator.named_by(about["clinic"]),
            about["sample"],
            about.get("repeats", []),
            about.get("set_aside", []),
        )
        for name, about in read_json(folder / "test/sets.json").items()
    ]
