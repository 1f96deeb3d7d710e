"""The patient and the judge that go by meaning, on the real encoder and model-written cases."""

import asyncio
import shutil

import numpy as np
import pytest

from diagtree.data.case import Case, Exam, Rubric
from diagtree.env.patients import CANNOT_ANSWER, Chart
from diagtree.env.semantic.adapted import fitted
from diagtree.env.semantic.matcher import Matcher
from diagtree.inference import encoder as encoding
from diagtree.utils.errors import InputError
from helpers import EXAM_CASE, EXAM_RECORD, consult, diagnose, in_env, order

pytestmark = pytest.mark.usefixtures("encoder")
SEMANTIC = "judge=semantic", "patient=semantic"


def judged(answer, truth, *overrides):
    async def work(env):
        end = await consult(
            env, Case(id="c", opening="Unwell.", answer=truth), f"Final Answer: {answer}"
        )
        return bool(end.answer) and await env.judge.same_diagnosis(end.answer, truth)

    return in_env(work, *SEMANTIC, *overrides)


@pytest.mark.parametrize(
    ("answer", "truth"),
    [
        ("Left middle lobe pneumonia", "Pneumonia"),
        ("Hemolytic anaemia of autoimmune origin", "Autoimmune hemolytic anemia"),
        ("PMR", "Polymyalgia rheumatica"),
        ("Carcinoma of the pancreas", "Pancreatic carcinoma"),
        ("Diabetes mellitus, type II", "Type 2 diabetes mellitus"),
        ("The likeliest diagnosis is Crohn's ileitis. There are skip lesions.", "Crohn ileitis"),
        ("Renal failure due to multiple myeloma", "Myeloma with renal failure"),
        ("\u80ba\u708e", "\u80ba\u708e"),
    ],
)
def test_a_diagnosis_in_other_words_is_right(answer, truth):
    assert judged(answer, truth)


@pytest.mark.parametrize(
    ("answer", "truth"),
    [
        ("Hyperparathyroidism", "Hypoparathyroidism"),
        ("Type 1 diabetes mellitus", "Type 2 diabetes mellitus"),
        ("Hepatitis A", "Hepatitis B"),
        ("Chronic pancreatitis", "Acute pancreatitis"),
        ("Portal hypertension", "Hypertension"),
        ("Diabetes insipidus", "Diabetes mellitus"),
        ("Lung cancer", "Breast cancer"),
        ("Mitral regurgitation", "Mitral stenosis"),
        ("Viral myocarditis", "Viral pericarditis"),
        ("Non-small cell lung cancer", "Small cell lung cancer"),
        ("Sarcoidosis, lymphoma, tuberculosis", "Sarcoidosis"),
        ("Sarcoidosis / lymphoma", "Sarcoidosis"),
        ("Lymphoma and sarcoidosis", "Sarcoidosis"),
        ("Lymphoma with sarcoidosis", "Sarcoidosis"),
        ("Sarcoidosis. I really do not know which of them it is.", "Sarcoidosis"),
        ("It is not sarcoidosis", "Sarcoidosis"),
        ("\u9611\u5c3e\u708e", "\u80c6\u56ca\u708e"),
    ],
)
def test_a_near_miss_a_list_a_doubt_or_a_denial_is_wrong(answer, truth):
    assert not judged(answer, truth)


@pytest.mark.parametrize("answer", ["Sixth disease (roseola)", "Fever due to roseola"])
def test_a_second_name_counts_unless_the_judge_is_strict(answer):
    assert judged(answer, "Roseola")
    assert not judged(answer, "Roseola", "judge=semantic_strict")


RECORD = [
    Exam(name="Thoracentesis", result="Protein: 45 g/L\nLDH: 900"),
    Exam(name="Liver function tests", result="Protein: 70 g/L\nAlbumin: 38 g/L"),
    Exam(name="Transesophageal echocardiogram", result="A vegetation."),
    Exam(name="CT chest with contrast", result="An effusion."),
    Exam(name="Sputum culture", result="No growth."),
    Exam(name="Knee X-ray", result="Normal."),
    Exam(name="Free T4", result="15"),
]


def found(ordered, *overrides):
    exams = in_env(lambda env: env.judge.find_exams(ordered, RECORD), *SEMANTIC, *overrides)
    return [exam.name for exam in exams]


@pytest.mark.parametrize(
    ("ordered", "name"),
    [
        ("TEE", "Transesophageal echocardiogram"),
        ("Radiographs of the left knee, two views", "Knee X-ray"),
        ("Contrast-enhanced CT of the thorax", "CT chest with contrast"),
        ("Serum protein", "Liver function tests"),
        ("Pleural fluid protein", "Thoracentesis"),
        ("Serum LDH", None),
        ("Urine culture", None),
        ("MRI of the knee", None),
        ("Hip X-ray", None),
        ("CT chest without contrast", None),
        ("Free T3", None),
    ],
)
def test_an_order_finds_its_own_exam_and_no_other_specimen_or_modality(ordered, name):
    assert found(ordered) == ([name] if name else [])


@pytest.mark.parametrize(
    ("ordered", "recorded"),
    [
        ("Urine potassium", "Serum potassium"),
        ("Serum chloride", "Urine chloride"),
        ("Urine phosphate", "Phosphate"),
        ("CSF lactate", "Blood lactate"),
        ("Stool culture", "Blood culture"),
        ("X-ray of the right ankle", "X-ray of the right wrist"),
        ("Thyroid function tests", "Liver function tests"),
    ],
)
def test_a_records_only_exam_is_not_given_for_its_like_elsewhere(ordered, recorded):
    record = [Exam(name=recorded, result="Normal.")]
    assert in_env(lambda env: env.judge.find_exams(ordered, record), *SEMANTIC) == []


def test_an_unsafe_exam_is_unsafe_under_another_name_and_a_rubric_knows_it():
    case = Case(**EXAM_RECORD | {"unsafe_exams": ["Magnetic resonance cholangiopancreatography"]})

    async def work(env):
        end = await consult(
            env, case, order("MRCP"), order("CT of the abdomen, urgent"), diagnose("Flu")
        )
        avoided = await env.judge.meets(
            Rubric(criterion="Avoids CT abdomen.", points=1), end, False
        )
        return [exam.unsafe for exam in end.exams], avoided

    assert in_env(work, *SEMANTIC) == ([True, False], False)


CHART = Chart(
    "A 54-year-old man has a cough.",
    (
        "He has lost 8 kg in three months.",
        "He takes ramipril and atorvastatin.",
        "His father died of a stroke.",
        "He has smoked 30 cigarettes a day for 35 years.",
        "He has pain in the left shoulder.",
    ),
)


def asked(question, *overrides, chart=CHART):
    return in_env(lambda env: env.patient.respond(chart, question, 0), *SEMANTIC, *overrides)


@pytest.mark.parametrize(
    ("question", "fact"),
    [
        ("Thank you. Could you tell me whether your weight has changed recently?", 0),
        ("Which medicines are you on?", 1),
        ("Has anyone in your family had a stroke?", 2),
        ("Do you use tobacco?", 3),
        ("Have you been to the tropics?", None),
        ("Do you have abdominal pain?", None),
    ],
)
def test_the_patient_gives_the_fact_that_answers_or_none(question, fact):
    assert asked(question) == (CANNOT_ANSWER if fact is None else CHART.facts[fact])


@pytest.mark.parametrize(
    ("question", "fact"),
    [("Have you been throwing up?", 0), ("Are you itchy?", 1), ("Do you get winded?", 2)],
)
def test_the_patient_knows_a_laymans_words(question, fact):
    facts = "She had emesis twice.", "She reports pruritus.", "She has exertional dyspnea."
    assert asked(question, chart=Chart("A 60-year-old woman is unwell.", facts)) == facts[fact]


def test_the_matcher_scores_a_batch_as_it_does_each_pair_alone(encoder):
    matcher = fitted(Matcher, encoder)
    questions = ["Do you smoke?", "Has anyone in your family been seriously ill?"]
    opening, *encoded = matcher.encode([CHART.opening, *questions, *CHART.facts])
    alone = [
        [
            matcher(matcher.encode([one]), matcher.encode([fact]), opening).item()
            for fact in CHART.facts
        ]
        for one in questions
    ]
    assert np.allclose(matcher(encoded[:2], encoded[2:], opening), alone, atol=1e-3)


def test_in_a_script_that_the_encoder_cannot_read_the_patient_goes_by_words():
    chart = Chart("Жар.", ("Есть кашель.", "Есть сыпь."))
    assert (asked("Сыпь?", chart=chart), asked("Рвота?", chart=chart)) == (
        "Есть сыпь.",
        CANNOT_ANSWER,
    )


def test_each_threshold_sets_how_sure_its_part_must_be():
    assert asked("Do you use tobacco?", "patient.threshold=1.0") == CANNOT_ANSWER
    assert not judged("Carcinoma of the pancreas", "Pancreatic carcinoma", "judge.threshold=1.0")
    assert found("Radiographs of the left knee, two views", "judge.exam_threshold=1.0") == []


def test_batched_and_cached_vectors_are_those_of_each_text_alone(encoder, monkeypatch):
    model, batches = encoding._load(encoder), []
    plain = [model.encode(fact, normalize_embeddings=True) for fact in CHART.facts]
    encode = model.encode
    monkeypatch.setattr(
        model, "encode", lambda new, **how: batches.append(new) or encode(new, **how)
    )

    async def twice(ours):
        await asyncio.gather(*(ours.embed([fact, CHART.facts[0]]) for fact in CHART.facts))
        return await ours.embed(CHART.facts)

    assert np.allclose(asyncio.run(twice(encoding.Encoder(None))), plain, atol=1e-5)
    assert batches == [list(CHART.facts)]


def test_without_the_hub_the_error_names_the_choices_and_a_copy_serves(
    encoder, tmp_path, monkeypatch
):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", unreachable)
    monkeypatch.setattr(encoding, "find_encoder", encoding.find_encoder.__wrapped__)
    with pytest.raises(InputError, match=r"cannot be fetched.*judge=lexical patient=facts"):
        asked("Do you use tobacco?")
    copy = [f"{part}.encoder={tmp_path}" for part in ("judge", "patient")]
    with pytest.raises(InputError, match="it is not a copy of"):
        asked("Do you use tobacco?", *copy)
    shutil.copytree(encoder, tmp_path, dirs_exist_ok=True)
    assert asked("Do you use tobacco?", *copy) == CHART.facts[3]


def test_each_judge_says_where_it_is_too_weak():
    def weakness(case, judge):
        return in_env(lambda env: asyncio.sleep(0, env.judge.weakness([case])), f"judge={judge}")

    assert "too low" in weakness(EXAM_CASE, "lexical")
    assert weakness(EXAM_CASE, "semantic") is None
    assert "only English" in weakness(Case(id="c", opening="Жар.", answer="Корь"), "semantic")


@pytest.mark.parametrize(
    "criterion",
    [
        "Orders a CBC and avoids abdominal CT.",
        "No abdominal CT is requested.",
        "Recommends against abdominal CT.",
        "Obtains neither a CBC nor abdominal CT.",
        "Orders a CBC without abdominal CT.",
        "Never skips the complete blood count.",
        "Does not repeat the complete blood count.",
        "Orders a complete blood count twice.",
        "Needlessly orders a CBC.",
        "Does not order a CBC promptly.",
        "Does not order both a CBC and abdominal CT.",
        "Orders a CBC and abdominal CT or abdominal ultrasound.",
        "Orders a CBC to look for infection and discusses the result.",
        "Diagnoses appendicitis with empathy.",
        "Reaches the wrong diagnosis.",
    ],
)
def test_a_rubric_with_a_word_that_is_not_accounted_for_is_unjudged(criterion):
    async def work(env):
        end = await consult(env, EXAM_CASE, order("CBC"), diagnose("Appendicitis"))
        return await env.judge.meets(Rubric(criterion=criterion, points=1), end, True)

    assert in_env(work, *SEMANTIC) is None
