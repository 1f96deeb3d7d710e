"""The data suite, and the commands that read cases."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from test_splits import settings

from diagtree.data.lineage import note_training
from diagtree.data.readers import read_drafts
from diagtree.data.splits import prepare
from diagtree.data.validation import validate, validate_prepared
from helpers import RECORD, read_lines, write_lines

OTHER = RECORD | {"id": "c2", "opening": "A 20-year-old woman has a cough."}


def case_set(tmp_path, name, records):
    path = write_lines(tmp_path / f"{name}.jsonl", records)
    return name, path.name, list(read_drafts(path, path.name))


def without(name):
    return {key: value for key, value in OTHER.items() if key != name}


def diagtree(*arguments):
    command = [Path(sys.executable).with_name("diagtree"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("records", "problems"),
    [
        ([RECORD, OTHER], []),
        ([], ["a.jsonl: the set 'a' has no cases"]),
        ([RECORD, OTHER | {"answer": None}], ["a.jsonl:2 (case c2): answer is missing"]),
        ([without("answer")], ["a.jsonl:1 (case c2): answer is missing"]),
        ([OTHER | {"opening": "  "}], ["a.jsonl:1 (case c2): opening is missing"]),
        ([without("id")], ["a.jsonl:1: id is missing"]),
        (
            [OTHER | {"answer": "C"}],
            ["a.jsonl:1 (case c2): the answer 'C' is not one of the options A, B"],
        ),
        (
            [OTHER | {"options": {"A": "Angina", "B": " angina"}}],
            ["a.jsonl:1 (case c2): an option is repeated"],
        ),
        (
            [RECORD, OTHER | {"id": "c1"}],
            [f"a.jsonl:{line} (case c1): its id is used more than once" for line in (1, 2)],
        ),
    ],
)
def test_each_problem_names_the_file_the_record_and_the_cause(tmp_path, records, problems):
    findings = validate([[case_set(tmp_path, "a", records)]], allow_overlap=True)
    assert list(map(str, findings.problems)) == problems


def test_a_case_in_two_splits_stops_the_run_unless_that_is_allowed(tmp_path):
    train = case_set(tmp_path, "train", [OTHER, RECORD])
    copy = RECORD | {"id": "t1", "opening": RECORD["opening"].upper()}
    test = case_set(tmp_path, "test", [copy])
    overlap = ["test.jsonl:1 (case t1): the same case is in train.jsonl:2 (case c1)"]

    strict, lenient = (validate([[train], [test]], allow_overlap=allow) for allow in (False, True))
    assert (list(map(str, strict.problems)), strict.tolerated) == (overlap, [])
    assert (list(map(str, lenient.tolerated)), lenient.problems) == (overlap, [])
    assert not validate([[train, test]], allow_overlap=False).problems


def test_a_file_that_hides_nothing_and_an_untold_vignette_get_warnings(tmp_path, capsys):
    bare = case_set(tmp_path, "bare", [without("facts") | {"vignette": "It is dry."}])
    mixed = case_set(tmp_path, "mixed", [RECORD, without("facts")])
    (findings := validate([[bare, mixed]], allow_overlap=False)).report()
    assert findings.counts()["nothing_to_learn"] == 2
    nothing, untold = capsys.readouterr().err.splitlines()
    assert nothing.startswith("warning: bare.jsonl: no case has a fact or an exam")
    assert "data.atomize=true" in nothing
    assert untold.startswith("warning: bare.jsonl: 1 cases have a vignette")


def test_data_docs_show_a_users_text_as_text(tmp_path):
    marked = RECORD | {"id": "<img src=x onerror=alert(1)>"}
    validate(
        [[case_set(tmp_path, "a", [marked, marked])]], allow_overlap=False, docs=tmp_path / "d"
    )
    assert (tmp_path / "d/index.html").is_file()
    pages = "".join(page.read_text() for page in (tmp_path / "d").rglob("*.html"))
    assert "onerror=alert(1)" in pages
    assert "<img src=x" not in pages


@pytest.mark.parametrize("allowed", [False, True])
def test_the_stage_writes_what_it_found_and_passes_only_without_a_problem(tmp_path, allowed):
    leaking = OTHER | {"exams": [{"name": "Q&A <b>", "result": "Angina."}]}
    records = {"train": [RECORD], "valid": [leaking], "test": [RECORD]}
    files = {name: str(write_lines(tmp_path / f"{name}.jsonl", r)) for name, r in records.items()}
    prepare(settings(**files), tmp_path / "cases")
    validate_prepared(tmp_path / "cases", out := tmp_path / "out", allow_overlap=allowed)
    counts = {"problems": 1 - allowed, "overlap_allowed": allowed, "give_diagnosis_away": 1}
    counts["nothing_to_learn"] = 0
    assert json.loads((out / "metrics.json").read_text()) == counts
    where, cause = f"{files['valid']}:1 (case c2)", "it is named in the result of Q&A <b>"
    assert read_lines(out / "leaks.jsonl") == [{"check": "leak", "where": where, "cause": cause}]
    assert (out / "data_docs/index.html").is_file()
    assert (out / "passed.json").exists() == allowed


@pytest.mark.slow
def test_the_cases_command_prints_canonical_cases_or_one_line_of_error(tmp_path):
    good = write_lines(tmp_path / "good.jsonl", [RECORD, OTHER])
    assert list(map(json.loads, diagtree("cases", good).stdout.splitlines())) == [RECORD, OTHER]
    failed = diagtree("cases", good, tmp_path / "absent.jsonl")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr == f"error: {tmp_path}/absent.jsonl: No such file or directory\n"


@pytest.mark.slow
def test_the_validate_command_exits_1_on_overlap_unless_that_is_allowed(tmp_path):
    files = [write_lines(tmp_path / name, [RECORD]) for name in ("a.jsonl", "b.jsonl")]
    failed, allowed = diagtree("validate", *files), diagtree("validate", "--allow-overlap", *files)
    assert (failed.returncode, allowed.returncode) == (1, 0)
    for result in (failed, allowed):
        assert "b.jsonl:1 (case c1): the same case is in" in result.stderr
        assert "Traceback" not in result.stderr


@pytest.mark.slow
def test_a_case_that_gives_its_diagnosis_away_is_reported_and_passes(tmp_path):
    exams = [{"name": "ECG", "result": "Fits a heart attack."}, {"name": "CT", "result": "Clear."}]
    records = [
        RECORD,
        OTHER | {"opening": "She has known ANGINA."},
        {"id": "c3", "opening": "Pain.", "answer": "Myocardial infarction", "exams": exams},
    ]
    done = diagtree("validate", write_lines(tmp_path / "mine.jsonl", records))
    assert (done.returncode, "2 cases give their diagnosis away" in done.stderr) == (0, True)
    assert "mine.jsonl:2 (case c2): it is named in the opening\n" in done.stderr
    assert "mine.jsonl:3 (case c3): it is named in the result of ECG\n" in done.stderr


def test_no_case_is_held_out_that_the_starting_model_or_its_ancestors_were_trained_on(tmp_path):
    train, test = case_set(tmp_path, "train", [OTHER]), case_set(tmp_path, "test", [RECORD])
    note_training(tmp_path / "first", None, test[2])
    note_training(parent := tmp_path / "second", tmp_path / "first", train[2])
    [problem] = validate([[train], [test]], allow_overlap=False, parent=parent).problems
    cause = f"the same case is in what the model in {parent} was trained on"
    assert str(problem) == f"test.jsonl:1 (case c1): {cause}"
