"""Treatments, a true differential and severities, in each kind of file."""

import json

import pytest
from openpyxl import Workbook
from test_ddxplus import patients, release
from test_tables import as_csv
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.data.part import with_answers
from diagtree.data.readers import read_cases
from diagtree.data.recipes import read_recipe
from diagtree.ops.inputs import check_inputs
from diagtree.utils.errors import InputError
from helpers import RECORD, ROOT, TREATED_CASE, TREATED_RECORD, make_config, write_lines

HEADER = ["Opening", "Answer", "Treatment effects", "True differential", "Severe conditions"]
LINES = """- Rest | No effect
- Aspirin | harms | He bleeds. | 2,5 | an ulcer
- Ice | Helps | - | 1 | None"""
ROW = ["A hot toe, and an ulcer.", "Gout", LINES, "Gout; Arthritis, septic", "Arthritis, septic"]


def as_file(path, *rows):
    if path.suffix == ".csv":
        path.write_text(as_csv(*rows), encoding="utf-8")
    elif path.suffix == ".jsonl":
        write_lines(path, [dict(zip(rows[0], row, strict=True)) for row in rows[1:]])
    else:
        book = Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    return path


def validate(path):
    result = CliRunner().invoke(app, ["validate", str(path)])
    return result.exit_code, result.output + str(result.exception or "")


@pytest.mark.parametrize("name", ["own.csv", "own.xlsx", "own.jsonl"])
def test_they_are_read_as_typed_into_a_cell_or_as_json_in_one(tmp_path, name):
    whole = [*ROW[:2], json.dumps(TREATED_RECORD["treatment_effects"]), "", ""]
    rows = [
        [case_id, *row] for case_id, row in zip(["id", "1", "2"], [HEADER, ROW, whole], strict=True)
    ]
    typed, pasted = read_cases(as_file(tmp_path / name, *rows))
    assert [
        (t.name, t.effect, t.told, t.cost, t.contraindication) for t in typed.treatment_effects
    ] == [
        ("Rest", "none", "The patient is no better.", None, ""),
        ("Aspirin", "harms", "He bleeds.", 2.5, "an ulcer"),
        ("Ice", "helps", "The patient recovers.", 1, ""),
    ]
    assert typed.true_differential == ("Gout", "Arthritis, septic")
    assert typed.severe_conditions == ("Arthritis, septic",)
    assert pasted.treatment_effects == TREATED_CASE.treatment_effects


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("Rest and ice", "expected 'name | effect"),
        ("Rest | sometimes", "'helps', 'none' or 'harms'"),
        ("Rest | none | | -3", "not a number of 0 or more"),
        ("Rest | none\nrest | helps", "'rest' is listed twice"),
        ('[{"name": "Rest", "effect": "none", "unsafe": "ulcer"}]', "unknown field 'unsafe'"),
    ],
)
def test_a_bad_treatment_is_refused_by_its_file_and_row(tmp_path, cell, cause):
    with pytest.raises(InputError) as refused:
        read_cases(as_file(tmp_path / "own.csv", HEADER, [*ROW[:2], cell, "", ""]))
    assert "own.csv, row 2" in str(refused.value)
    assert cause in str(refused.value)


def test_validate_lists_contradictions_and_warns_of_what_is_seldom_meant(tmp_path):
    changes = [
        {"true_differential": ["Gout"]},
        {"severe_conditions": ["A"]},
        {"asks_for": "Plan"},
        {"treatment_effects": TREATED_RECORD["treatment_effects"] * 2},
        {"facts": ["I have a fever."]},
    ]
    records = [TREATED_RECORD | one | {"id": f"n{at}"} for at, one in enumerate(changes)]
    code, output = validate(write_lines(tmp_path / "own.jsonl", records))
    assert code
    for at, cause in enumerate(
        ["true_differential names 'Gout'", "severe_conditions names 'A'", "it asks for a plan"]
    ):
        assert f"(case n{at}): {cause}" in output
    assert "(case n3): the treatment 'amoxicillin' is listed twice" in output
    assert "(case n4): the contraindication of 'Amoxicillin' is not in" in output


def test_a_users_own_fields_of_like_names_are_kept_as_they_were(tmp_path):
    own = {"treatments": "rest", "treatment_effect": "good", "severe_condition": True}
    [case] = read_cases(path := write_lines(tmp_path / "own.jsonl", [RECORD | own]))
    assert (case.model_extra, case.treatment_effects) == (own, ())
    code, output = validate(path)
    assert (code, "diagtree's is 'treatment_effects'" in output) == (0, True)
    titles = ["opening", "answer", "Treatment effect", "Differential"]
    [case] = read_cases(as_file(tmp_path / "own.csv", titles, ["Ill.", "Gout", "good", "many"]))
    assert case.truth == "Gout"


def test_ddxplus_gives_its_differential_and_its_two_worst_severities(tmp_path):
    row, table = release(tmp_path), tmp_path / "release_conditions.json"
    conditions = json.loads(table.read_text())
    conditions["Gout"]["severity"], conditions["Sprain"]["severity"] = 2, 3
    table.write_text(json.dumps(conditions))
    listed, blank = read_cases(patients(tmp_path, row, [row[0], "", *row[2:]]))
    assert (listed.true_differential, listed.severe_conditions) == (("Sprain",), ("Gout",))
    assert blank.true_differential == ()


def test_a_part_of_a_set_keeps_only_its_own_conditions():
    [part] = with_answers([TREATED_CASE], ["Pneumonia", "Asthma"], "set", knows_all=True)
    assert (part.true_differential, part.contradiction()) == (("Pneumonia",), "")


def test_the_example_passes_without_a_warning():
    code, output = validate(ROOT / "examples/treatments.csv")
    assert (code, "warning" in output) == (0, False)


def test_medrbenchs_treatment_cases_ask_for_a_plan(public_data):
    cases = read_cases(ROOT / public_data / "medrbench/treatment_30.json")
    assert [case.asks_for for case in cases] == ["plan"] * 30
    assert not any(case.answer in case.opening for case in cases)


def test_a_project_of_an_earlier_release_is_given_the_clinics_treatments(conf, monkeypatch):
    monkeypatch.chdir(conf.parent)
    (recipe := conf / "sets/treating_clinic.yaml").unlink()
    check_inputs(make_config("actions=all"))
    assert len(read_recipe(recipe).conditions) == 16
