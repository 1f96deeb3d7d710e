"""Public sets as their authors ship them. The records are model-written, in each set's layout."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_exam_readers import OSCE, SUMMARY
from test_readers import ATPO, MEDIQ, kept_and_set_aside
from test_tables import as_csv

from diagtree.data.config import Reading
from diagtree.data.readers import read_cases
from diagtree.utils.errors import InputError
from helpers import DIAGBENCH, RECORD, symptom_records, write_lines

STORY = "A welder's eyes burn at night. What is it?"
TEXTS = ["Stye", "Glaucoma", "Arc eye", "Uveitis"]
OPTIONS = dict(zip("ABCD", TEXTS, strict=True))
MEDQA = {"question": STORY, "options": OPTIONS, "answer": "Arc eye", "answer_idx": "C"}
MMLU = {"question": STORY, "subject": "eyes", "choices": TEXTS, "answer": 2}
MEDMCQA = {"question": STORY, **{f"op{k.lower()}": v for k, v in OPTIONS.items()}, "exp": "UV."}
MEDXPERT = {
    "question": f"{STORY}\nAnswer Choices: (A) Stye (B) Glaucoma (C) Arc eye (D) Uveitis",
    "options": OPTIONS,
    "label": "C",
    "medical_task": "Diagnosis",
}
CRAFT = {"case_vignette": STORY, **{f"choice_{n}": text for n, text in enumerate(TEXTS, 1)}}
CRAFT["answer"] = "Arc eye"
DXBENCH = {
    "explicit_symptoms": [["sore eyes", "True"]],
    "implicit_symptoms": [["discharge", "False"]],
    "candidate_diseases": [*TEXTS, "Stye"],
    "disease": "Arc eye",
}
QUESTIONS = {
    "medqa": MEDQA,
    "medqa, with listed options": MEDQA
    | {"options": [{"key": key, "value": text} for key, text in OPTIONS.items()]},
    "mmlu": MMLU,
    "medmcqa": MEDMCQA | {"cop": "c"},
    "medxpertqa": MEDXPERT,
    "medxpertqa, with lists": MEDXPERT
    | {"label": ["C"], "options": [{"content": v, "letter": k} for k, v in OPTIONS.items()]},
    "craft-md": CRAFT,
}


def saved(path, *records):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(list(records)), path)
    elif path.suffix == ".csv":
        path.write_text(as_csv(records[0], *(one.values() for one in records)), encoding="utf-8")
    else:
        write_lines(path, records)
    return path


def truths(path, **settings):
    return [case.truth for case in read_cases(path, Reading(**settings))]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize("name", QUESTIONS)
def test_each_layout_in_each_kind_of_file_gives_the_same_case(tmp_path, capsys, name, suffix):
    [case] = read_cases(saved(tmp_path / f"set{suffix}", QUESTIONS[name]))
    assert case.record() == {"id": case.id, "opening": STORY, "options": OPTIONS, "answer": "C"}
    assert not capsys.readouterr().err


def test_mmlus_own_files_have_no_header(tmp_path):
    (tmp_path / "eyes_test.csv").write_text(as_csv([STORY, *TEXTS, "C"], ["Why?", *TEXTS, "A"]))
    assert truths(tmp_path / "eyes_test.csv") == ["Arc eye", "Stye"]


def test_dxbench_hides_the_implicit_symptoms_and_offers_each_candidate_once(tmp_path):
    [case] = read_cases(saved(tmp_path / "set.json", DXBENCH))
    assert (case.opening, case.facts) == ("I have sore eyes.", ("I do not have discharge.",))
    assert (case.options, case.answer) == (OPTIONS, "C")


def test_a_part_of_the_case_under_an_unknown_key_is_not_dropped_in_silence(tmp_path, capsys):
    read_cases(saved(tmp_path / "set.jsonl", MEDQA | {"history": "He wore no mask."}))
    assert "these fields are not read: 'history'" in capsys.readouterr().err
    row = {"history": "No mask.", "question": "Why?", **OPTIONS, "answer": "C"}
    with pytest.raises(InputError, match="found no header"):
        read_cases(saved(tmp_path / "set.csv", row))


def shouted(record, depth):
    if isinstance(record, list):
        return [shouted(item, depth) for item in record]
    if not (depth and isinstance(record, dict)):
        return record
    return {key.upper(): shouted(value, depth - 1) for key, value in record.items()}


REPORT = {"case_summary": SUMMARY.format(bullet="Ancillary Tests:"), "diagnosis_results": "Stone"}
WITH_DEPTH_OF_KEYS = [
    *((record, 2) for record in [MEDQA, MMLU, MEDXPERT, CRAFT, DXBENCH, MEDIQ, ATPO]),
    ({"generate_case": REPORT}, 2),
    ({"OSCE_Examination": OSCE}, 2),
    (DIAGBENCH, 1),
    (symptom_records(1)[0], 1),
]


@pytest.mark.parametrize(("record", "depth"), WITH_DEPTH_OF_KEYS)
def test_keys_may_be_in_any_letter_case(tmp_path, record, depth):
    path = tmp_path / "set.jsonl"
    assert read_cases(saved(path, shouted(record, depth))) == read_cases(saved(path, record))


@pytest.mark.parametrize("record", [record for record, _ in WITH_DEPTH_OF_KEYS])
def test_an_irregular_record_is_set_aside_wherever_it_stands(tmp_path, capsys, record):
    path = write_lines(tmp_path / "set.json", [[{"id": "odd"}, record, None]])
    ids, set_aside = kept_and_set_aside(path)
    assert (len(ids), [one["id"] for one in set_aside]) == (1, ["odd", f"{path}, record 3"])
    assert ": odd\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("good", "change", "reason"),
    [
        (CRAFT, {"answer": "Cataract"}, "its answer is not one of its options"),
        (MMLU, {"answer": 9}, "its answer is not one of its options"),
        (MEDQA, {"answer": "Stye"}, "text and letter disagree"),
        (MEDXPERT, {"images": ["eye.jpg"]}, "without its images"),
        (DXBENCH, {"implicit_symptoms": [["pus", "Maybe"]]}, "'pus' is 'Maybe'"),
        (MEDMCQA | {"cop": 0}, {"cop": -1}, "gives no answer"),
        ({"generate_case": REPORT}, {"generate_case": REPORT | {"case_summary": "- Ill"}}, "Anci"),
    ],
)
def test_a_flaw_is_given_and_refuses_only_a_set_with_nothing_else(tmp_path, good, change, reason):
    ids, [flawed] = kept_and_set_aside(saved(tmp_path / "set.jsonl", good, good | change))
    assert (len(ids), flawed["origin"]) == (1, f"{tmp_path}/set.jsonl:2")
    assert reason in flawed["reason"]
    with pytest.raises(InputError, match=f"set.jsonl:1: .*{reason}.*No record can be read"):
        read_cases(saved(tmp_path / "set.jsonl", good | change))


def test_a_public_row_with_a_stray_separator_is_set_aside(tmp_path):
    rows = as_csv(CRAFT, ["Sore", "red eyes.", *TEXTS, "Stye"], CRAFT.values())
    (tmp_path / "set.csv").write_text(rows)
    ids, [flawed] = kept_and_set_aside(tmp_path / "set.csv")
    assert (len(ids), flawed["origin"]) == (1, f"{tmp_path}/set.csv, row 2")


def test_an_index_column_with_no_title_may_stand_anywhere(tmp_path):
    assert truths(saved(tmp_path / "set.csv", CRAFT | {"": 0})) == ["Arc eye"]


def with_indexes(path, record, field, *indexes):
    return saved(path, *(record | {"id": str(n), field: i} for n, i in enumerate(indexes)))


OURS = {"opening": STORY, "options": TEXTS}
NO_SUBJECT = {"question": STORY, "choices": TEXTS}


@pytest.mark.parametrize("name", ["set.jsonl", "set.csv"])
@pytest.mark.parametrize(
    ("record", "field"), [(MEDMCQA, "cop"), (OURS, "answer"), (NO_SUBJECT, "answer")]
)
def test_the_whole_file_shows_what_an_index_counts_from(tmp_path, name, record, field):
    path = tmp_path / name
    assert truths(with_indexes(path, record, field, 2, 0)) == ["Arc eye", "Stye"]
    assert truths(with_indexes(path, record, field, 2, 4)) == ["Glaucoma", "Uveitis"]
    for indexes in [(0, 4), (2, 3)]:
        with pytest.raises(InputError, match=f"{name}: {field} is ambiguous.*data.index_from"):
            truths(with_indexes(path, record, field, *indexes))
    assert truths(path, index_from=0) == ["Arc eye", "Uveitis"]
    assert truths(path, index_from=1) == ["Glaucoma", "Arc eye"]


def test_one_stray_index_does_not_outvote_the_rest(tmp_path):
    path = with_indexes(tmp_path / "set.jsonl", MEDMCQA, "cop", 0, *[4] * 11)
    assert truths(path) == ["Uveitis"] * 11


def test_a_blank_option_keeps_its_place_in_the_count(tmp_path):
    path = saved(tmp_path / "set.jsonl", MMLU | {"choices": ["Stye", "", "Arc eye", "Uveitis"]})
    assert truths(path) == ["Arc eye"]


def test_a_number_among_numeric_options(tmp_path):
    path, scores = tmp_path / "set.jsonl", ["3", "2", "1", "0"]
    ours = OURS | {"id": "n", "options": scores}
    assert truths(saved(path, MMLU | {"choices": scores})) == ["1"]
    assert truths(saved(path, ours | {"answer": "2"})) == ["2"]
    assert truths(saved(path, ours | {"options": [3, 2, 1], "answer": 2})) == ["2"]
    with pytest.raises(InputError, match=r"set.jsonl:1 \(case n\): the answer 2 is ambiguous"):
        truths(saved(path, ours | {"answer": 2}))
    assert truths(path, index_from=0) == ["1"]
    indexed = [OURS | {"id": "w", "answer": index} for index in (0, 3)]
    assert truths(saved(path, ours | {"answer": 2}, *indexed)) == ["1", "Stye", "Uveitis"]


def test_a_number_among_letters_is_no_index(tmp_path):
    with pytest.raises(InputError, match="the answer '0' is not one of the options"):
        truths(with_indexes(tmp_path / "set.jsonl", OURS, "answer", "B", 0), index_from=0)


def test_parquet_names_its_class_labels(tmp_path):
    features = {"cop": {"_type": "ClassLabel", "names": list("abcd")}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.Table.from_pylist([MEDMCQA | {"cop": 2}], metadata=metadata)
    pq.write_table(table, tmp_path / "set.parquet")
    assert truths(tmp_path / "set.parquet") == ["Arc eye"]


def test_our_own_cases_in_parquet_whose_columns_are_shared_by_all_rows(tmp_path):
    wider = RECORD | {"id": "c2", "options": RECORD["options"] | {"C": "Gout"}}
    cases = read_cases(saved(tmp_path / "set.parquet", RECORD, wider))
    assert [case.record() for case in cases] == [RECORD, wider]
    [case] = read_cases(saved(tmp_path / "ward.parquet", {"opening": "Pain.", "answer": "Gout"}))
    assert case.id == "ward-1"


@pytest.mark.parametrize("name", ["set.parquet", "set.zip"])
def test_a_damaged_or_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: No such file"):
        read_cases(tmp_path / name)
    (tmp_path / name).write_text("version https://git-lfs")
    with pytest.raises(InputError, match=f"{name}: .*(not readable as Parquet|cannot be read)"):
        read_cases(tmp_path / name)


def test_a_record_that_repeats_an_id_is_set_aside(tmp_path):
    record = {"question": STORY, "choices": TEXTS, "answer": 0, "subject": "eyes"}
    path = saved(tmp_path / "set.jsonl", *(record | {"id": name} for name in "xyx"))
    ids, [flawed] = kept_and_set_aside(path)
    assert (ids, flawed["origin"]) == (["mmlu-set-x", "mmlu-set-y"], f"{path}:3")


def test_a_gap_in_the_first_row_of_a_table_without_a_header_costs_only_that_row(tmp_path):
    (path := tmp_path / "set.csv").write_text("Why?,Stye,,Gout,Flu,A\nHow?,Stye,Acne,Gout,Flu,B\n")
    ids, [flawed] = kept_and_set_aside(path)
    assert (ids, flawed["origin"]) == (["mmlu-set-1"], f"{path}, row 1")
