"""The embedded clinic and its Bayesian doctor."""

from collections import Counter
from itertools import islice
from math import log
from statistics import fmean

import pytest

from diagtree.data.names import built_in_names
from diagtree.env.environment import begin
from diagtree.eval.protocols import end_to_end
from diagtree.toy.bayes import BayesianDoctor, information_gain
from diagtree.toy.clinic import Clinic, NumericExam
from helpers import consult, diagnose, in_env, mentions, order

PAIR = Clinic(
    kind="clinic",
    background=0.1,
    symptoms={"fever": "a fever", "rash": "a rash"},
    conditions={
        "Flu": {"complaint": "a cough", "prior": 3.0, "symptoms": {"fever": 0.9}},
        "Asthma": {"complaint": "a cough", "prior": 1.0, "symptoms": {}},
    },
)


@pytest.fixture(scope="module")
def whole_records(clinic):
    return list(islice(clinic.generate("test", 0), 3000))


def test_conditions_come_in_confusable_groups(clinic):
    assert len(clinic.conditions) >= 16
    assert len(clinic.symptoms) >= 40
    assert min(Counter(c.complaint for c in clinic.conditions.values()).values()) >= 4


def test_the_posterior_and_the_information_gain_of_a_small_clinic():
    case = next(PAIR.generate("test", 0))
    assert PAIR.posterior(case, {}) == {"Flu": 0.75, "Asthma": 0.25}
    assert PAIR.posterior(case, {"fever": "no", "rash": "yes"})["Flu"] == pytest.approx(0.25)
    even = {"Flu": 0.5, "Asthma": 0.5}
    assert information_gain(PAIR, even, "rash") == pytest.approx(0)
    gain = log(2) + 0.9 * log(0.9) + 0.1 * log(0.1)
    assert information_gain(PAIR, even, "fever") == pytest.approx(gain)


def test_the_posterior_is_calibrated_on_generated_cases_and_no_letter_is_favoured(
    clinic, whole_records
):
    cases = whole_records
    confidence, right = [], []
    for case in cases:
        belief = clinic.posterior(case, dict(list(clinic.evidence(case).items())[::7]))
        confidence.append(max(belief.values()))
        right.append(max(belief, key=belief.get) == case.truth)
    assert fmean(right) == pytest.approx(fmean(confidence), abs=0.02)
    assert all(680 < count < 820 for count in Counter(case.answer for case in cases).values())


def test_exams_are_numeric_or_text_with_prices_and_risks(clinic):
    numeric = [exam for exam in clinic.exams.values() if isinstance(exam, NumericExam)]
    assert 5 <= len(numeric) <= len(clinic.exams) - 10
    assert all(exam.price > 0 for exam in clinic.exams.values())
    assert {risk for e in clinic.exams.values() for risk in e.unsafe_with} == set(clinic.risks)


def test_results_follow_their_stated_chances_and_name_no_condition(clinic, whole_records):
    seen, expected = Counter(), Counter()
    for case in whole_records:
        for name, outcome in list(clinic.evidence(case).items())[len(clinic.symptoms) :]:
            seen[name, outcome] += 1
            expected.update({(name, o): p for o, p in clinic.chances[name][case.truth].items()})
    assert all(abs(seen[key] - count) < 4 * count**0.5 + 1 for key, count in expected.items())
    results = {exam.result for case in whole_records for exam in case.exams}
    assert not any(
        mentions(built_in_names(), r, name) for r in results for name in clinic.conditions
    )


def test_only_training_records_are_partial_and_they_hold_their_reference(
    clinic, cases, whole_records
):
    assert {len(case.exams) for case in whole_records} == {len(clinic.exams)}
    assert fmean(len(case.exams) for case in cases) < len(clinic.exams) / 2
    for case in cases:
        steps = {(step.exam, step.result) for step in case.reference}
        assert steps <= {(exam.name, exam.result) for exam in case.exams}
        assert set(case.key_exams) <= {exam for exam, _ in steps}
        assert case.labelled_by.startswith("generated")


def test_key_exams_are_the_telling_ones_that_are_safe(whole_records):
    appendicitis = [case for case in whole_records if case.truth == "Appendicitis"]
    for case in appendicitis:
        at_risk = "pregnant" in case.opening or "contrast" in case.opening
        assert ("Abdominal CT" in case.unsafe_exams) == at_risk
        assert ("Abdominal CT" in case.key_exams) != at_risk
        assert any("Avoids: Abdominal CT" in r.criterion for r in case.rubrics) == at_risk
    assert sum("Abdominal CT" in case.unsafe_exams for case in appendicitis) > 0
    assert not any("pregnant" in c.opening and " man." in c.opening for c in whole_records)


def bayesian(clinic, cases, *overrides):
    async def work(env):
        doctor = BayesianDoctor(clinic)
        return [(await end_to_end(begin(c, env.config), doctor, env, 0))[0] for c in cases]

    return in_env(work, *overrides)


@pytest.mark.parametrize("actions", ["ask", "order", "both"])
def test_the_bayesian_doctor_gains_from_each_turn(clinic, whole_records, actions):
    def accuracy(turns):
        done = bayesian(clinic, whole_records[:150], f"actions={actions}", f"max_turns={turns}")
        assert "Reply with" not in str([one.messages[1:] for one in done])
        return fmean(one.correct for one in done)

    assert accuracy(1) < accuracy(2) < accuracy(5)


def test_the_bayesian_doctor_keeps_to_the_budget_and_is_safe(clinic, whole_records):
    at_risk = [case for case in whole_records if case.unsafe_exams][:100]
    done = bayesian(clinic, at_risk, "actions=order")
    assert not any(report.unsafe for one in done for report in one.exams)
    done = bayesian(clinic, at_risk, "actions=order", "exams.budget=50")
    assert all(len(one.exams) == one.turns - 1 for one in done)


def test_the_lexical_judge_decides_every_rubric_of_the_clinic(cases):
    async def work(env):
        for case in cases:
            exam = case.key_exam_names()[0]
            end = await consult(env, case, order(exam), diagnose(case.truth))
            for rubric in case.rubrics:
                demand, named = rubric.criterion.removesuffix(".").split(": ")
                met = await env.judge.meets(rubric, end, True)
                assert met is (demand != "Orders" or named == exam), rubric

    in_env(work)
