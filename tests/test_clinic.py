"""The embedded clinic and its Bayesian doctor."""

import asyncio
from collections import Counter
from itertools import islice
from math import log
from statistics import fmean

import pytest

from diagtree.cases.clinic import Clinic
from diagtree.consult.consultation import Consultation
from diagtree.consult.patients import FactsPatient
from diagtree.evaluation.bayes import bayesian_consultation, information_gain

PAIR = Clinic(
    kind="clinic",
    background=0.1,
    symptoms={"fever": "a fever", "rash": "a rash"},
    conditions={
        "Flu": {"complaint": "a cough", "prior": 3.0, "symptoms": {"fever": 0.9}},
        "Asthma": {"complaint": "a cough", "prior": 1.0, "symptoms": {}},
    },
)


def test_conditions_come_in_confusable_groups(clinic):
    assert len(clinic.conditions) >= 16
    assert len(clinic.symptoms) >= 40
    assert min(Counter(c.complaint for c in clinic.conditions.values()).values()) >= 4


def test_the_posterior_and_the_information_gain_of_a_small_clinic():
    case = next(PAIR.generate("test", 0))
    assert PAIR.posterior(case, {}) == {"Flu": 0.75, "Asthma": 0.25}
    assert PAIR.posterior(case, {"fever": False, "rash": True})["Flu"] == pytest.approx(0.25)
    even = {"Flu": 0.5, "Asthma": 0.5}
    assert information_gain(PAIR, even, "rash") == pytest.approx(0)
    gain = log(2) + 0.9 * log(0.9) + 0.1 * log(0.1)
    assert information_gain(PAIR, even, "fever") == pytest.approx(gain)


def test_the_posterior_is_calibrated_on_generated_cases_and_no_letter_is_favoured(clinic):
    cases = list(islice(clinic.generate("test", 0), 3000))
    confidence, right = [], []
    for case in cases:
        belief = clinic.posterior(case, dict(list(clinic.findings(case).items())[::4]))
        confidence.append(max(belief.values()))
        right.append(max(belief, key=belief.get) == case.truth)
    assert fmean(right) == pytest.approx(fmean(confidence), abs=0.02)
    assert all(680 < count < 820 for count in Counter(case.answer for case in cases).values())


def test_the_bayesian_doctor_gains_from_each_turn(clinic, cases):
    def accuracy(turns, all_facts=False):
        return fmean(
            bayesian_consultation(
                clinic, Consultation(case, "", turns), all_facts=all_facts
            ).correct
            for case in cases
        )

    assert accuracy(1) < accuracy(2) < accuracy(4) < accuracy(1, all_facts=True)


def test_the_bayesian_doctors_dialogue_is_one_that_a_learner_could_hold(clinic, cases):
    for case in cases[:20]:
        state = Consultation(case, "", 4)
        reference = bayesian_consultation(clinic, state)
        for turn in reference.turns:
            state = asyncio.run(state.step(turn.reply, FactsPatient(), 0))
        assert state == reference
