"""Cases in CSV and Excel files, as people save them. The cases are model-written."""

import csv
import io
import json
import zipfile
from datetime import date

import pytest
from openpyxl import Workbook

from diagtree.data.readers import read_cases
from diagtree.data.tables.cells import number
from diagtree.utils.errors import InputError
from helpers import RECORD, ROOT, documented

HEADER = ["id", "opening", "question", "A", "B", "answer", "facts"]
ROW = ["c1", RECORD["opening"], RECORD["question"], "Angina", "Reflux", "A"]
ROW += ["\n".join(RECORD["facts"])]
LEAST = {"id": "c1", "opening": "A cough.", "answer": "Asthma"}
ECG = {"name": "ECG", "result": "Rate: 90", "cost": 40}
FILM = {"name": "X-ray, PA", "result": "Clear."}


def as_csv(*rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def read(path):
    return [case.record() for case in read_cases(path)]


def read_text(tmp_path, text, name="set.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(tmp_path / name)


def read_columns(tmp_path, columns):
    columns = LEAST | columns
    return read_text(tmp_path, as_csv(columns, columns.values()))[0]


def workbook(tmp_path, *rows, edit=lambda sheet: None):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    edit(book.active)
    book.save(tmp_path / "set.xlsx")
    return tmp_path / "set.xlsx"


CLEAN = as_csv(HEADER, ROW)
SAVED = {
    "clean": CLEAN,
    "by Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "by an old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": as_csv(HEADER, ROW, delimiter=";"),
    "tabs": as_csv(HEADER, ROW, delimiter="\t"),
    "a sep line": "sep=;\n" + as_csv(HEADER, ROW, delimiter=";"),
    "spaces after commas": as_csv(HEADER, ROW, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "a title": "Cases, 2024, ward 4, draft\n\nBy;me\n" + as_csv(HEADER, ROW, delimiter=";"),
    "blanks": as_csv(["", *HEADER, ""], [], [" "] * 9, ["", *ROW, ""], [""] * 9),
    "pandas' index": as_csv(["", *HEADER], [0, *ROW]),
    "the header again": as_csv(HEADER, HEADER, ROW),
    "reversed": as_csv(HEADER[::-1], ROW[::-1]),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "other titles": as_csv(
        [
            "Case ID (unique)",
            " OPENING [text]",
            "Question:",
            "Option a",
            "options.B",
            "Correct answer",
            "Facts",
        ],
        ROW,
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_however_a_table_was_saved_it_gives_the_same_case(tmp_path, how):
    assert read_text(tmp_path, SAVED[how]) == [RECORD]


@pytest.mark.parametrize(
    "answer",
    [" b ", "(B)", "b)", "B.", "\uff22", "Option B", "reflux.", "B. Reflux", "B \u2013 reflux"],
)
def test_an_answer_is_a_letter_or_a_text_in_tables_and_in_json(tmp_path, answer):
    assert read_columns(tmp_path, {"A": "Angina", "B": "Reflux", "answer": answer})["answer"] == "B"
    [case] = read_text(tmp_path, json.dumps(RECORD | {"answer": answer}), "set.jsonl")
    assert case["answer"] == "B"


TWO = {"options": {"A": "E. coli", "B": "Asthma"}, "answer": "B"}


@pytest.mark.parametrize(
    ("columns", "fields"),
    [
        ({"options": "a) E. coli\nb) Asthma"}, TWO),
        ({"choices": "E. coli\nAsthma"}, TWO),
        ({"options": "{'A': 'E. coli', 'B': 'Asthma', 'C': None}"}, TWO),
        ({"options": '["E. coli", "Asthma"]'}, TWO),
        ({"Option 1": "E. coli", "Option 2": "Asthma", "Option 3": "", "answer": "2"}, TWO),
        ({"Fact": "- One.\n\n1. Two.\n3.5 kg lost."}, {"facts": ["One.", "Two.", "3.5 kg lost."]}),
        ({"options": "1. E. coli\n2. Asthma", "answer": "2"}, TWO),
        ({"A": "A. E. coli", "B": "(B) Asthma", "C": "NA"}, TWO),
        (
            {"A": "A. baumannii", "B": "B. cereus", "answer": "B"},
            {"options": {"A": "A. baumannii", "B": "B. cereus"}, "answer": "B"},
        ),
        ({"facts": "NA", "Exam: CT": "N/A"}, {}),
        ({"facts": "+ Fever\n- Cough"}, {"facts": ["+ Fever", "- Cough"]}),
        ({"facts": "3. Tag Fieber\n2. Kind"}, {"facts": ["3. Tag Fieber", "2. Kind"]}),
        ({"exams": "Na:K ratio: 30"}, {"exams": [{"name": "Na:K ratio", "result": "30"}]}),
        ({"exams": "CBC: Hb: 9; WBC: 8"}, {"exams": [{"name": "CBC", "result": "Hb: 9; WBC: 8"}]}),
        (
            {"exams": "Urine | Clear; pH: 6"},
            {"exams": [{"name": "Urine", "result": "Clear; pH: 6"}]},
        ),
        ({"Fact 10": "Ten.", "fact_2": "Two.", "Fact 3": ""}, {"facts": ["Two.", "Ten."]}),
        ({"facts": "['One.' \"It's\"\n 'Two.']"}, {"facts": ["One.", "It's", "Two."]}),
        ({"Facts (one per line)": "[Mother] Сыпь; 发热"}, {"facts": ["[Mother] Сыпь; 发热"]}),
        ({"exams": "ECG: Rate: 90 | $40\nX-ray, PA | Clear."}, {"exams": [ECG, FILM]}),
        ({"exams": repr([ECG, FILM])}, {"exams": [ECG, FILM]}),
        ({"exams": '{"X-ray, PA": "Clear."}'}, {"exams": [FILM]}),
        ({"Exam 1": "ECG", "Result 1": "Rate: 90", "exam_1_cost": "40,0"}, {"exams": [ECG]}),
        ({"Exam: ECG": "Rate: 90", "Cost: ecg": "40", "Exam: CT": ""}, {"exams": [ECG]}),
        (
            {"exams": json.dumps([ECG, FILM]), "key exams": "X-ray, PA; ECG", "Unsafe exam": "CT"},
            {"exams": [ECG, FILM], "key_exams": ["X-ray, PA", "ECG"], "unsafe_exams": ["CT"]},
        ),
        (
            {"rubrics": "Asks. | 5", "Rubric 1": "Orders.", "Points 1": "2"},
            {
                "rubrics": [
                    {"criterion": "Asks.", "points": 5},
                    {"criterion": "Orders.", "points": 2},
                ]
            },
        ),
        ({"id": "7.0", "budget": "1 200,50 €"}, {"id": "7", "budget": 1200.5}),
    ],
)
def test_each_layout_of_columns_in_a_table_and_exported_to_json(tmp_path, columns, fields):
    assert read_columns(tmp_path, columns) == LEAST | fields
    if "budget" not in columns:
        assert read_text(tmp_path, json.dumps(LEAST | columns), "set.jsonl") == [LEAST | fields]


def test_beside_our_own_lists_a_key_like_a_columns_is_the_users(tmp_path):
    record = RECORD | {"A": "mine", "fact_1": "mine", "cost": 3, "diagnosis": "I20"}
    assert read_text(tmp_path, json.dumps(record), "set.jsonl") == [record]
    listed = LEAST | {"choices": ["E. coli", "Asthma"]}
    assert read_text(tmp_path, json.dumps(listed), "set.jsonl") == [LEAST | TWO]


@pytest.mark.parametrize(
    ("text", "value"),
    [("1,234.5", 1234.5), ("1.234,5", 1234.5), ("1,234,567", 1234567), ("0.125", 0.125)],
)
def test_a_number_that_can_be_read_only_one_way(text, value):
    assert number(text) == value


def test_other_columns_are_named_and_left_out(tmp_path, capsys):
    assert read_columns(tmp_path, {"Ward": "#N/A", "K": "4.1", "Diagnosis": "J45"}) == LEAST
    assert "not read: 'Ward', 'K', 'Diagnosis'" in capsys.readouterr().err


def test_without_an_id_column_the_cases_are_counted(tmp_path):
    cases = read_text(tmp_path, "Title\nopening,diagnosis\nA cough.,Flu,\n\nA rash.,Измор,\n")
    assert [case["id"] for case in cases] == ["set-1", "set-2"]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"A": "O", "B": "A", "answer": "A"}, "could mean option A or B"),
        ({"Option 1": "2", "Option 2": "4", "answer": "2"}, "could mean option 1 or 2"),
        ({"A": "Flu", "B": "Asthma", "answer": "A. Asthma"}, "not one of the options A, B"),
        ({"answer": "Б"}, "there are none"),
        ({"options": "A. Flu B. Asthma"}, "one option on each line"),
        ({"options": "A. Flu\nB. Asthma\nor worse"}, "lines that begin A, B, C"),
        ({"facts": '["One.", "Two.]'}, "column 'facts': it begins like JSON"),
        ({"facts": "#NAME?"}, "column 'facts': it holds the error #NAME?"),
        ({"exams": "ECG at 10:30"}, "expected 'name: result'"),
        ({"exams": "ECG: normal; Troponin: high"}, "one exam or several"),
        ({"exams": "CBC: Hb 12 | WBC 8 | 250"}, "expected 'name: result'"),
        ({"exam": "ECG\nCT", "result": "Flat.\nClear."}, "names several exams"),
        ({"exam": "ECG: Flat. | 40", "cost": "100"}, "fits only one exam"),
        ({"exam 1": "ECG", "result 1": ""}, "exam 1 has no result"),
        ({"exams": "ECG: Flat.", "key exams": "ECG, MRI"}, "one exam or several"),
        ({"budget": "1,200"}, "column 'budget': '1,200' is ambiguous; write 1200 or 1.2"),
        ({"budget": "about 5"}, "not a number"),
        ({"id": ""}, "id is missing"),
        ({"": "A stray fact."}, "column D holds a value, but has no title"),
    ],
)
def test_a_cell_in_doubt_is_refused_by_its_row(tmp_path, columns, cause):
    with pytest.raises(InputError, match=r"set\.csv, row 2\b") as caught:
        read_columns(tmp_path, columns)
    assert cause in str(caught.value)


TOP = "id,opening,answer,facts\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TOP + "1,A man, 58,Flu,Hot.\n", "row 2: it has 5 cells, and the header 4"),
        (TOP + "1,A man, 58,Flu,\n", "row 2: it has 5 cells"),
        (TOP + "1,A man, 58,Flu,\n2,A boy,Flu,\n", "row 2: it has 5 cells"),
        (TOP + '1,"A\nman",Flu,\n2,"A boy,Flu,\n3,A girl,Flu,\n', "row 3: a quote is never closed"),
        (TOP + '1,"A man,Flu,\n2,"A boy",Flu,\n', "row 2: a quote is not closed"),
        ("1,A man,Flu,\n" + TOP, "row 1: it looks like a case, but stands above the header"),
        (TOP + "id,answer,opening\n", "row 2: a second, different header"),
        ("opening,answer,Answer\n", "row 1: the columns 'answer' and 'Answer' mean the same"),
        ("opening,answer,questoin\n", "unknown column 'questoin'; is it 'question'"),
        ("id;story;answer\n", "found no header.*row 1 has 'id', 'story', 'answer'"),
        ((TOP + "1,Fièvre,Flu,\n").encode("cp1252"), ":2: not UTF-8"),
        (TOP.encode("utf-16"), ":1: not UTF-8"),
        (TOP, "there are no cases"),
        ("", "there are no cases"),
    ],
)
def test_a_table_in_doubt_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"set\.csv.*{cause}"):
        read_text(tmp_path, text)


def test_a_workbook_is_read_from_its_one_visible_sheet_of_cases(tmp_path, capsys):
    def edit(sheet):
        sheet.merge_cells("A1:G1")
        sheet.parent.create_sheet("Notes", 0).append(["Read me"])
        sheet.parent.copy_worksheet(sheet).sheet_state = "hidden"

    rows = [["Cases"], [], [*HEADER, "Seen"], [*ROW, date(2024, 1, 2)]]
    assert read(workbook(tmp_path, *rows, edit=edit)) == [RECORD]
    assert "not read: 'Notes'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (1.0, "General", "1"),
        (0.1 + 0.2, "General", "0.3"),
        (0.57, "0%", "57%"),
        (7, "000", "007"),
        (5.5, '0.0 "mg"', "5.5 mg"),
        (True, "General", "TRUE"),
        ("Low._x000D_\nFlat.", "General", "Low.\nFlat."),
    ],
)
def test_a_workbooks_cell_is_read_as_it_was_typed(tmp_path, value, number_format, text):
    def edit(sheet):
        sheet["D2"].number_format = number_format

    rows = [[*LEAST, "Exam: X", "budget"], [3.0, "A cough.", "Asthma", value, 1.125]]
    assert read(workbook(tmp_path, *rows, edit=edit)) == [
        LEAST | {"id": "3", "exams": [{"name": "X", "result": text}], "budget": 1.125}
    ]


def test_a_cell_that_is_merged_down_serves_each_of_its_rows(tmp_path):
    path = workbook(tmp_path, HEADER, ROW, ["c2", *ROW[1:]], edit=lambda s: s.merge_cells("C2:C3"))
    assert read(path) == [RECORD, RECORD | {"id": "c2"}]


def test_a_formula_gives_its_stored_value(tmp_path):
    path = workbook(tmp_path, [*LEAST, "budget", "facts"], [*LEAST.values(), "=2+3", '=""'])
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            calculated = part.replace(b"2+3</f><v />", b"2+3</f><v>5</v>")
            archive.writestr(name, calculated.replace(b'r="E2"', b'r="E2" t="str"'))
    assert read(path) == [LEAST | {"budget": 5}]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda s: s.cell(2, 7, "=A1"), "row 2: column 'facts': its formula has no stored value"),
        (lambda s: s.cell(2, 4, "#REF!"), "row 2: column 'A': it holds the error #REF!"),
        (lambda s: s.cell(2, 4, date(2024, 1, 2)), "row 2: column 'A': Excel made a date"),
        (lambda s: s.merge_cells("A2:A3"), "row 3: column 'id': it is merged with the cell above"),
        (lambda s: s.merge_cells("D2:E2"), "row 2: column 'B': it is merged with the cell to its"),
        (lambda s: s.cell(9000, 16384, "x"), "row 9000: column XFD holds a value"),
        (lambda s: s.parent.copy_worksheet(s), "'Sheet' and 'Sheet Copy' each hold cases"),
        (lambda s: s.delete_rows(1), "found no header"),
    ],
)
def test_a_workbook_in_doubt_is_refused(tmp_path, edit, cause):
    with pytest.raises(InputError, match=rf"set\.xlsx.*{cause}"):
        read(workbook(tmp_path, HEADER, ROW, ROW, edit=edit))


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"not an \.xlsx workbook"):
        read_text(tmp_path, CLEAN, "set.xlsx")
    with pytest.raises(InputError, match=r"\.xls is not read; save it as \.xlsx"):
        read_text(tmp_path, CLEAN, "set.xls")


def test_the_examples_and_the_documented_table_are_read(tmp_path):
    assert len(read(ROOT / "examples/cases.csv")) == 32
    [case] = read_text(tmp_path, documented("cases.md", "csv"))
    assert case == json.loads(documented("cases.md", "json"))
