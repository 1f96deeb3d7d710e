"""Any input gives cases or an InputError, and what is written is read back."""

import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_exam_readers import OSCE, SUMMARY
from test_readers import ATPO, MEDIQ, values
from test_tables import HEADER, ROW, as_csv, workbook

from diagtree.data.case import Case
from diagtree.data.readers import read_cases
from diagtree.data.vignettes import by_sentence, split_sentences
from diagtree.utils.errors import InputError
from helpers import DIAGBENCH, EXAM_RECORD, RECORD, symptom_records, write_lines

REPORT = {"case_summary": SUMMARY.format(bullet="Ancillary Tests:"), "diagnosis_results": "Stone"}
FORMATS = {
    "ours": RECORD | {"exams": EXAM_RECORD["exams"], "vignette": "Pain."},
    "mediq": MEDIQ,
    "atpo": ATPO,
    "agentclinic": {"OSCE_Examination": OSCE},
    "medrbench": {"generate_case": REPORT},
    "symptoms": symptom_records(1)[0],
    "diagbench": DIAGBENCH,
}
TITLES = ["A", "B", "option 1", "options", "facts", "fact 1", "exams", "exam 1", "result 1"]
TITLES += ["cost 1", "exam: X", "cost: X", "key exams", "rubrics", "rubric", "points", "budget"]
TITLES += ["reference", "vignette", "id", "", "own"]
PIECES = [*"\"',;\t\n\r|:[]{}().- Aa1²", "1,000", '["a"]', '{"A": 1}', "[{'name': []}]", "{1: 2}"]
scraps = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=6).map("".join)
words = st.text(st.sampled_from("abЖé热 ,;\t\"'<=."), max_size=8).map(lambda text: f"w{text}w")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def records(path):
    return [case.record() for case in read_cases(path)]


def refused_or_stable(path):
    try:
        cases = records(path)
    except InputError as error:
        cases, message = [], str(error)
    if cases:
        assert records(write_lines(path.with_name("again.jsonl"), cases)) == cases
    else:
        assert message.startswith(str(path))


def damaged(value, data):
    """With one part, at any depth, replaced, dropped or spliced."""
    if isinstance(value, dict) and value:
        key = data.draw(st.sampled_from(list(value)))
        if data.draw(st.integers(0, 5)):
            return value | {key: damaged(value[key], data)}
        return {name: inner for name, inner in value.items() if name != key}
    if isinstance(value, list) and value and data.draw(st.integers(0, 3)):
        return [damaged(value[0], data), *value[1:]]
    if isinstance(value, str) and data.draw(st.booleans()):
        at = data.draw(st.integers(0, len(value)))
        return value[:at] + data.draw(scraps) + value[at + data.draw(st.integers(0, 9)) :]
    return data.draw(values | st.floats())


@pytest.mark.parametrize("name", FORMATS)
@given(st.data())
def test_a_damaged_record_of_any_format(folder, name, data):
    refused_or_stable(write_lines(folder / "set.json", [[damaged(FORMATS[name], data)]]))


@pytest.mark.parametrize("name", ["set.csv", "set.json", "set.jsonl"])
@given(st.sampled_from([b"", b"opening,answer\n", b'{"opening": ']), scraps, st.binary(max_size=2))
def test_any_bytes(folder, name, start, text, end):
    (folder / name).write_bytes(start + text.encode() + end)
    refused_or_stable(folder / name)


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from(TITLES), scraps, max_size=3))
def test_any_cells_under_our_titles(folder, columns):
    columns = {"opening": "Pain.", "answer": "a1"} | columns
    text = as_csv(columns, columns.values(), lineterminator="\r\n")
    (folder / "set.csv").write_bytes(text.encode())
    refused_or_stable(folder / "set.csv")


@settings(max_examples=30)
@given(st.sampled_from(["sheet1.xml", "workbook.xml", "styles.xml"]), st.floats(0, 1), scraps)
def test_a_damaged_workbook(folder, target, share, text):
    with zipfile.ZipFile(path := workbook(folder, HEADER, ROW)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            at = int(share * len(part))
            spliced = part[:at] + text.encode() + part[at + 1 :]
            archive.writestr(name, spliced if name.endswith(target) else part)
    refused_or_stable(path)


@settings(max_examples=30)
@given(st.lists(words, min_size=6, max_size=9), st.integers(0, 9999), st.sampled_from(",;\t"))
def test_a_case_reads_back_from_each_layout(folder, texts, cost, separator):
    opening, first, second, name, result, *facts = texts
    case = {"id": "1", "opening": opening, "options": {"A": first, "B": second}, "answer": "B"}
    case |= {"facts": facts, "exams": [{"name": name, "result": result, "cost": cost}]}
    exams = f"{name}: {result} | {cost}"
    typed = [1, opening, first, second, "b", "\n".join(facts), exams]
    layouts = [[["id", "opening", "A", "B", "answer", "facts", "exams"], typed]]
    for write in (json.dumps, repr):
        layouts.append([case, [v if isinstance(v, str) else write(v) for v in case.values()]])
    for rows in layouts:
        (folder / "set.csv").write_bytes(as_csv(*rows, delimiter=separator).encode())
        assert records(folder / "set.csv") == [case]
    assert records(workbook(folder, *layouts[0])) == [case]


prose = st.lists(
    st.sampled_from([*'.?。"), ', ". ", "Dr", "e.g", "He", "is", "D", "7.5"]) | words, max_size=20
).map("".join)


@given(prose)
def test_sentences_lose_and_add_nothing(text):
    assert "".join("".join(split_sentences(f"x{text}")).split()) == "".join(f"x{text}".split())


@given(st.text() | scraps | prose)
def test_any_vignette_gives_a_valid_case(text):
    case = by_sentence(Case(id="1", opening=f"{text}.", answer="Flu"))
    assert Case(**case.record()).record() == case.record()
