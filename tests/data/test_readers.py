"""Reading cases. The records here are model-written, in each source's format."""

import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagtree.data.case import Case
from diagtree.data.readers import read_cases, read_drafts
from diagtree.data.recipes import fetch, read_recipe
from diagtree.utils.errors import InputError
from helpers import RECORD, ROOT, write_lines

MEDIQ = {
    "id": 7,
    "question": RECORD["question"],
    "context": [RECORD["opening"], "It comes on exertion"],
    "options": RECORD["options"],
    "answer": "Angina ",
    "answer_idx": "A",
    "facts": ["1. The pain comes on exertion.", "2. He denies having a fever."],
}
ATPO = {
    "prompt": [
        {"role": "system", "content": "You are a doctor."},
        {
            "role": "user",
            "content": f"{RECORD['opening']}\nProblem: {RECORD['question']}\n"
            "Options: {'A': ' Angina', 'B': 'Reflux'}",
        },
    ],
    "ground_truth": {"answer": "A"},
    "extra_info": {"atomic_facts": RECORD["facts"]},
}


def read(tmp_path, *records):
    return [case.record() for case in read_cases(write_lines(tmp_path / "set.jsonl", records))]


@pytest.mark.parametrize(
    ("record", "case_id"), [(RECORD, "c1"), (MEDIQ, "mediq-set-7"), (ATPO, "atpo-set-0")]
)
def test_each_format_gives_the_same_case(tmp_path, record, case_id):
    assert read(tmp_path, record) == [RECORD | {"id": case_id}]


def test_exams_rubrics_and_the_users_own_fields_are_kept(tmp_path):
    whole = RECORD | {
        "exams": [{"name": "ECG", "result": "ST depression.", "cost": 40}],
        "key_exams": ["ECG"],
        "rubrics": [{"criterion": "Orders an ECG first.", "points": 10}],
        "origin": {"ward": 4},
        "keys": ["own"],
    }
    least = {"id": "c2", "opening": "A cough.", "answer": "Asthma"}
    assert read(tmp_path, whole, least) == [whole, least]


def test_a_byte_order_mark_windows_line_ends_and_blank_lines_change_nothing(tmp_path):
    record = RECORD | {"opening": "Fièvre\u2028et toux."}
    path = tmp_path / "set.jsonl"
    path.write_bytes(f"\ufeff{json.dumps(record, ensure_ascii=False)}\r\n\r\n".encode())
    assert [case.record() for case in read_cases(path)] == [record]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("set.jsonl", json.dumps({f" {key.title()}": value for key, value in RECORD.items()})),
        ("set.jsonl", json.dumps([RECORD], indent=1)),
        ("set.jsonl", json.dumps(RECORD | {"options": ["Angina", "Reflux"], "budget": math.nan})),
        ("set.jsonl", json.dumps(RECORD | {"options": {"C": None, "B": "Reflux", "A": "Angina"}})),
        ("set.json", f"{json.dumps(RECORD)}\n" * 2),
        ("set.json", json.dumps({"title": "Mine", "Cases": [RECORD]})),
        ("set.json", json.dumps({key: {"0": value} for key, value in RECORD.items()})),
    ],
    ids=["keys", "a list", "pandas' gaps", "null options", "lines", "wrapped", "by column"],
)
def test_however_json_was_saved_it_gives_the_same_case(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert json.dumps(read_cases(tmp_path / name)[0].record()) == json.dumps(RECORD)


def test_accents_are_composed_and_a_whole_id_has_no_point(tmp_path):
    [case] = read(tmp_path, RECORD | {"id": 7.0, "_id": "x", "opening": "Fie\u0300vre.\u200b"})
    assert case == RECORD | {"id": "7", "_id": "x", "opening": "Fi\u00e8vre."}


def test_a_number_that_starts_a_fact_is_not_taken_for_a_bullet(tmp_path):
    facts = ["3.5 kg were lost.", "-2 is the Z score.", "- No rash.", "12. 5 days of fever."]
    [case] = read(tmp_path, MEDIQ | {"facts": facts})
    assert case["facts"] == [*facts[:2], "No rash.", "5 days of fever."]


def kept_and_set_aside(path):
    set_aside = []
    return [draft.id for draft in read_drafts(path, set_aside=set_aside)], set_aside


def test_flawed_public_records_are_set_aside_with_a_count_and_a_reason(tmp_path, capsys):
    records = [
        MEDIQ,
        MEDIQ | {"id": 8, "context": [], "facts": []},
        MEDIQ | {"id": 9, "answer": "Reflux"},
        MEDIQ | {"id": 10, "options": {"A": "Angina", "B": "angina."}},
    ]
    ids, set_aside = kept_and_set_aside(write_lines(tmp_path / "set.jsonl", records))
    assert ids == ["mediq-set-7"]
    assert [(item["id"], item["reason"]) for item in set_aside] == [
        ("mediq-set-8", "it has no opening"),
        ("mediq-set-9", "the answer's text and letter disagree"),
        ("mediq-set-10", "an option is repeated"),
    ]
    assert "set aside 1 because it has no opening: mediq-set-8" in capsys.readouterr().err


def line(record):
    return json.dumps(record).encode()


def atpo_with_options(options):
    return line(ATPO | {"prompt": [{"role": "user", "content": f"A.\nProblem: B?\n{options}"}]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"id": "c2",', "one whole object on each line"),
        (b'{"id": "c2", }', "a comma follows the last item"),
        (b"```", "it has a code fence"),
        (b"[1, 2]", "one whole object on each line"),
        (b"[" * 100_000, "one whole object on each line"),
        (b'{"id": "c2", "id": "c3"}', "'id' is given twice"),
        (line(RECORD | {"Answer": "B"}), "'answer' is given twice"),
        ('{"opening": "fièvre"}'.encode("latin-1"), "not UTF-8"),
        (line(RECORD | {"note": "\ud800"}), "surrogates not allowed"),
        (line(RECORD | {"options": {"A": "Flu", "A ": "Asthma"}}), "'A ' is given twice"),
        (line({"id": "c", "opening": "A cough.", "answer": "A"}), "options (there are none)"),
        (line(RECORD | {"answer": None}), "answer is missing"),
        (line(RECORD | {"answer": "E"}), "'E' is not one of the options A, B"),
        (line(RECORD | {"facts": {"fever": "no"}}), "facts"),
        (line(RECORD | {"version": 2}), "version"),
        (line({"id": "c", "opening": "A cough.", "answer": "Flu", "fact": []}), "is it 'facts'"),
        (line(MEDIQ | {"facts": None}), "facts"),
        (atpo_with_options("Choices: none"), "lacks 'Problem:' or 'Options:'"),
        (atpo_with_options("Options: {'A': print('run')}"), "not a dictionary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_file_the_line_and_the_cause(tmp_path, content, cause):
    path = tmp_path / "set.jsonl"
    path.write_bytes(line(RECORD) + b"\n" + content)
    with pytest.raises(InputError) as caught:
        read_cases(path)
    assert str(caught.value).startswith(f"{path}:2")
    assert cause in str(caught.value)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from([RECORD, MEDIQ, ATPO]), st.data(), values)
def test_a_damaged_record_is_refused_or_reads_back_as_written(
    tmp_path_factory, record, data, value
):
    folder = tmp_path_factory.mktemp("damaged")
    try:
        cases = read(folder, record | {data.draw(st.sampled_from(list(record))): value})
    except InputError:
        return
    assert read(folder, *cases) == cases


def test_a_fingerprint_ignores_the_id_the_options_and_the_order_of_facts():
    same = RECORD | {"id": "c9", "options": {"A": "Flu"}, "facts": RECORD["facts"][::-1]}
    assert Case(**same).fingerprint() == Case(**RECORD).fingerprint()
    assert Case(**RECORD | {"facts": []}).fingerprint() != Case(**RECORD).fingerprint()


@pytest.mark.parametrize(
    ("recipe", "counts"),
    [
        ("mediq", [(1269, 3), (138, 2)]),
        ("medicalexam", [(150, 0)]),
        ("atpo_tests", [(150, 0), (1268, 0), (535, 1)]),
    ],
)
def test_the_public_sets_match_their_checksums_and_are_read_whole(public_data, recipe, counts):
    files = [fetch(file) for file in read_recipe(ROOT / f"conf/sets/{recipe}.yaml").files]
    assert all(path.is_relative_to(Path(public_data)) for path in files)
    assert [(len(read_cases(path)), len(kept_and_set_aside(path)[1])) for path in files] == counts
