"""Preparing cases: downloads, the held-out split, and the stored files."""

import hashlib
import json
import threading
import tracemalloc
from functools import cache, partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from weakref import WeakValueDictionary

import pytest

from diagtree.data import recipes as downloads
from diagtree.data.case import Draft
from diagtree.data.config import DataConfig
from diagtree.data.recipes import Download, fetch
from diagtree.data.splits import (
    PINNED,
    CaseSet,
    SetReader,
    load_tests,
    pin_splits,
    prepare,
    stored_drafts,
    stored_splits,
)
from diagtree.data.validation import validate
from diagtree.utils.errors import InputError, OutageError
from helpers import RECORD, ROOT, make_config, symptom_records, write_lines

CLINIC = str(ROOT / "conf/sets/clinic.yaml")
SIDES = {"train", "valid", "test"}
UNCAPPED = {"valid_cases": 1000, "test_cases": 1000}


@cache
def defaults():
    return make_config().data


def settings(**changes):
    sizes = {"clinic_train_cases": 100, "valid_cases": 10, "clinic_test_cases": 30}
    sources = dict.fromkeys(["train", "valid", "test"], CLINIC)
    return defaults().model_copy(update=sizes | sources | changes)


def gather(**changes):
    """What `prepare` writes, read back."""
    with TemporaryDirectory() as name:
        summary = prepare(settings(**changes), folder := Path(name))
        train, valid = (
            CaseSet(one, summary[one]["source"], list(stored_drafts(folder / f"{one}.jsonl")))
            for one in ("train", "valid")
        )
        return SimpleNamespace(train=train, valid=valid, tests=load_tests(folder))


def sizes(splits):
    return [len(case_set.drafts) for case_set in (splits.train, splits.valid, *splits.tests)]


def fingerprints(case_set):
    return {draft.fingerprint() for draft in case_set.drafts}


def test_the_clinics_splits_have_the_sizes_asked_for_and_share_no_case():
    splits = gather()
    assert sizes(splits) == [100, 10, 30]
    assert len(set().union(*map(fingerprints, [splits.train, splits.valid, *splits.tests]))) == 140
    assert sizes(gather(clinic_train_cases=50, valid_cases=99, clinic_test_cases=7)) == [50, 99, 7]
    assert gather() == splits
    assert not fingerprints(gather(seed=1).tests[0]) & fingerprints(splits.tests[0])


def test_copies_of_a_case_are_held_out_together_unless_a_validation_file_is_given(tmp_path):
    records = [RECORD | {"id": f"c{n}", "opening": f"Patient {n % 10}."} for n in range(30)]
    train = str(write_lines(tmp_path / "train.jsonl", records))
    other = str(write_lines(tmp_path / "other.jsonl", [RECORD]))
    held_out = gather(train=train, valid=train, test=other)
    held = len(fingerprints(held_out.valid))
    assert (0 < held < 10, sizes(held_out)) == (True, [30 - 3 * held, 3 * held, 1])
    assert not fingerprints(held_out.train) & fingerprints(held_out.valid)
    assert sizes(gather(train=train, valid=other)) == [30, 1, 30]


@pytest.mark.parametrize("seed", range(3))
def test_the_suite_finds_every_repeated_id_whatever_the_copies_lots(tmp_path, seed):
    records = [RECORD | {"id": f"c{min(n, n ^ 1)}", "opening": f"Patient {n}."} for n in range(20)]
    records += [RECORD | {"id": f"c{n}", "opening": f"Patient {n}."} for n in range(20, 40)]
    file = str(write_lines(tmp_path / "mine.jsonl", records))
    prepare(settings(**lone(file), seed=seed, valid_cases=1, test_cases=1), tmp_path)
    problems = validate(stored_splits(tmp_path), allow_overlap=False).problems
    assert [problem.check for problem in problems] == ["duplicate_id"] * 20


def lone(file):
    return dict.fromkeys(["train", "valid", "test"], file)


def patients(path, numbers, copies=1):
    records = [
        RECORD | {"id": f"c{n}-{copy}", "opening": f"Patient {n}."}
        for copy in range(copies)
        for n in numbers
    ]
    return str(write_lines(path, records))


@pytest.fixture
def split(tmp_path, monkeypatch):
    """The side of each case of one file, in a project's folder. The caps are out of reach."""
    monkeypatch.chdir(tmp_path)

    def sides(numbers, **changes):
        splits = gather(**lone(patients(Path("mine.jsonl"), numbers)) | UNCAPPED | changes)
        sets = {"train": splits.train, "valid": splits.valid, "test": splits.tests[0]}
        return {
            int(draft.id[1:-2]): side
            for side, one in sets.items()
            for draft in one.drafts
            if one.source == "mine.jsonl"
        }

    return sides


def on(side, sides):
    return {number for number in sides if sides[number] == side}


@pytest.mark.parametrize("test", ["mine.jsonl", "other.jsonl"])
def test_growing_shrinking_or_reordering_a_file_moves_no_case(split, test):
    patients(Path("other.jsonl"), [999])
    whole = split(range(300), test=test)
    assert len(whole) == 300
    for part in (range(100), range(299, 0, -3), range(150, 200)):
        assert split(part, test=test) == {number: whole[number] for number in part}


def test_each_band_follows_its_own_share_and_the_seed_alone(split):
    other, usual = patients(Path("other.jsonl"), [999]), split(range(500))
    wider = split(range(500), valid_share=0.5)
    for sides, side, share in [(usual, "valid", 0.2), (usual, "test", 0.2), (wider, "valid", 0.5)]:
        assert len(on(side, sides)) / 500 == pytest.approx(share, abs=0.05)
    assert on("valid", wider) > on("valid", usual)
    for sides in (wider, split(range(500), valid=other)):
        assert on("test", sides) == on("test", usual)
    for sides in (split(range(500), test_share=0.5), split(range(500), test=other)):
        assert (on("valid", sides), len(sides)) == (on("valid", usual), 500)
    assert on("test", split(range(500), seed=1)) != on("test", usual)


@pytest.mark.parametrize("side", ["valid", "test"])
def test_a_cap_leaves_the_rest_of_its_band_unused_and_says_so(split, capsys, side):
    whole = split(range(200))
    assert not capsys.readouterr().err
    capped = split(range(200), **{f"{side}_cases": 5})
    assert capped.items() < whole.items()
    assert (len(on(side, capped)), {whole[n] for n in whole.keys() - capped}) == (5, {side})
    notice = capsys.readouterr().err
    assert f"{len(whole) - len(capped)} held-out cases are not used" in notice
    assert f"lower data.{side}_share" in notice
    narrower = split(range(200), **{f"{side}_cases": 5, f"{side}_share": 0.1})
    assert on(side, narrower) == on(side, capped)
    assert on("train", narrower) > on("train", capped)


def test_the_shares_have_defaults_and_leave_room_for_training():
    released = defaults().model_dump(exclude={"valid_share", "test_share"})
    assert DataConfig(**released) == defaults()
    with pytest.raises(ValueError, match="leave nothing to train on"):
        DataConfig(**released, valid_share=0.8)


def test_a_lone_files_copies_stay_together_in_a_set_of_its_name(tmp_path):
    splits = gather(**lone(patients(tmp_path / "mine.jsonl", range(30), copies=2)))
    [test] = splits.tests
    assert (sum(sizes(splits)), test.name, test.repeats) == (60, "mine", [])
    assert sum(len(fingerprints(one)) for one in (splits.train, splits.valid, test)) == 30


@pytest.mark.parametrize("share", [0.2, 0.49])
def test_in_a_small_file_one_case_moves_to_each_side_that_would_be_empty(split, capsys, share):
    shares = {"valid_share": share, "test_share": share}
    whole, moves = split(range(200), **shares), 0
    for numbers in (range(first, first + 5) for first in range(0, 100, 5)):
        sides, empty = split(numbers, **shares), SIDES - {whole[n] for n in numbers}
        assert (len(sides), set(sides.values())) == (5, SIDES)
        assert sorted(sides[n] for n in numbers if sides[n] != whole[n]) == sorted(empty)
        assert capsys.readouterr().err.count("one was moved there") == len(empty)
        moves += len(empty)
    assert moves
    with pytest.raises(InputError, match=r"mine\.jsonl: .* at least 5 different .* it has 4"):
        split(range(4))
    other = patients(Path("other.jsonl"), [999])
    assert sorted(split(range(2), test=other).values()) == ["train", "valid"]


def test_no_case_of_a_validation_file_is_held_out_for_testing(split):
    tested = on("test", split(range(60)))
    valid = patients(Path("other.jsonl"), range(30))
    assert on("test", split(range(60), valid=valid)) == tested - set(range(30)) != tested


def prepared_earlier(test="mine.jsonl"):
    """A folder whose sides owe nothing to the lots."""
    sides = {number: ["train", "valid", "train", "test"][number % 4] for number in range(40)}
    if test != "mine.jsonl":
        sides |= dict.fromkeys(on("test", sides), "train")
    files = {side: patients(Path(f"{side}.jsonl"), sorted(on(side, sides))) for side in SIDES}
    summary = prepare(
        settings(**files | ({} if on("test", sides) else {"test": test})), Path("old")
    )
    summary["train"]["source"] = summary["valid"]["source"] = "mine.jsonl"
    Path("old/summary.json").write_text(json.dumps(summary))
    [name] = summary["test"]
    Path("old/test/sets.json").write_text(json.dumps({name: {"source": test}}))
    pin_splits(settings(**lone("mine.jsonl") | {"test": test}), Path("old"))
    return sides


@pytest.mark.parametrize("test", ["mine.jsonl", "other.jsonl"])
def test_pinned_cases_keep_their_side_and_come_first_and_new_ones_draw_lots(split, test):
    patients(Path("other.jsonl"), [999])
    by_lot = split(range(200), test=test)
    pinned = prepared_earlier(test)
    listed = json.loads(PINNED.read_text())
    assert listed.pop("version") == 1
    assert {side: len(listed[side]) for side in listed} == {s: len(on(s, pinned)) for s in SIDES}
    assert split(range(40), test=test) == pinned
    assert split(range(200), test=test) == by_lot | pinned != by_lot
    capped = split(range(200), test=test, valid_cases=10, test_cases=10)
    assert all(on(side, capped) == on(side, pinned) for side in ("valid", "test"))


def test_pins_that_are_damaged_or_leave_a_side_empty_are_refused(split):
    prepared_earlier(patients(Path("other.jsonl"), [999]))
    with pytest.raises(InputError, match=r"splits\.json leaves no case for 'test'"):
        split(range(40))
    PINNED.write_text('{"version": 2}')
    with pytest.raises(InputError, match=r"splits\.json: version"):
        split(range(40))


def test_only_cases_that_were_held_out_are_pinned_and_only_once(split):
    separate = {side: patients(Path(f"{side}.jsonl"), [n]) for n, side in enumerate(SIDES)}
    mine = settings(**lone(patients(Path("mine.jsonl"), range(20))))
    for config in (settings(clinic_train_cases=1, clinic_test_cases=1), settings(**separate)):
        prepare(config, Path("old"))
        pin_splits(config, Path("old"))
    pin_splits(mine, Path("old"))
    assert not PINNED.exists()
    prepared_earlier()
    pinned = PINNED.read_text()
    prepare(mine, Path("new"))
    pin_splits(mine, Path("new"))
    assert PINNED.read_text() == pinned


def test_stored_splits_read_back_whole(tmp_path):
    assert prepare(settings(), tmp_path)["version"] == 1
    [test], reader = load_tests(tmp_path), SetReader(settings())
    made = [one for split in ("train", "valid", "test") for one in reader.sets(CLINIC, split)]
    assert test.generator == made[-1].generator
    stored = [drafts for split in stored_splits(tmp_path) for *_, drafts in split]
    for drafts, whole in zip([*stored, test.drafts], [*made, made[-1]], strict=True):
        assert [draft.record() for draft in drafts] == [draft.record() for draft in whole.drafts]


@pytest.mark.parametrize("kind", ["lines", "document", "symptoms", "generated"])
def test_preparing_holds_only_a_few_cases_at_a_time(tmp_path, monkeypatch, kind):
    alive, counts = WeakValueDictionary(), []

    def counting(method):
        def counted(draft):
            alive[id(draft)] = draft
            counts.append(len(alive))
            return method(draft)

        return counted

    for name in ("check_limits", "fingerprint", "record"):
        monkeypatch.setattr(Draft, name, counting(getattr(Draft, name)))
    ours = [RECORD | {"id": f"c{n}", "opening": f"Patient {n}."} for n in range(100)]
    files = {"lines": ours, "document": [ours], "symptoms": symptom_records(100)}
    source = str(write_lines(tmp_path / "set.json", files[kind])) if kind in files else CLINIC
    assert prepare(settings(**lone(source)), tmp_path)["train"]["cases"] > 30
    assert max(counts) < 8


def test_the_memory_that_preparing_takes_does_not_grow_with_the_cases_text(tmp_path):
    def peak(count):
        records = (RECORD | {"id": f"c{n}", "opening": f"{n} " * 4000} for n in range(count))
        config = settings(**lone(str(write_lines(tmp_path / "set.jsonl", records))))
        tracemalloc.start()
        try:
            prepare(config, tmp_path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many = peak(50), peak(250)
    assert many - few < (tmp_path / "set.jsonl").stat().st_size / 10


def test_a_bad_record_in_the_last_source_leaves_no_output(tmp_path):
    train = patients(tmp_path / "mine.jsonl", range(20))
    test = str(write_lines(tmp_path / "bad.jsonl", [RECORD, RECORD | {"exams": [3]}]))
    with pytest.raises(InputError, match=r"bad\.jsonl:2"):
        prepare(settings(train=train, valid=train, test=test), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A file on a local web server, and an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("DIAGTREE_DATA_MIRROR", raising=False)
    path = write_lines(tmp_path / "set.jsonl", [RECORD])
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/set.jsonl"
        yield (
            path,
            Download(name="s", url=url, sha256=hashlib.sha256(path.read_bytes()).hexdigest()),
        )
        web.shutdown()


def test_a_download_is_cached(published):
    path, download = published
    content = path.read_bytes()
    assert fetch(download).read_bytes() == content
    path.unlink()
    assert fetch(download).read_bytes() == content


def test_a_file_that_is_fetched_again_is_hashed_once(published, tmp_path, monkeypatch):
    path, download = published
    hashed = []
    monkeypatch.setenv("DIAGTREE_DATA_MIRROR", str(tmp_path))
    monkeypatch.setattr(downloads, "sha256", lambda file: hashed.append(file) or download.sha256)
    assert (fetch(download), fetch(download), hashed) == (path, path, [path])


def test_a_changed_or_missing_download_is_refused(published):
    path, download = published
    path.write_text("changed")
    with pytest.raises(InputError, match="does not match"):
        fetch(download)
    path.unlink()
    with pytest.raises(OutageError, match="set DIAGTREE_DATA_MIRROR"):
        fetch(download)


def test_the_mirror_is_searched_first_by_checksum_not_by_name(published, tmp_path, monkeypatch):
    path, download = published
    (tmp_path / "mirror/deep").mkdir(parents=True)
    (tmp_path / "mirror/set.jsonl").write_text("another file of that name")
    copy = path.rename(tmp_path / "mirror/deep/renamed.txt")
    monkeypatch.setenv("DIAGTREE_DATA_MIRROR", str(tmp_path / "mirror"))
    assert fetch(download) == copy


def test_a_part_of_a_set_has_only_the_cases_and_the_options_with_those_answers(tmp_path):
    options = {"A": "Flu", "B": "Gout", "C": "Measles"}
    records = [
        {"id": n, "opening": f"Day {n}.", "options": options, "answer": "ABC"[n % 3]}
        for n in range(9)
    ]
    path = str(write_lines(tmp_path / "set.jsonl", records))

    def part(*answers, split="train"):
        [one] = SetReader(settings(answers=[*answers])).sets(path, split)
        return one.drafts

    kept = part("measles", "Gout")
    assert [(one.id, one.answer) for one in kept] == [*zip("124578", "ABABAB", strict=True)]
    assert all(one.options == {"A": "Gout", "B": "Measles"} for one in kept)
    with pytest.raises(InputError, match=r"set\.jsonl: no case has .* 'Measels' of data\.answers"):
        part("Measels", "Gout")
    assert part("measles", "Gout", "Mumps", split="test") == kept
    with pytest.raises(InputError, match="leaves no case with a choice"):
        part("Gout")
