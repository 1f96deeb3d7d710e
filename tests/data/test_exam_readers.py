"""DiagBench's, AgentClinic's and MedR-Bench's formats, on model-written cases."""

import json

import pytest
from typer.testing import CliRunner

from diagtree.cli import app
from diagtree.data.readers import read_cases
from diagtree.data.splits import SetReader
from diagtree.utils.errors import InputError
from helpers import DIAGBENCH, EXAM_RECORD, ROOT, make_config, write_lines

OSCE = {
    "Objective_for_Doctor": "Assess the patient.",
    "Patient_Actor": {
        "Demographics": "40-year-old man",
        "History": "He has coughed for 2.5 weeks. He takes vit. b daily.",
        "Symptoms": {"Primary_Symptom": "Cough", "Secondary_Symptoms": ["Fever", "Chills"]},
        "Social_History": {"Smokes": False},
    },
    "Physical_Examination_Findings": {"Vital_Signs": {"Heart_Rate": "99 bpm"}, "Skin": {}},
    "Test_Results": {
        "Imaging": {"Chest_X-ray": {"Findings": "Consolidation."}},
        "Blood_Tests": {"Findings": "Raised markers."},
        "Sputum": {"Stain": {"Cocci": ["many", "in pairs"]}},
    },
    "Correct_Diagnosis": "Pneumonia",
}
SUMMARY = """This report is of a kidney stone, and gives its ancillary tests.

- **Patient Information:** 50-year-old woman
- **Chief Complaint:** Flank pain
- {bullet} A dipstick showed blood.
  - **Urinalysis:** Red cells.
  - Imaging:
    \u2013 CT: A 4 mm opacity.
    - Ultrasound: A dilated pelvis.
  - Blood tests:
    - Raised urea.
  - Cultures were sterile at 1:100.
- **Treatment:** Lithotripsy."""


def read(tmp_path, document, name="set.json", **options):
    (tmp_path / name).write_text(json.dumps(document, indent=1))
    return read_cases(tmp_path / name, **options)


def results(case):
    return {exam.name: exam.result for exam in case.exams}


def test_agentclinic(tmp_path):
    [case] = read_cases(write_lines(tmp_path / "osce.jsonl", [{"OSCE_Examination": OSCE}]))
    assert (case.id, case.answer) == ("agentclinic-osce-0", "Pneumonia")
    assert case.opening == "40-year-old man. Chief complaint: Cough."
    assert case.facts == (
        "History: He has coughed for 2.5 weeks.",
        "History: He takes vit. b daily.",
        "Symptoms: Fever",
        "Symptoms: Chills",
        "Social History: Smokes: False",
    )
    assert results(case) == {
        "Vital Signs": "Heart Rate: 99 bpm",
        "Chest X-ray": "Findings: Consolidation.",
        "Blood Tests": "Findings: Raised markers.",
        "Sputum": "Stain: Cocci: many\nStain: Cocci: in pairs",
    }
    assert [exam.time for exam in case.exams] == [0, 1, 1, 1]
    assert case.key_exam_names() == tuple(results(case))


@pytest.mark.parametrize(
    "bullet", ["**Ancillary Tests:**", "**Ancillary Tests**:", "Ancillary tests (initial):"]
)
def test_medrbench_keeps_the_tests_and_the_outcome_out_of_the_opening(tmp_path, bullet):
    generated = {"case_summary": SUMMARY.format(bullet=bullet), "diagnosis_results": "Calculus."}
    [case] = read(tmp_path, {"PMC1": {"generate_case": generated, "raw_case": "..."}})
    assert (case.id, case.answer) == ("medrbench-PMC1", "Calculus")
    assert case.opening == "- Patient Information: 50-year-old woman\n- Chief Complaint: Flank pain"
    assert results(case) == {
        "Other tests": "A dipstick showed blood.\nCultures were sterile at 1:100.",
        "Urinalysis": "Red cells.",
        "CT": "A 4 mm opacity.",
        "Ultrasound": "A dilated pelvis.",
        "Blood tests": "- Raised urea.",
    }


def test_diagbench_as_a_list_or_keyed_by_id(tmp_path):
    [case] = read(tmp_path, [DIAGBENCH])
    unnamed = {key: value for key, value in DIAGBENCH.items() if key != "note_id"}
    assert read(tmp_path, {"7": unnamed})[0].record() == case.record()
    assert (case.id, case.answer, case.profile) == ("diagbench-7", "Pneumonia", "Cough for a week.")
    assert list(results(case)) == ["Auscultation", "Complete blood count", "Chest X-ray, PA view"]
    assert case.key_exams == ("Chest X-ray, PA view", "Complete blood count")
    assert [step.model_dump() for step in case.reference] == [
        {
            "exam": "Chest X-ray, PA view",
            "result": "Consolidation.",
            "diagnosis": "Bronchitis",
            "reason": "A test result: none.",
        },
        {"exam": "CBC", "result": "Leukocytes raised.", "diagnosis": "Infection", "reason": ""},
    ]
    assert case.rationale == "RATIONALE-CANARY"
    assert [rubric.points for rubric in case.rubrics] == [6, 2]
    assert read_cases(write_lines(tmp_path / "ours.jsonl", [case.record()]))[0].record() == (
        case.record()
    )


def test_the_name_of_the_rubric_field_is_a_setting(tmp_path, capsys):
    record = {("checklist" if k == "rubrics" else k): value for k, value in DIAGBENCH.items()}
    assert read(tmp_path, [record])[0].rubrics == ()
    assert "no case has rubrics under 'rubrics'" in capsys.readouterr().err
    command = ["cases", str(tmp_path / "set.json"), "--rubric-field", "checklist"]
    assert len(json.loads(CliRunner().invoke(app, command).stdout)["rubrics"]) == 2
    reader = SetReader(make_config("data.rubric_field=checklist").data)
    assert len(reader.sets(str(tmp_path / "set.json"))[0].drafts[0].rubrics) == 2


def test_key_exams_stand_in_for_a_reference_under_any_of_their_names(tmp_path):
    [case] = read(tmp_path, [EXAM_RECORD | {"key_exams": ["CT of the abdomen", "MRI", "FBC"]}])
    assert [step.exam for step in case.trajectory()] == ["Abdominal CT", "Complete blood count"]


def test_our_own_cases_may_be_a_json_list_or_one_object(tmp_path):
    assert read(tmp_path, [EXAM_RECORD])[0].record() == read(tmp_path, EXAM_RECORD)[0].record()


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([{"case_summary": "Cough."}], "record 1: final_diagnosis: missing"),
        ([DIAGBENCH | {"rubrics": [{"criterion": "x", "points": 1.5}]}], r"rubrics\.0\.points"),
        (
            [DIAGBENCH | {"stepwise_diagnostic_reasoning_timeline_list": ["Hm.", "Hm."]}],
            "record 1: step 1 of its reference lacks an order",
        ),
        (
            {"PMC1": {"generate_case": {"case_summary": "- Cough", "diagnosis_results": "Flu"}}},
            "record PMC1: its case_summary has no bullet for 'Ancillary Tests'",
        ),
        ([{"OSCE_Examination": {"Patient_Actor": {}}}], "record 1: .*Correct_Diagnosis: missing"),
        (
            [DIAGBENCH | {"stepwise_diagnostic_reasoning_timeline_list": ["ECG\nTest result: OK"]}],
            "record 1: step 1 of its reference lacks an order",
        ),
        ([EXAM_RECORD | {"exams": [{"name": "ECG", "result": "", "price": 4}]}], "is it 'cost'"),
        (["text"], "record 1: expected an object"),
        ([], "there are no cases"),
    ],
)
def test_a_bad_record_is_named(tmp_path, document, cause):
    with pytest.raises(InputError, match=rf"set\.json.*{cause}"):
        read(tmp_path, document)


def test_broken_json_is_named_with_its_line(tmp_path):
    (tmp_path / "set.json").write_text('[\n{"id": }]')
    with pytest.raises(InputError, match=r"set\.json:2: not valid JSON"):
        read_cases(tmp_path / "set.json")


def test_every_public_case_with_exams_loads(public_data):
    reader = SetReader(make_config().data)
    clinic, reports = reader.sets(str(ROOT / "conf/sets/exam_cases.yaml"))
    assert (len(clinic.drafts), len(reports.drafts), reader.set_aside) == (214, 35, [])
    assert all(draft.exams and draft.opening for draft in clinic.drafts + reports.drafts)
    assert not any("ancillary" in draft.opening.lower() for draft in reports.drafts)
