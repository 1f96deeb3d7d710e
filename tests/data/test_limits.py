"""Past a limit, a file is refused at once."""

import json
import zipfile

import pytest

from diagtree.data.case import MAX_ITEMS, MAX_NESTING, MAX_RECORD_CHARACTERS
from diagtree.data.readers import read_cases
from diagtree.sft.dialogues import read_dialogues
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_jsonl
from helpers import RECORD, write_lines

HUGE = "x" * (MAX_RECORD_CHARACTERS + 1)
TOO_MANY = MAX_ITEMS + 1


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize("name", ["set.jsonl", "set.json"])
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"opening": HUGE}, "limit of 1,000,000 characters"),
        ({"own": nested(MAX_NESTING)}, "limit of 32 levels"),
        ({"facts": ["x"] * TOO_MANY}, "facts has more than the limit of 1,000"),
        ({"exams": [{"name": "x", "result": "y"}] * TOO_MANY}, "exams has more"),
        ({"reference": [{"exam": "x", "result": "y"}] * TOO_MANY}, "reference has more"),
        ({"opening": "a" + "\u0301\u0316" * 50_000}, "limit of 1,000 accents"),
        ({"id": "x" * 5001}, "limit of 5,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_record_past_a_limit_is_named(tmp_path, name, fields, cause):
    records = [RECORD, RECORD | fields]
    write_lines(tmp_path / name, records if name.endswith("l") else [records])
    with pytest.raises(InputError, match=f"{name}(:|, record )2: .*{cause}"):
        read_cases(tmp_path / name)


def test_a_record_at_the_limits_is_read_and_our_own_outputs_have_none(tmp_path):
    record = RECORD | {"facts": ["x" * 900] * MAX_ITEMS, "own": nested(MAX_NESTING - 1)}
    assert read_cases(write_lines(tmp_path / "set.jsonl", [record]))[0].record() == record
    trees = write_lines(tmp_path / "trees.jsonl", [{"nodes": HUGE}])
    assert list(read_jsonl(trees)) == [(1, {"nodes": HUGE})]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (HUGE, ":2: the line is longer than the limit"),
        ('"' + f"{HUGE[:999]}\n" * 1001, "row 2: .* a cell is past the limit"),
        (",".join([f'"{HUGE[:400_000]}\n"'] * 3), "row 2: it is longer than the limit"),
        ('a,b,"' + '{""a"":' * 50_000 + '"', "row 2: column 'facts': it is nested too deeply"),
    ],
    ids=["line", "cell", "row", "nesting"],
)
def test_a_row_past_a_limit_is_named(tmp_path, row, cause):
    (tmp_path / "set.csv").write_text(f"opening,answer,facts\n{row}\n")
    with pytest.raises(InputError, match=cause):
        read_cases(tmp_path / "set.csv")


def test_a_workbook_that_inflates_hugely_is_not_opened(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", HUGE * 11)
    with pytest.raises(InputError, match="unpacks to 11,000,011 bytes, past the limit"):
        read_cases(tmp_path / "set.xlsx")


@pytest.mark.parametrize(
    ("content", "count", "cause"),
    [("x", TOO_MANY, "messages has more than the limit"), (HUGE, 1, "the line is longer")],
    ids=["messages", "characters"],
)
def test_a_dialogue_past_a_limit_is_named(tmp_path, content, count, cause):
    dialogue = {"messages": [{"role": "user", "content": content}] * count}
    with pytest.raises(InputError, match=f"sft.jsonl:1: {cause}"):
        read_dialogues(write_lines(tmp_path / "sft.jsonl", [dialogue]), "")
