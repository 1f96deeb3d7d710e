"""Preparing cases: downloads, the held-out split, and the stored files."""

import hashlib
import threading
from functools import cache, partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from diagtree.data import recipes as downloads
from diagtree.data.recipes import Download, fetch
from diagtree.data.splits import CaseSet, SetReader, load_tests, prepare, stored_drafts
from diagtree.data.validation import stored_splits
from diagtree.utils.errors import InputError, OutageError
from helpers import RECORD, ROOT, make_config, write_lines

CLINIC = str(ROOT / "conf/sets/clinic.yaml")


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
    assert sizes(held_out) == [24, 6, 1]
    assert not fingerprints(held_out.train) & fingerprints(held_out.valid)
    assert sizes(gather(train=train, valid=other)) == [30, 1, 30]


def test_cases_that_share_an_id_are_not_parted_by_the_hold_out(tmp_path):
    records = [RECORD | {"id": f"c{max(n, 9)}", "opening": f"Patient {n}."} for n in range(20)]
    train = str(write_lines(tmp_path / "train.jsonl", records))
    for seed in range(5):
        splits = gather(train=train, valid=train, seed=seed)
        assert [draft.id for draft in splits.train.drafts].count("c9") == 10


def patients(path, numbers, copies=1):
    records = [
        RECORD | {"id": f"c{n}-{copy}", "opening": f"Patient {n}."}
        for copy in range(copies)
        for n in numbers
    ]
    return str(write_lines(path, records))


def ids(case_set):
    return sorted(draft.id for draft in case_set.drafts)


def test_with_a_test_file_the_validation_cases_are_those_of_the_published_runs(tmp_path):
    train = patients(tmp_path / "train.jsonl", range(20))
    assert ids(gather(train=train, valid=train).valid) == ["c14-0", "c15-0", "c4-0", "c7-0"]


def test_a_lone_file_is_split_by_case_whatever_its_order(tmp_path):
    def split(numbers, **changes):
        file = patients(tmp_path / "mine.jsonl", numbers, copies=2)
        return gather(train=file, valid=file, test=file, **changes)

    splits = split(range(30))
    [test] = splits.tests
    assert (sizes(splits), test.name, test.repeats) == ([36, 12, 12], "mine", [])
    assert sum(len(fingerprints(one)) for one in (splits.train, splits.valid, test)) == 30
    backwards = split(range(29, -1, -1))
    assert (ids(backwards.valid), ids(backwards.tests[0])) == (ids(splits.valid), ids(test))
    assert ids(split(range(30), valid_cases=1).tests[0]) == ids(test)
    assert ids(split(range(30), seed=1).tests[0]) != ids(test)
    assert sizes(split(range(30), test_cases=2)) == [44, 12, 4]
    assert sizes(split(range(5))) == [6, 2, 2]
    with pytest.raises(
        InputError, match=r"mine\.jsonl: .* at least 5 different cases, and it has 4"
    ):
        split(range(4))


def test_no_case_of_a_validation_file_is_held_out_for_testing(tmp_path):
    file, valid = (
        patients(tmp_path / "a.jsonl", range(10)),
        patients(tmp_path / "b.jsonl", range(8)),
    )
    splits = gather(train=file, valid=valid, test=file)
    assert (sizes(splits), ids(splits.tests[0])) == ([8, 8, 2], ["c8-0", "c9-0"])


def test_stored_splits_read_back_whole(tmp_path):
    assert prepare(settings(), tmp_path)["version"] == 1
    [test], reader = load_tests(tmp_path), SetReader(settings())
    made = [one for split in ("train", "valid", "test") for one in reader.sets(CLINIC, split)]
    assert test.generator == made[-1].generator
    stored = [drafts for split in stored_splits(tmp_path) for *_, drafts in split]
    for drafts, whole in zip([*stored, test.drafts], [*made, made[-1]], strict=True):
        assert [draft.record() for draft in drafts] == [draft.record() for draft in whole.drafts]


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
