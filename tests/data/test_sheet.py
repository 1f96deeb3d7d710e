"""A clinician's sheet, as it is. The patients are model-written."""

import json
import shlex
from collections import defaultdict
from datetime import date

import pytest
import yaml
from test_public_layouts import saved
from test_splits import settings
from test_tables import as_csv, workbook
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.data.config import FieldMap, Reading
from diagtree.data.readers import read_cases
from diagtree.data.splits import prepare, stored_splits
from diagtree.utils.errors import InputError
from helpers import RECORD, ROOT, make_config, write_lines

EXAMPLE = ROOT / "examples/clinic_sheet.csv"
ROW = {"MRN": 4711, "Name": "Ann Other", "Age (years)": 58, "Sex": None, "Complaint": "Cough"}
ROW |= {"History": "It is dry. She has no fever.", "Smoker": "No", "CRP (mg/L)": 12.5}
ROW |= {"Hb (g/L)": "-", "X-ray (chest)": "Lungs: clear", "Reference": "Dr Lee", "Dx": "Asthma"}
FIELDS = {
    "opening": ["Age (years)", "Sex", "Complaint"],
    "history": ["History"],
    "findings": ["Smoker"],
    "exams": ["CRP (mg/L)", "Hb (g/L)", "X-ray (chest)"],
    "answer": "Dx",
    "group": "MRN",
    "ignore": ["Name", "Reference"],
}
CASE = {
    "id": "set-1",
    "opening": "Age: 58 years\nComplaint: Cough",
    "answer": "Asthma",
    "facts": ["It is dry.", "She has no fever.", "Smoker: No"],
    "exams": [
        {"name": "CRP", "result": "12.5 mg/L"},
        {"name": "X-ray (chest)", "result": "Lungs: clear"},
    ],
}


def sheet(tmp_path, *rows, name="set.csv", above=(), **dialect):
    (path := tmp_path / name).write_text(
        as_csv(*above, rows[0], *(r.values() for r in rows), **dialect)
    )
    return path


def read(path, **fields):
    return [case.record() for case in read_cases(path, Reading(fields=FieldMap(**fields)))]


def proposed(path):
    """The overrides, as a shell would pass them, and the same settings from the YAML."""
    with pytest.raises(InputError) as caught:
        read(path)
    _, command, _, written = str(caught.value).split("\n\n")
    return shlex.split(command.replace("\\\n", ""))[2:], yaml.safe_load(written)["data"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_the_named_columns_make_the_case_and_no_other_is_in_it(tmp_path, capsys, suffix):
    if suffix == ".xlsx":
        path = workbook(tmp_path, list(ROW), list((ROW | {"Reference": date.today()}).values()))
    else:
        path = sheet(tmp_path, ROW) if suffix == ".csv" else saved(tmp_path / "set.jsonl", ROW)
    assert read(path, **FIELDS) == [CASE]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("columns", "exams"),
    [
        ({"CRP (mg/L)": "<5", "Sats [%]": "94"}, {"CRP": "<5 mg/L", "Sats": "94%"}),
        ({"K (mmol/L)": "6.1 (old)"}, {"K": "6.1 mmol/L (old)"}),
        ({"CRP (mg/L)": "2 mg/dL", "CT": "Not done", "Na": "0"}, {"CRP": "2 mg/dL", "Na": "0"}),
        ({"K \uff08mM/L\uff09": "about 4", "Na": "NaN"}, {"K": "about 4 mM/L"}),
        ({"CD4+": "-", "CD4-": "+"}, {"CD4+": "-", "CD4-": "+"}),
        ({"Eos (%)": "4", "Eos (/uL)": "300"}, {"Eos (%)": "4%", "Eos (/uL)": "300 /uL"}),
    ],
)
def test_a_unit_moves_from_the_title_to_a_number(tmp_path, columns, exams):
    path = sheet(tmp_path, {"opening": "Pain.", "answer": "Gout"} | columns)
    [case] = read(path, exams=list(columns))
    assert {exam["name"]: exam["result"] for exam in case["exams"]} == exams


def test_moving_the_columns_changes_no_case(tmp_path):
    assert read(sheet(tmp_path, dict(reversed(ROW.items()))), **FIELDS) == [CASE]


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_the_proposal_is_found_below_a_title_and_shows_no_patient(tmp_path, delimiter):
    path = sheet(tmp_path, ROW, above=[["Chest clinic, 2025"]], delimiter=delimiter)
    overrides, written = proposed(path)
    assert written == {"train": str(path), "fields": FIELDS}
    assert "Ann" not in "".join(overrides)


def test_the_proposal_for_the_example_can_be_pasted():
    overrides, written = proposed(EXAMPLE)
    assert make_config(*overrides).data.fields == FieldMap(**written["fields"])
    run = CliRunner().invoke(app, ["cases", str(EXAMPLE), *overrides])
    cases = list(map(json.loads, run.stdout.splitlines()))
    assert (len(cases), run.stderr) == (30, "")
    assert cases[0]["opening"] == "Age: 67\nSex: M\nPresenting complaint: Cough and fever"
    assert not any(text in run.stdout for text in ("P001", "Example patient", "2025"))


@pytest.mark.parametrize(
    ("titles", "fields"),
    [
        (
            ["Age", "Admission diagnosis", "Diagnosis", "Final diagnosis", "Stay (days)"],
            {
                "answer": "Final diagnosis",
                "ignore": ["Admission diagnosis", "Diagnosis", "Stay (days)"],
            },
        ),
        (["Age", "Sex", "HPI", "Diagnosis", "Dx"], {"answer": "COLUMN"}),
        (
            ["Patient name", "HPI", "Dx", "Set"],
            {"opening": "HPI", "group": "Patient name", "split": "Set"},
        ),
    ],
)
def test_the_proposal_keeps_back_what_it_is_not_sure_of(tmp_path, titles, fields):
    _, written = proposed(sheet(tmp_path, dict.fromkeys(titles, "x")))
    assert {key: written["fields"][key] for key in fields} == fields
    assert written.get("atomize", False) == ("Age" not in titles)


@pytest.mark.parametrize(
    ("change", "fields", "message"),
    [
        ({}, {"history": "Histroy"}, r"set\.csv: it has no column 'Histroy'"),
        ({"Dx": ""}, {}, r"set\.csv, row 2 .*answer is missing"),
        ({"CRP (mg/L)": "#REF!"}, {}, r"row 2: column 'CRP \(mg/L\)': it holds the error"),
        ({"Set": "later"}, {"split": "Set"}, "row 2: column 'Set': 'later' is not train, valid"),
        ({}, {"exams": "CRP (mg/L)"}, "row 2: column 'CRP.*goes in a list"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_cause(tmp_path, change, fields, message):
    with pytest.raises(InputError, match=message):
        read(sheet(tmp_path, ROW | change), **FIELDS | fields)


@pytest.mark.parametrize(
    ("change", "fields", "warning"),
    [
        ({"History": "Known asthma."}, {}, "a fact names the diagnosis in 1 cases: set-1"),
        ({}, {"findings": None, "facts": "Smoker"}, "to data.fields.findings"),
        ({"opening": "Pain.", "answer": "Gout"}, {"history": "Histroy"}, "no column 'Histroy'"),
    ],
)
def test_a_doubtful_sheet_gets_a_warning(tmp_path, capsys, change, fields, warning):
    read(sheet(tmp_path, ROW | change), **FIELDS | fields | {"ignore": "Reference"})
    lines = capsys.readouterr().err.splitlines()
    assert any(line.startswith("warning: ") and warning in line for line in lines)


def test_a_vignette_beside_an_opening_is_made_into_facts_or_warned_of(tmp_path):
    path = sheet(
        tmp_path, {"opening": "Pain.", "vignette": "It is red. It is hot.", "answer": "Gout"}
    )
    assert "warning: " in CliRunner().invoke(app, ["cases", str(path)]).stderr
    for reading in (Reading(atomize=True), Reading(fields=FieldMap(history="vignette"))):
        [case] = read_cases(path, reading)
        assert (case.facts, case.vignette) == (("It is red.", "It is hot."), "")


def visits(count, pins=None):
    """Three to a patient. `pins` gives some rows' splits."""
    return [
        ROW | {"MRN": n // 3, "Age (years)": n, "Set": (pins or {}).get(n, "")}
        for n in range(count)
    ]


def sides(tmp_path, rows, fields=(), **changes):
    """Each row's split, by its age."""
    train, mapping = str(sheet(tmp_path, *rows)), FieldMap(**FIELDS | dict(fields))
    files = {"train": train, "valid": train, "test": train} | changes
    prepare(settings(fields=mapping, **{"valid_cases": 100} | files), tmp_path / "cases")
    splits = zip(("train", "valid", "test"), stored_splits(tmp_path / "cases"), strict=True)
    return {
        int(draft.opening.split()[1]): name for name, [(*_, drafts)] in splits for draft in drafts
    }


def test_a_patients_rows_stay_together_as_the_sheet_grows(tmp_path):
    def are_together(found):
        return all(found[n] == found[n - n % 3] for n in found)

    before = sides(tmp_path, visits(61))
    assert are_together(before)
    assert set(before.values()) == {"train", "valid", "test"}
    edited = [row | {"History": "It is wet.", "MRN": f"00{row['MRN']}"} for row in visits(90)]
    assert before.items() <= sides(tmp_path, edited[::-1]).items()
    assert not are_together(sides(tmp_path, visits(61), {"group": None}))


def test_patients_who_share_a_case_stay_together(tmp_path):
    rows = visits(90)
    sides(tmp_path, rows + [row | {"MRN": f"x{n}"} for n, row in enumerate(rows)])
    found = defaultdict(set)
    for [(name, _, drafts)] in stored_splits(tmp_path / "cases"):
        for draft in drafts:
            found[draft.fingerprint()].add(name)
    assert set(map(len, found.values())) == {1}


def test_a_pin_moves_its_patient_and_nobody_else(tmp_path):
    drawn = sides(tmp_path, visits(60))
    first = next(n for n in range(60) if drawn[n] == "train")
    pinned = sides(tmp_path, visits(60, {first: "Test"}), {"split": "Set"})
    assert pinned == drawn | dict.fromkeys(range(first, first + 3), "test")


def test_a_sheet_of_train_and_test_gives_validation_cases_from_train(tmp_path):
    pins = {n: "test" if n < 6 else "train" for n in range(60)}
    found = sides(tmp_path, visits(60, pins), {"split": "Set"})
    assert {n for n in found if found[n] == "test"} == set(range(6))
    assert "valid" in found.values()


def test_with_a_test_file_pinned_rows_are_left_out_and_shared_patients_reported(tmp_path, capsys):
    test = str(sheet(tmp_path, ROW | {"MRN": 1, "Age (years)": 99}, name="later.csv"))
    found = sides(tmp_path, visits(30, {0: "test", 3: "train"}), {"split": "Set"}, test=test)
    assert found.keys() == {*range(3, 30), 99}
    notices = capsys.readouterr().err
    assert "3 rows that are pinned to test are not used" in notices
    assert f"warning: {test}: 1 of its patients are also in" in notices


@pytest.mark.parametrize(
    ("rows", "fields", "message"),
    [
        (visits(30, {0: "test", 1: "dev"}), {"split": "Set"}, "row 3: .*pinned to test in .*row 2"),
        (visits(30, dict.fromkeys(range(30), "train")), {"split": "Set"}, "no case for 'test'"),
        (visits(30), {"group": "MNR"}, "no column 'MNR', which data.fields.group names"),
        (visits(9), {}, "at least 5 different patients, and it has 3"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(tmp_path, rows, fields, message):
    with pytest.raises(InputError, match=message):
        sides(tmp_path, rows, fields)


def test_our_own_format_takes_a_patient_and_a_split_and_stores_neither(tmp_path):
    path = write_lines(tmp_path / "set.jsonl", [RECORD | {"mrn": 7.0, "fold": "dev"}])
    [case] = read_cases(path, Reading(fields=FieldMap(group="MRN", split="fold")))
    assert (case.kept_with, case.kept_in, case.record()) == ("7", "valid", RECORD)
