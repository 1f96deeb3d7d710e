"""A layout of the user's own, mapped in the settings."""

import json

import pytest
from test_public_layouts import MEDQA, saved
from test_tables import workbook
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.data.config import DataConfig, FieldMap, Reading
from diagtree.data.readers import read_cases
from diagtree.data.splits import SetReader
from diagtree.utils.errors import InputError
from helpers import make_config

ROW = {"Ward note": "A sore toe.", "x": "Corn", "y": "Gout", "Key": "Gout", "h1": "It is red."}
ROW |= {"h2": "He drinks.", "Labs": "Urate: high", "question": "Why?", "answer": "See the book."}
FIELDS = {"opening": "ward_note", "options": ["x", "y"], "answer": "key", "facts": ["h1", "h2"]}
FIELDS |= {"exams": "labs"}
CASE = {
    "id": "set-1",
    "opening": "A sore toe.",
    "question": "Why?",
    "options": {"A": "Corn", "B": "Gout"},
    "answer": "B",
    "facts": ["It is red.", "He drinks."],
    "exams": [{"name": "Urate", "result": "high"}],
}


def read(path, **fields):
    return [case.record() for case in read_cases(path, Reading(fields=FieldMap(**fields)))]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".json", ".parquet", ".xlsx"])
def test_one_mapping_serves_every_kind_of_file(tmp_path, capsys, suffix):
    path = tmp_path / f"set{suffix}"
    if suffix == ".xlsx":
        workbook(tmp_path, list(ROW), list(ROW.values())).rename(path)
    else:
        saved(path, ROW)
    assert read(path, **FIELDS) == [CASE]
    assert "are not read: 'answer'" in capsys.readouterr().err


def test_a_name_may_lead_into_an_object_or_a_list(tmp_path):
    record = {"n": 7, "case": {"lines": ["A sore toe.", "x"], "ask": "Why?"}, "dx": "Gout"}
    fields = {"id": "n", "opening": "case.lines.0", "question": "case.ask", "answer": "dx"}
    assert read(saved(tmp_path / "set.jsonl", record), **fields) == [
        {"id": "7", "opening": "A sore toe.", "question": "Why?", "answer": "Gout"}
    ]


def test_the_command_and_the_settings_give_the_same_mapping(tmp_path):
    path = saved(tmp_path / "set.csv", ROW | {"Key": 1})
    pairs = [(ours, name) for ours, names in FieldMap(**FIELDS).named().items() for name in names]
    options = [f"--field={ours}={name}" for ours, name in pairs]
    run = CliRunner().invoke(app, ["cases", str(path), *options, "--index-from", "0"])
    assert json.loads(run.stdout) == CASE
    overrides = [f"data.fields.{ours}={names}" for ours, names in FIELDS.items()]
    [one] = SetReader(make_config(*overrides, "data.index_from=0").data).sets(str(path))
    assert one.drafts[0].record() == CASE


@pytest.mark.parametrize("option", ["--field=opening", "--field=story=x", "--index-from=2"])
def test_a_wrong_option_is_a_usage_error(option):
    assert CliRunner().invoke(app, ["cases", "set.csv", option]).exit_code == 2


def test_a_file_without_the_mapped_names_is_read_as_it_is_or_refused(tmp_path, capsys):
    [case] = read(saved(tmp_path / "public.jsonl", MEDQA), **FIELDS)
    assert case["answer"] == "C"
    assert "read without that mapping" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"set\.jsonl:1: it has no field 'note'.*'Ward note'"):
        read(saved(tmp_path / "set.jsonl", ROW), **FIELDS | {"opening": "note"})


@pytest.mark.parametrize("name", ["set.csv", "set.jsonl"])
def test_an_unknown_layout_is_refused_with_its_fields_and_the_setting(tmp_path, name):
    with pytest.raises(InputError, match=r"data\.fields") as caught:
        read(saved(tmp_path / name, ROW))
    assert "'Ward note'" in str(caught.value)


def test_settings_without_the_keys_for_reading_still_open():
    data = make_config().data
    assert DataConfig(**data.model_dump(exclude={"fields", "index_from", "language"})) == data
